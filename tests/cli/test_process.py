import os
import signal
import subprocess
import sys
import time

import pytest

import dunsup


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_no_numerical_library(flag):
    command = [sys.executable, "-X", "importtime", "-m", "dunsup", flag]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"numpy", "pyarrow", "dask", "numba", "sklearn"}
    assert {"--help": "convert", "--version": dunsup.__version__}[flag] in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")
@pytest.mark.parametrize(
    ("number", "options"),
    [
        (signal.SIGINT, "-o a.csv"),
        (signal.SIGTERM, "-o a.zarr"),
        (signal.SIGINT, "-o a.zarr --workers 2"),
    ],
)
def test_a_stopped_job_leaves_nothing(number, options, tmp_path):
    line = f"-m dunsup generate blobs --rows 200000000 --columns 8 --quiet {options}"
    with subprocess.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        env={**os.environ, "DASK_DUNSUP__BLOCK_SIZE": "4MB"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while job.poll() is None and not [*tmp_path.glob(".*/a.csv"), *tmp_path.glob(".*/*/c")]:
            time.sleep(0.02)
        os.killpg(job.pid, number)  # As a terminal does: the workers get it too.
        errors = job.communicate(timeout=60)[1]
    assert (job.returncode, errors) == (128 + number, "Stopped.\n")
    assert list(tmp_path.iterdir()) == []


def test_only_the_first_run_compiles_and_it_says_so_once(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n3,5\n4,4\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for options, count in ("--workers 2", 1), ("", 0):
        line = [sys.executable, "-m", "dunsup", "fit", "standardize", "rows.csv", *options.split()]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, check=True)
        assert done.stderr.count(b"Compiling kernels") == count
    assert all("moments" in file.name for file in (tmp_path / "cache").rglob("*.nbi"))
