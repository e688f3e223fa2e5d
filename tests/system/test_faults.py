"""Every fault, on each of three methods, must end with the bits of an undisturbed run."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import dunsup as du
from dunsup.engine import settings
from tests.rows import assert_same_bits, blobs, in_blocks, reads

ITERATIONS = 24
METHODS = {
    "kmeans": "kmeans --n-clusters 40 --tol 0",
    "gmm": "gmm --n-components 10 --tol 0",
    "lda": "lda --n-components 20",
}


@pytest.fixture(scope="module", params=METHODS)
def job(request, blobs_store, tmp_path_factory):
    """The arguments of a fit, and the folder in which it has run undisturbed, on 2 threads."""
    folder, source = tmp_path_factory.mktemp("undisturbed"), blobs_store
    if request.param == "lda":
        du.write(du.make_corpus(3000, 500, random_state=0)[0], source := folder / "corpus.zarr")
    line = f"fit {METHODS[request.param]} {source} --max-iter {ITERATIONS} -o m.zarr --write r.zarr"
    assert run(line, folder, DASK_NUM_WORKERS="2").returncode == 0
    return line, folder


def run(line, folder, **variables):
    variables = os.environ | {"DASK_DUNSUP__BLOCK_SIZE": "200kB"} | variables
    command = [sys.executable, "-m", "dunsup", *line.split()]
    return subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=300
    )


def sabotaged(line, folder, victim, moments, interval="0s"):
    (hooks := folder / "hooks").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("saboteur.py"), hooks / "sitecustomize.py")
    done = run(
        f"{line} --checkpoint checkpoints",
        folder,
        PYTHONPATH=os.pathsep.join([str(hooks), *sys.path]),
        SABOTAGE=json.dumps({"victim": victim, "moments": moments, "log": str(hooks)}),
        DASK_DUNSUP__CHECKPOINT_INTERVAL=interval,
    )
    assert all((hooks / name).exists() for name in moments), done.stderr
    return done


def seeded_moments(*seed):
    random = np.random.default_rng(list("".join(seed).encode()))
    first, second = random.integers(2, 8), random.integers(14, 20)
    return {
        "in a pass": (rf"/{first:09}-\w+/state.npz", random.uniform(0.001, 0.03)),
        "in a checkpoint": (rf"/{second:09}-\w+/", 0),
        "in the output": (rf"\.partial/r\.zarr/c/{random.integers(2)}\b", 0),
    }


def assert_undisturbed(folder, undisturbed):
    assert_same_bits(du.load(folder / "m.zarr"), du.load(undisturbed / "m.zarr"))
    np.testing.assert_array_equal(*(du.read(f / "r.zarr").compute() for f in (folder, undisturbed)))
    assert {path.name for path in folder.iterdir()} == {"m.zarr", "r.zarr", "checkpoints", "hooks"}
    assert not list((folder / "checkpoints").iterdir())


@pytest.mark.parametrize("victim", ["a worker", "all workers"])
def test_killed_workers_cost_only_time(job, victim, tmp_path):
    line, undisturbed = job
    moments = seeded_moments(line.split()[1], victim)
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks" / "two.yaml").write_text("{kind: local, workers: 2, threads: 1}")
    done = sabotaged(f"{line} --cluster hooks/two.yaml", tmp_path, victim, moments)
    assert done.returncode == 0, done.stderr
    assert_undisturbed(tmp_path, undisturbed)


def test_a_killed_client_resumes_on_any_number_of_workers(job, tmp_path):
    line, undisturbed = job
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks" / "two.yaml").write_text("{kind: local, workers: 2, threads: 1}")
    moments = seeded_moments(line.split()[1]).items()
    for (name, moment), workers in zip(moments, [2, 1, 3], strict=True):
        where = f"--cluster hooks/two.yaml --workers {workers}"
        done = sabotaged(f"{line} {where}", tmp_path, "the client", {name: moment})
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert ("Resuming" in done.stderr) == (name != "in a pass")
        assert not (tmp_path / "r.zarr").exists()
    done = sabotaged(line, tmp_path, "nobody", {})
    assert f"Resuming from a checkpoint, after iteration {ITERATIONS} " in done.stderr
    assert_undisturbed(tmp_path, undisturbed)


def test_a_time_limit_saves_first(job, tmp_path):
    line, undisturbed = job
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks" / "two.yaml").write_text("{kind: local, workers: 2, threads: 1}")
    moment = {"soon": (r"/000000000-\w+/state.npz", 0.1)}
    done = sabotaged(f"{line} --cluster hooks/two.yaml", tmp_path, "the whole job", moment, "0.2s")
    assert done.returncode == 128 + signal.SIGTERM
    assert done.stderr.endswith("Run this again to go on.\nStopped.\n")
    position = done.stderr.rpartition("Saved a checkpoint, ")[2].partition(".")[0]
    assert f"Resuming from a checkpoint, {position}." in sabotaged(line, tmp_path, "", {}).stderr
    assert_undisturbed(tmp_path, undisturbed)


@pytest.fixture(scope="module")
def full_disk(tmp_path_factory):
    """Two workers whose scratch folder has room for a few blocks."""
    folder = tmp_path_factory.mktemp("scratch")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", folder], check=True)
    yield {"kind": "local", "workers": 2, "threads": 1, "scratch": str(folder)}
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_full_spill_disk_costs_only_time(full_disk, tmp_path):
    counts = np.random.default_rng(0).poisson(0.05, (40_000, 60)).astype(float)
    fits = [
        (du.KMeans(20, max_iter=5, tol=0, random_state=0), blobs(150_000, 16, spread=1)),
        (du.GaussianMixture(4, max_iter=5, tol=0, random_state=0), blobs(150_000, 16, spread=1)),
        (du.LatentDirichletAllocation(4, max_iter=5, n_shards=2, random_state=0), counts),
    ]
    with settings.override(block_size="500kB"):
        expected = [clone(model).fit(in_blocks(rows, 100)) for model, rows in fits]
    with du.connect(full_disk), settings.override(memory_limit="6MB", block_size="500kB"):
        for index, (model, rows) in enumerate(fits):
            (log := tmp_path / str(index)).mkdir()
            assert_same_bits(model.fit(in_blocks(rows, 100, log=log)), expected[index])
            assert len(reads(log)) > 100  # Some blocks found room nowhere, and were read again.
