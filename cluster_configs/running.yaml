# A scheduler that already runs, as on Kubernetes or behind Dask Gateway. It is joined with its
# own settings and left running. It and its workers need the same dunsup as you have.
kind: running
address: tcp://127.0.0.1:8786    # or tls://host:8786, or gateway://host:8786/CLUSTER
# scheduler-file: scheduler.json   # in the place of the address
wait: 10m                        # for a first worker

# If it uses TLS:
# dask:
#   distributed.comm.tls:
#     ca-file: ca.pem
#     client: {cert: client.pem, key: client-key.pem}
