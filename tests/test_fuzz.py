"""Each parser gives a result or a clear error for any input, within a cap on time and memory.

Sound inputs are damaged at random. DUNSUP_FUZZ_ROUNDS=5000 makes a long run, whose first rounds are
those of the short one. A failure names its round, and leaves its files in the test's folder.
"""

import gzip
import io
import json
import os
import random
import re
import resource
import shutil
import signal
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.engine.launching.config import read_config
from dunsup.workflow.jobs.reading import job_of, parsed

ROUNDS = int(os.environ.get("DUNSUP_FUZZ_ROUNDS", "30"))
SECONDS, SPARE_BYTES = 10, 2**31

NUMBERS = [
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"0.5",
    b"007",
    *(b"9" * n for n in (9, 12, 19, 400, 5000)),
]
MARKS = [
    *(bytes([byte]) for byte in b"\0\r\n\t \"'\\,;|.:=#%&*!-[]{}()\xff"),
    *(word.encode() for word in ["é", "²", "٣", "\ufeff", "\\ud83d", "\n\n", "null", "true"]),
]
ODD_VALUES = [None, True, -1, 0, 10**9, 10**30, 0.5, "", "x", "..", [], {}, [[]], {"$float": "inf"}]

TABLE = 'Sales\n\nshop,day,x,y\n"a, b",1/2/24,1.5,20\nb,1/3/24,-3,NA\nc,,4,11\nTotal,,2.5,31\n'
MATRIX = "%%MatrixMarket matrix coordinate integer general\n% a\n3 2 3\n1 1 5\n3 2 1\n2 1 2\n"
FILES = {
    "commas": ({"a.csv": TABLE}, {"footer": True}),
    "semicolons": ({"a.csv": "n;2019;2020\r\na;1.234,5;2\r\nb;7;0,25\r\nc;;3\r\n"}, {}),
    "aligned": ({"a.txt": '"x"  "y"\n"1"  1.5   2\n"2" -3    40\n'}, {}),
    "one column": ({"a.csv": "x\n1\n\n2.5\n3\n"}, {}),
    "gzip": ({"a.csv.gz": gzip.compress(b"1,2\n3,5\n" * 9, mtime=0)}, {}),
    "documents": ({"a.csv": 'id,text\n1,"a, b\nc"\n2,d\n'}, {"text": True}),
    "JSON Lines": ({"a.jsonl": '{"n": "a", "x": 1, "y": [2], "z": true}\n{"x": 2.5}\n' * 2}, {}),
    "JSON documents": ({"a.jsonl": '{"id": 1, "text": "a b"}\n' * 3}, {"text": True}),
    "UCI": ({"a.uci": "3\n4\n3\n1 2 5\n3 4 1\n2 1 2\n"}, {}),
    "LDA-C": ({"a.ldac": "2 0:1 3:2\n0\n1 2:7\n"}, {}),
    "Matrix Market": ({"a.mtx": MATRIX}, {}),
    "10x": (
        {
            "a/matrix.mtx": MATRIX,
            "a/features.tsv": "E1\tA\tGene Expression\nE2\tB\tGene Expression\nE3\tB\tPeaks\n",
            "a/barcodes.tsv": "AC-1\nGT-1\n",
        },
        {},
    ),
}
JOB = """[input]
files = ["a.csv"]
ids = "shop"
skip-rows = 2
pca = 2
[[steps]]
method = "kmeans"
tol = 0.001
vary = "n-clusters=2:4"
[output]
model = "model.zarr"
[run]
workers = 2
memory-limit = "4GB"
"""
CLUSTER = """kind: slurm
workers: 4
threads: 2
memory: 16GB
wait: 10m
walltime: 12:00:00
setup: [a, b]
dask:
  dunsup: {block-size: 32MB}
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def damaged(content, draw):
    content = content.encode() if isinstance(content, str) else content
    parts = re.findall(rb"(?s)[0-9]+|[a-zA-Z]+|.", content)
    for _ in range(draw.choice([1, 1, 2, 4])):
        at, span = draw.randrange(len(parts) + 1), draw.choice([1, 1, 3, 12])
        numbers = [i for i, part in enumerate(parts) if part.isdigit()]
        match draw.randrange(7):
            case 0 | 1 if numbers:
                parts[draw.choice(numbers)] = draw.choice(NUMBERS)
            case 2:
                parts[at : at + draw.randrange(2)] = [draw.choice(MARKS)]
            case 3:
                parts.insert(at, b"".join(parts[at : at + span]) * draw.choice([1, 2, 3000]))
            case 4:
                del parts[at : draw.choice([at + span, at + span, None])]
            case 5:
                parts[at:at] = parts[draw.randrange(len(parts) + 1) :][:span]
            case _:
                parts[at : at + 1] = [draw.randbytes(1)]
    return b"".join(parts)[: 2**18]


def with_odd_value(document, draw):
    """A JSON document with one of its values replaced or removed."""
    places, waiting = [], [document]
    for parent in waiting:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            waiting += [parent[key]] * isinstance(parent[key], dict | list)
    (parent, key), (other, its_key) = draw.choice(places), draw.choice(places)
    parent[key] = json.loads(json.dumps(draw.choice([*ODD_VALUES, other[its_key]])))
    if draw.random() < 0.1:
        del parent[key]
    return document


@contextmanager
def capped():
    def give_up(*_):
        pytest.fail(f"It took more than {SECONDS} s of processor time.")

    handler, limits = signal.signal(signal.SIGPROF, give_up), resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


def is_clear(error):
    """Whether dunsup has worded an error itself, and not let a library's or Python's through."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    is_ours = Path(last.tb_frame.f_code.co_filename).is_relative_to(Path(du.__file__).parent)
    is_sentence = str(error).endswith((".", "?"))
    return type(error) in (ValueError, MemoryError, FileNotFoundError) and is_ours and is_sentence


