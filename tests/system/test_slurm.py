import os
import signal
from pathlib import Path

import pytest

import dunsup as du
from tests.rows import assert_same_bits
from tests.system.hosts import DUNSUP, wait_until

SHIPPED = Path(__file__).parents[2] / "cluster_configs" / "slurm.yaml"
FIT = "fit kmeans --n-clusters 40 --tol 0"
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=compute Nodes=localhost Default=YES
"""


@pytest.fixture(scope="module")
def node(new_host):
    host = new_host()
    folder = host.folder
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder))
    # No cgroup is used, but slurmd stops unless it is told their kind or sees them mounted.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "spool").mkdir()
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    host.environment["SLURM_CONF"] = str(folder / "slurm.conf")
    # SLURM looks names up with AI_ADDRCONFIG, which finds nothing on a host with only 127.0.0.1.
    host.run("ip address add 10.77.1.1/32 dev lo")
    files = " ".join(f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
    host.serve(f"munged --foreground --force --socket={folder}/munge.socket {files}")
    wait_until((folder / "munge.socket").exists)
    host.serve("slurmctld -D")
    host.serve("slurmd -D")
    wait_until(lambda: "idle" in host.run("sinfo -h -o %T", None), 30)
    return host


def running_jobs(node):
    return node.run("squeue -h -t running -o %i").split()


def has_no_jobs(node):
    return not node.run("squeue -h")


def changed(node, **keys):
    path = node.folder / "changed.yaml"
    path.write_text(SHIPPED.read_text() + "".join(f"{k}: {v}\n" for k, v in keys.items()))
    return path


def test_the_shipped_configuration_gives_the_fit_of_threads(node, blobs_store):
    for name, where in [("threads", ""), ("slurm", f"--cluster {SHIPPED}")]:
        node.run(
            f"{DUNSUP} {FIT} {blobs_store} --max-iter 9 -o {name}.zarr --write {name}.npy {where}"
        )
    assert_same_bits(*(du.load(node.folder / f"{name}.zarr") for name in ("slurm", "threads")))
    assert (node.folder / "slurm.npy").read_bytes() == (node.folder / "threads.npy").read_bytes()
    assert node.run("scontrol show jobs").count("JobName=dunsup") == 2
    wait_until(lambda: has_no_jobs(node))
    assert not list(node.folder.glob("slurm-*.out"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_ends_is_replaced_and_all_end_with_the_client(node, blobs_store, number):
    folder = node.folder / f"checkpoints-{number}"
    config = changed(node, dask="{dunsup.checkpoint-interval: 0s}", **{"shared-folder": folder})
    endless = f"fit gmm {blobs_store} --n-components 30 --tol 0 --max-iter 1000000"
    job = node.start(f"{DUNSUP} {endless} --cluster {config} --checkpoint {folder}")
    wait_until(lambda: list(folder.glob("*/*/state.npz")))
    if number == signal.SIGTERM:
        first = running_jobs(node)
        node.run(f"scancel {' '.join(first)}")
        wait_until(lambda: len(set(running_jobs(node)) - set(first)) == 2)
        stalled = max(folder.glob("*/0*"))
        wait_until(lambda: max(folder.glob("*/0*")) > stalled)
    job.send_signal(number)
    job.wait(60)
    wait_until(lambda: has_no_jobs(node))
    if number == signal.SIGTERM:
        assert job.stderr.read().endswith("Stopped.\n")
        assert not list(folder.glob("dunsup-*"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queue": "nowhere"}, "sbatch refuses the job: sbatch: error: invalid partition"),
        ({"python": "/no/python"}, "/no/python: No such file or directory"),
    ],
)
def test_jobs_that_cannot_start_are_explained(node, blobs_store, keys, message):
    said = node.run(f"{DUNSUP} {FIT} {blobs_store} --cluster {changed(node, **keys)}", status=1)
    assert message in said
    assert "Traceback" not in said
    wait_until(lambda: has_no_jobs(node))
