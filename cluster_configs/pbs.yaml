# A PBS job for each worker. The keys are those of slurm.yaml.
kind: pbs
workers: 2
threads: 4                     # of each worker: its ncpus
memory: 16GB                   # of each worker: its mem
walltime: 01:00:00
# queue: workq
# account: my-project
# scratch: $TMPDIR
# setup: [module load python]
# directives: [-m n]           # more #PBS lines

# Torque spells resources in another way.
# dask:
#   jobqueue.pbs.resource-spec: nodes=1:ppn=4,mem=16gb