def fuzz(attempt):
    """`attempt(damage, draw)` must succeed with no damage, and else may raise a clear error."""
    attempt(lambda content: content, random.Random(0))
    for number in range(ROUNDS):
        draw = random.Random(number)
        try:
            with capped():
                attempt(lambda content, draw=draw: damaged(content, draw), draw)
        except (Exception, pytest.fail.Exception) as error:
            if not is_clear(error):
                error.add_note(f"In round {number}.")
                raise


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read_through(path, **options):
    du.read(path, **options).sum(lambda block: block.n_rows, allow_empty=True)


pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("kind", FILES)
def test_files_of_text(kind):
    def attempt(damage, draw):
        files, options = FILES[kind]
        victim = draw.choice(list(files))
        for name, content in files.items():
            saved(name, damage(content) if name == victim else content)
        read_through(victim.partition("/")[0], **options)

    fuzz(attempt)


@pytest.mark.parametrize("order", "CF")
def test_npy(order):
    np.save(sound := io.BytesIO(), np.ones((3, 2), "f4", order))
    fuzz(lambda damage, draw: read_through(saved("a.npy", fitted(damage(sound.getvalue())))))


def fitted(npy):
    """An npy file with the right length of its header, so that damage to that is met."""
    end = npy.find(b"\n", 10) + 1
    return npy[:8] + min(end - 10, 2**16 - 1).to_bytes(2, "little") + npy[10:] if end else npy


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_npz(layout):
    scipy.sparse.save_npz(
        "sound", scipy.sparse.coo_array([[0, 2], [0, 0], [1, 3]]).asformat(layout)
    )
    arrays = {**np.load("sound.npz"), "feature_names": np.frombuffer(b'["a", "b"]', np.uint8)}

    def attempt(damage, draw):
        victim = draw.choice([*arrays, "the archive"])
        with zipfile.ZipFile(whole := io.BytesIO(), "w") as archive:
            for name, array in arrays.items():
                is_damaged = name == victim and damage(b"1") != b"1"
                if is_damaged and array.dtype.kind == "i" and draw.random() < 0.5:
                    array, is_damaged = array.astype(draw.choice("qqQdUb?")), False
                    array.flat[draw.randrange(array.size)] = draw.choice([0, 7, 127])
                    array = array * draw.choice([1, -1, 10**10]) if array.dtype == "q" else array
                np.save(member := io.BytesIO(), array)
                content = fitted(damage(member.getvalue())) if is_damaged else member.getvalue()
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content)
        read_through(saved("a.npz", (bytes if victim in arrays else damage)(whole.getvalue())))

    fuzz(attempt)


