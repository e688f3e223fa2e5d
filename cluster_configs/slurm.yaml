# A SLURM job for each worker. Run dunsup where sbatch works and the nodes can reach you.
# All traffic uses TLS. A job that meets its walltime is submitted again, and all are cancelled at
# the end.
kind: slurm
workers: 2
threads: 1                     # of each worker: its --cpus-per-task
memory: 4GB                    # of each worker: its --mem
walltime: 01:00:00
# queue: compute
# account: my-project
# scratch: $TMPDIR             # a disk of the node, for blocks that spill
# interface: ib0               # the network for Dask (default: that of this host's name)
# python: python               # on the nodes, with dunsup (default: the same path as here)
# setup: [module load python]  # lines that run before the worker
# directives: [--qos=long]     # more #SBATCH lines
# logs: dunsup-logs            # keep the jobs' output there
# shared-folder: ~/.cache      # seen by the nodes. The certificate lies there while the jobs run
# wait: 6h                     # for the first worker (default: for ever)
