import json
import os
import shutil
import signal

import pytest

import dunsup as du
from tests.rows import assert_same_bits
from tests.system.hosts import DUNSUP, PYTHON, wait_until

KEYS = {"accessKey": "dummy", "secretKey": "dummy-secret"}
S3 = """import fsspec, dunsup as du, numpy as np
s3 = fsspec.filesystem('s3', use_listings_cache=False)
"""


@pytest.fixture(scope="module")
def host(new_host, blobs_store):
    """SeaweedFS on loopback, with the blobs in a bucket."""
    host = new_host()
    identity = {"name": "test", "credentials": [KEYS], "actions": ["Admin", "Read", "Write"]}
    (host.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (host.folder / "volumes").mkdir()
    host.environment = {k: v for k, v in host.environment.items() if not k.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
        "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "DASK_DUNSUP__BLOCK_SIZE": "500kB",
    }
    assert shutil.which("weed"), ".ci/system-packages installs SeaweedFS"
    host.serve(
        "weed server -s3 -s3.config=s3.json -dir=volumes -ip=127.0.0.1 -ip.bind=127.0.0.1 "
        "-master.telemetry=false -master.electionTimeout=1s "
        "-master.volumeSizeLimitMB=256 -volume.max=50"
    )
    wait_until(lambda: "127.0.0.1:8333" in host.listening())
    # It answers before it has a volume to write to.
    ask = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9333/dir/assign').read())"
    wait_until(lambda: '"fid"' in host.run(f'{PYTHON} -c "{ask}"', None))
    host.python(f"{S3}s3.mkdir('data'); s3.put('{blobs_store}', 'data/blobs.zarr', recursive=True)")
    return host


def keys(host, prefix):
    found = f"s3.find('{prefix}', detail=True).items()"
    return host.python(f"{S3}print(*(k for k, v in {found} if v['type'] == 'file'))").split()


def test_inputs_models_and_results_live_in_a_bucket(host, blobs_store):
    fit = f"{DUNSUP} fit kmeans --n-clusters 9 --max-iter 5"
    host.run(f"{fit} {blobs_store} -o local.zarr --write local.npy")
    said = host.run(
        f"{fit} s3://data/blobs.zarr -o s3://data/a/model.zarr --write s3://data/a/rows.zarr "
        "--workers 2 --checkpoint s3://data/a/checkpoints --quiet >/dev/null"
    )
    assert not said
    host.python(
        f"""{S3}
du.save(model := du.load('s3://data/a/model.zarr'), 'fetched.zarr')
labels = model.predict(du.read('s3://data/blobs.zarr'))
for name in 'b.parquet/', 'c.parquet', 'd.csv.gz', 'e.npy', 'rows.zarr':
    if name != 'rows.zarr':
        du.write(labels, f's3://data/a/{{name}}')
    assert np.array_equal(du.read(f's3://data/a/{{name}}').compute().ravel(), np.load('local.npy'))
du.write(np.eye(3), 's3://data/a/rows.zarr', overwrite=True)
assert np.array_equal(du.read('s3://data/a/rows.zarr').compute(), np.eye(3))
"""
    )
    assert_same_bits(du.load(host.folder / "fetched.zarr"), du.load(host.folder / "local.zarr"))
    assert not [key for key in keys(host, "data/a") if "/." in key or "checkpoints" in key]


def test_gibbs_sampling_resumes_from_a_bucket(host):
    host.run(f"{DUNSUP} generate corpus --rows 20000 --columns 500 -o s3://data/b/corpus.zarr")
    fit = f"{DUNSUP} fit lda s3://data/b/corpus.zarr --n-shards 2 --max-iter 40"
    host.run(f"{fit} -o whole.zarr")
    fit += " -o resumed.zarr --checkpoint s3://data/b/checkpoints"
    job = host.start(f"env DASK_DUNSUP__CHECKPOINT_INTERVAL=0s {fit} --workers 2")
    host.python(
        f"""{S3}import time
for _ in range(1200):
    if any('state' in key for key in s3.find('data/b/checkpoints') if '/000000000' not in key):
        break
    time.sleep(0.05)
"""
    )
    job.kill()
    assert job.wait() == -signal.SIGKILL
    assert "Resuming" in host.run(f"{fit} --workers 1")
    assert_same_bits(du.load(host.folder / "resumed.zarr"), du.load(host.folder / "whole.zarr"))
    assert not keys(host, "data/b/checkpoints")


KILLED_WRITER = """
import os, s3fs
copy, count = s3fs.S3FileSystem._cp_file, 0
async def copy_or_die(self, source, target, **options):
    global count
    await copy(self, source, target, **options)
    if '.partial' not in target and (count := count + 1) == 2:
        os.kill(os.getpid(), 9)
s3fs.S3FileSystem._cp_file = copy_or_die
"""


@pytest.mark.parametrize("name", ["killed.zarr", "killed.parquet/"])
def test_an_output_whose_writer_was_killed_is_not_read(host, name):
    write = f"du.write(du.read('s3://data/blobs.zarr'), url := 's3://data/c/{name}')\n"
    (host.folder / "killed.py").write_text(f"{S3}{KILLED_WRITER}{write}")
    host.run(f"{PYTHON} killed.py", status=-signal.SIGKILL)
    assert len(keys(host, f"data/c/{name}")) > 2
    said = host.run(f"{DUNSUP} fit pca s3://data/c/{name}", status=1)
    assert "damaged or incomplete" in said
    host.python(f"{S3}{write}assert du.read(url).compute().shape == (200_000, 8)")
    assert not [key for key in keys(host, "data/c") if "/." in key or "incomplete" in key]


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ("", "s3://data/blobs.zarr -o s3://none/m.zarr", "there is no bucket none"),
        ("", "s3://data/blobs.zarr --write s3://data/blobs.zarr --overwrite", "would change"),
        ("", "s3://data/none.zarr", "does not exist"),
        ("AWS_SECRET_ACCESS_KEY=wrong", "s3://data/blobs.zarr", "Forbidden"),
        ("-u AWS_SECRET_ACCESS_KEY -u AWS_ACCESS_KEY_ID", "s3://data/blobs.zarr", "credentials"),
    ],
)
def test_mistakes_get_one_message(host, variables, arguments, message):
    said = host.run(f"env {variables} {DUNSUP} fit pca {arguments}", status=1)
    assert message in said
    assert len(said.splitlines()) == 1