def test_conditions():
    days = pd.date_range("2024-01-01", periods=3, tz="UTC")
    columns = {"x": [1, 2, 3], "y": [0.5, None, 2], "n": list("abc"), "t": days, "b": [True] * 3}
    pd.DataFrame(columns).to_parquet("a.parquet")
    sound = """x >= 2 and not (n in ('a', 'b') or y is null) | "t" < '2024-01-02' && b = true"""

    def attempt(damage, draw):
        read_through("a.parquet", where=os.fsdecode(damage(sound)))

    fuzz(attempt)


def test_jobs():
    fuzz(lambda damage, draw: job_of(parsed(saved("a.toml", damage(JOB))), [], Path.cwd()))


def test_clusters():
    fuzz(lambda damage, draw: read_config(saved("a.yaml", damage(CLUSTER))))


def test_models():
    rows = du.read(saved("a.csv", "x,y\n1,5\n2,3\n7,4\n"))
    du.save(make_pipeline(du.StandardScaler(), du.KernelDensity()).fit(rows), "sound.zarr")
    names = sorted(path for path in Path("sound.zarr").rglob("*") if path.is_file())

    def attempt(damage, draw):
        shutil.rmtree("a.zarr", ignore_errors=True)
        shutil.copytree("sound.zarr", "a.zarr")
        name = draw.choice([draw.choice(names), Path("sound.zarr/zarr.json")])
        content = damage(name.read_bytes())
        if name.suffix == ".json" and content != name.read_bytes() and draw.random() < 0.7:
            content = json.dumps(with_odd_value(json.loads(name.read_bytes()), draw))
        saved(Path("a.zarr", *name.parts[1:]), content)
        du.load("a.zarr")

    fuzz(attempt)


def npy_of_shape(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.uci", "999999999999\n4\n1\n1 2 5\n", "999,999,999,999 rows.*limits"),
        ("a.uci", "3\n9999999999999999999\n1\n1 2 5\n", "limits"),
        ("a.uci", "3\n4\n999999999999\n1 2 5\n", "too short for"),
        ("a.npy", npy_of_shape((3, 10**12)), "its header says"),
        ("a.npy", npy_of_shape((0, 10**12)), "the limit is"),
        ("a.jsonl", '{"x": 0.5}\n{"x": 1' + "0" * 400 + "}", "line 2.*is not a number"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_sizes_that_a_file_only_states_are_refused_at_once(name, content, message):
    with capped(), pytest.raises(ValueError, match=message):
        read_through(saved(name, content))


@pytest.mark.parametrize(
    "content",
    ["dask: &a {b: *a}", "dask: " + "[" * 1000, "memory: 1e999GB", "wait: !!int ''"],
    ids=len,
)
def test_a_configuration_with_no_end_is_refused(content):
    with pytest.raises(ValueError, match=r"a\.yaml.*(not YAML|not a size)"):
        read_config(saved("a.yaml", f"kind: local\n{content}"))


@pytest.mark.parametrize("chunk", [2, 10**12])
def test_a_model_that_states_a_huge_array_is_damaged(chunk):
    du.save(du.StandardScaler().fit([[0, 1], [2, 5]]), "a.zarr")
    path = Path("a.zarr/steps.0.fitted.mean_/zarr.json")
    metadata = json.loads(path.read_text()) | {"shape": [10**12]}
    metadata["chunk_grid"]["configuration"]["chunk_shape"] = [chunk]
    path.write_text(json.dumps(metadata))
    with capped(), pytest.raises(ValueError, match="damaged"):
        du.load("a.zarr")
