# Worker processes on this machine, which listen on loopback only.
#   dunsup fit kmeans data.zarr --cluster cluster_configs/local.yaml
kind: local
workers: 2
threads: 1               # of each worker
# memory: 4GB            # the most that each holds (default: half of the machine's, divided)
# scratch: /scratch      # where blocks spill (default: the temporary folder)
# dashboard: 8787        # Dask's dashboard at http://127.0.0.1:8787. It needs bokeh

# Any Dask settings, for this process and the workers.
dask:
  dunsup.block-size: 32MiB