def test_cubes_and_cells_are_read_from_a_bucket(host):
    host.python(
        f"""{S3}
import anndata, scipy.sparse, xarray
counts = np.random.default_rng(0).poisson(0.5, (400, 600)).astype('f4')
np.save('counts.npy', counts)
cells = anndata.AnnData(scipy.sparse.csr_matrix(counts))
cells.write_h5ad('cells.h5ad', compression='gzip'), cells.write_zarr('cells.zarr')
cube = xarray.DataArray(counts.reshape(400, 20, 30), dims=['time', 'y', 'x'], name='v')
cube.to_netcdf('cube.nc'), cube.to_zarr('cube.zarr', encoding={{'v': {{'chunks': (400, 5, 5)}}}})
for name in 'cells.h5ad', 'cells.zarr', 'cube.nc', 'cube.zarr':
    s3.put(name, f'data/{{name}}', recursive=True)
    values = scipy.sparse.csr_array(du.read(f's3://data/{{name}}').compute()).toarray()
    np.testing.assert_array_equal(values, counts)
"""
    )
    host.run(f"{DUNSUP} fit standardize s3://data/cells.h5ad --workers 2 -o cells-model.zarr")
    host.python(
        f"{S3}means = np.load('counts.npy').mean(axis=0, dtype=float)\n"
        "np.testing.assert_allclose(du.load('cells-model.zarr').mean_, means)"
    )
