# A worker on each host, started by your own ssh, with its keys and ~/.ssh/config.
# The scheduler runs where you run dunsup, and the hosts must be able to reach it.
# All traffic uses TLS, with a certificate that is made for this run.
kind: ssh
hosts:                         # name a host twice for two workers on it
  - node1
  - node2
# threads: 8                   # of each worker (default: its share of the host's cores)
# memory: 32GB                 # of each worker (default: its share of the host's)
# scratch: /scratch            # on each host, for blocks that spill (default: its temporary folder)
# python: ~/env/bin/python     # on the hosts, with dunsup (default: the same path as here)
# ssh-options: [-p 2222]
# interface: ib0               # the network for Dask (default: the one that leads to the first host)
wait: 2m                       # for the workers to start
