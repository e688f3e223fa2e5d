import os
import re
import signal
import stat
import subprocess
from pathlib import Path

import dask
import dask.config
import distributed
import pytest

import dunsup as du
from dunsup.engine import settings
from dunsup.engine.launching import batch
from dunsup.engine.launching.config import Joined, Local, Pbs, Slurm, Ssh, read_config
from dunsup.engine.launching.fleet import Fleet
from dunsup.engine.launching.tls import Credentials
from dunsup.engine.local import LOOPBACK
from tests.rows import blobs, in_blocks

SHIPPED = Path(__file__).parents[2] / "cluster_configs"
KINDS = {"local": Local, "ssh": Ssh, "slurm": Slurm, "pbs": Pbs, "running": Joined}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "cluster.yaml").write_text(text, encoding)
        return tmp_path / "cluster.yaml"

    return save


@pytest.mark.parametrize("name", KINDS)
def test_the_shipped_files_are_valid_also_with_their_commented_keys(name, saved):
    text = (SHIPPED / f"{name}.yaml").read_text()
    assert type(read_config(SHIPPED / f"{name}.yaml")) is KINDS[name]
    filled = re.sub(r"(?m)^# (?=(?!scheduler-file)[a-z-]+:|  (?! *dunsup ))", "", text)
    assert read_config(saved(filled)) != read_config(SHIPPED / f"{name}.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_they_were_typed(saved, encoding):
    typed = "Kind: SLURM\r\nworkers: '2'\r\nthreads: 4\r\nmemory: 8 GB\r\nwalltime: 12:00:00\r\n"
    config = read_config(saved(f"{typed}account: 0123\r\nqueue:\r\nsetup: module add a", encoding))
    assert config == Slurm(
        workers=2,
        threads=4,
        memory=8 * 10**9,
        walltime="12:00:00",
        account="0123",
        setup=("module add a",),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no keys"),
        ("kind: [local", "is not YAML"),
        ("workers: 2", '"kind" must be one of local, ssh'),
        ("{kind: local, wokers: 2}", 'Did you mean "workers"'),
        ("{kind: local, workers: 1.5}", "\"workers\" cannot be '1.5': it must be a whole number"),
        ("{kind: local, memory: 16}", "give its unit"),
        ("{kind: local, dask: {dunsup: {block-sise: 1}}}", 'Did you mean "dunsup.block-size"'),
        ("{kind: ssh, hosts: [a], wait: soon}", "write a duration"),
        ("kind: ssh", "at least one host"),
        ("{kind: pbs, workers: 1, threads: 1}", '"memory" is missing'),
        ("kind: running", 'either "address" or "scheduler-file"'),
    ],
)
def test_a_wrong_configuration_is_refused_with_its_place(saved, text, message):
    with pytest.raises(ValueError, match=rf"cluster\.yaml.*{message}"):
        read_config(saved(text))


def test_a_running_scheduler_is_joined_with_the_files_settings(saved):
    places = {"host": LOOPBACK, "worker_dashboard_address": f"{LOOPBACK}:0"}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        distributed.LocalCluster(
            n_workers=1, dashboard_address=f"{LOOPBACK}:0", **places
        ) as running,
    ):
        address = running.scheduler_address
        config = saved(f"kind: running\naddress: {address}\ndask: {{dunsup.block-size: 1MB}}")
        for given, block_size in [(config, 10**6), (address, 2**25)]:
            with du.connect(given) as client:
                assert settings.block_size() == block_size
                assert du.StandardScaler().fit(in_blocks(blobs(), 3)).n_rows_ == 600
                assert len(client.nthreads()) == 1
            assert client.status == "closed"


def test_local_workers_answer_nobody_who_lacks_their_key(cluster):
    assert all(each.address.startswith("tls://") for each in cluster.scheduler.workers.values())
    own = Credentials.new()
    stranger = distributed.Security(
        tls_ca_file=cluster.security.tls_ca_file,
        tls_client_cert=own.certificate,
        tls_client_key=own.key,
    )
    with pytest.raises(OSError, match=r"Timed out|alert|closed"):
        distributed.Client(cluster.scheduler_address, security=stranger, timeout=0.5)


def test_the_pbs_job_script_books_what_was_asked_and_holds_no_key(tmp_path):
    config = read_config(SHIPPED / "pbs.yaml")
    config = Pbs(**vars(config) | {"setup": ("module add a",), "dask": {"distributed.a.b": 1}})
    (folder := tmp_path / "with space").mkdir()
    tls = Credentials.new()
    make = batch.job_maker(config, "tls://127.0.0.1:1", tls.stored_in(folder), folder, tmp_path)
    script = make(name="one").job_script()
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    *lines, command = script.strip().splitlines()
    assert {"#PBS -l select=1:ncpus=4:mem=15GB", "#PBS -l walltime=01:00:00"} <= set(lines)
    assert lines[-2:] == ["module add a", f"export DASK_CONFIG='{folder}/dask.yaml'"]
    for words in "--nthreads 4", f"--tls-key='{folder}/key.pem'", "address=127.0.0.1:0":
        assert words in command
    assert tls.key.splitlines()[1] not in script
    assert stat.S_IMODE((folder / "key.pem").stat().st_mode) == 0o600
    assert list(dask.config.collect_yaml([folder / "dask.yaml"])) == [
        {"distributed": {"a": {"b": 1}}}
    ]


class Process:
    def __init__(self, name):
        self.label, self.ended, self.stopped = name, False, False

    def has_ended(self):
        return self.ended

    def log(self):
        return "no luck"

    def stop(self):
        self.stopped = True


def test_a_fleet_replaces_workers_and_gives_up_after_its_tries(monkeypatch):
    def launch(name):
        if refusals:
            raise refusals.pop()
        launched.append(Process(name))
        return launched[-1]

    monkeypatch.setattr("dunsup.engine.launching.fleet._PAUSES", (0, 0))
    launched, refusals, present = [], [], {"dunsup-0"}
    fleet = Fleet(lambda: present)
    fleet.launch([launch])
    fleet.supervise()
    fleet.is_starting, launched[0].ended = False, True
    present.clear()
    refusals.append(ValueError("The queue is full."))
    with pytest.warns(UserWarning, match="The queue is full. It will be tried again"):
        fleet.supervise()
    fleet.supervise()
    assert [process.stopped for process in launched] == [True, False]
    with pytest.warns(UserWarning), pytest.raises(OSError, match="did not start: no luck"):
        for _ in range(3):
            launched[-1].ended = True
            fleet.supervise()
    assert all(process.stopped for process in launched)


def test_a_job_whose_submission_is_interrupted_is_cancelled(tmp_path, monkeypatch):
    for name, script in [
        ("sbatch", "kill -INT $PPID; sleep 0.2; echo 7"),
        ("scancel", "touch $0.$1"),
    ]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    security = Credentials.new().stored_in(tmp_path)
    config = Slurm(workers=1, threads=1, memory=10**9)
    (launch,) = batch.launchers(config, "tls://127.0.0.1:1", security, tmp_path)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            launch("one")
    finally:
        signal.signal(signal.SIGINT, before)
    assert (tmp_path / "scancel.7").exists()
