import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.estimator import Estimator
from dunsup.io.csv import parsing

EXAMPLES = Path(__file__).parents[2] / "examples"
JOB = """
[input]
files = "people.csv"
ids = "user"
exclude = ["w"]
standardize = true

[[steps]]
method = "pca"
n-components = 2

[[steps]]
method = "kmeans"
n-clusters = 3

[output]
model = "model.zarr"
write = "labels.csv"
with = "distance"

[report]
output = "report.html"
"""


@pytest.fixture
def run(dunsup, people, monkeypatch):
    """Runs job.toml, and gives the methods that were fitted and the outputs that were written."""
    Path("job.toml").write_text(JOB)
    fitted, fit = [], Estimator.fit
    monkeypatch.setattr(Estimator, "fit", lambda s, *a: fitted.append(s.method) or fit(s, *a))

    def stamps():
        return {p.name: p.stat().st_ino for p in Path().glob("*") if p.suffix != ".zarr"}

    def run(options=""):
        fitted.clear()
        before = stamps()
        dunsup(f"run job.toml {options}")
        return " ".join(fitted), " ".join(sorted(dict(stamps().items() - before.items())))

    return run


def test_a_job_gives_what_the_command_does_and_decodes_once(run, dunsup, monkeypatch):
    reads, load = Counter(), parsing.load
    monkeypatch.setattr(parsing, "load", lambda *a: reads.update([a[-1]]) or load(*a))
    run()
    assert set(reads.values()) == {1}
    steps = "--ids user --exclude w --standardize --pca 2 --n-clusters 3"
    dunsup(f"fit kmeans people.csv {steps} --write same.csv --with distance")
    assert Path("labels.csv").read_text() == Path("same.csv").read_text()


def test_only_what_has_changed_is_done_again(run):
    everything = "standardize pca kmeans", "labels.csv report.html"
    assert run() == everything
    assert run() == ("", "")
    first = Path("labels.csv").read_text()
    assert run("--set n-clusters=4") == ("kmeans", everything[1])
    assert run("--set pca.n_components=1") == ("pca kmeans", everything[1])
    assert run() == ("pca kmeans", everything[1])
    assert Path("labels.csv").read_text() == first
    assert run("--set with=") == ("", "labels.csv")
    assert run("--set with= --set report.title=New") == ("", "report.html")
    assert run("--set exclude=w,rate") == everything
    run()
    Path("labels.csv").write_text("spoilt")
    assert run() == ("", "labels.csv")
    assert Path("labels.csv").read_text() == first


def test_a_change_that_keeps_the_size_and_the_time_is_seen(run):
    run()
    path = Path("people.csv")
    before = path.stat()
    path.write_text(path.read_text().replace("\n0001,", "\nx001,"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run()[0] == "standardize pca kmeans"
    assert "x001" in Path("labels.csv").read_text()


def test_a_change_within_a_store_or_a_new_file_is_seen(run):
    Path("in").mkdir()
    du.write(np.random.default_rng(0).normal(size=(50, 3)), "in/a.zarr")
    options = "--set files=in --set ids= --set exclude="
    assert run(options)[0]
    assert not run(options)[0]
    chunk = next(path for path in Path("in/a.zarr/c").rglob("*") if path.is_file())
    chunk.write_bytes(chunk.read_bytes())
    assert run(options)[0]
    shutil.copytree("in/a.zarr", "in/b.zarr")
    assert run(options)[0]


def test_a_job_replaces_only_its_own_outputs(run, dunsup):
    Path("labels.csv").write_text("mine")
    assert "labels.csv exists" in dunsup("run job.toml", 1).err
    assert Path("labels.csv").read_text() == "mine"
    run("--overwrite")
    assert "change the input" in dunsup("run job.toml --set write=people.csv --overwrite", 1).err


def test_a_nightly_job_chooses_k_once_and_keeps_the_numbers(run, dunsup, people):
    nightly = 'vary = "n-clusters=2:5"\nstart-from = "model.zarr"'
    Path("job.toml").write_text(JOB.replace("n-clusters = 3", nightly))
    assert run("--set sweep=k.csv")[1] == "k.csv k.svg labels.csv report.html"
    first = pd.read_csv("labels.csv")["label"]
    assert run("--set sweep=k.csv") == ("", "")
    people[::-1].to_csv("people.csv", index=False)
    assert run("--set sweep=k.csv") == ("kmeans", "labels.csv report.html")
    assert pd.read_csv("labels.csv")["label"][::-1].tolist() == first.tolist()
    assert "which vary leaves out" in dunsup("run job.toml --set vary=n-clusters=4:6", 1).err


def test_the_files_paths_are_its_folders_and_typed_ones_the_shells(run, dunsup):
    Path("nightly").mkdir()
    Path("job.toml").rename("nightly/job.toml")
    assert "paths start in nightly" in dunsup("run nightly/job.toml", 1).err
    dunsup("run nightly/job.toml --set input.files=people.csv --set write=here.csv")
    assert Path("here.csv").exists() and Path("nightly/report.html").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "n-clusters",
            "n-clustres",
            'no key "n-clustres" in the step kmeans. Did you mean n-clusters?',
        ),
        ("standardize", "standardise", "Did you mean standardize?"),
        ("[output]", "[outputs]", "Did you mean output?"),
        ("[[steps]]", "[[step]]", "Did you mean steps?"),
        ('"kmeans"', '"k-means"', "Did you mean kmeans?"),
        ('method = "pca"', 'metod = "pca"', "Did you mean method?"),
        ("n-components = 2", "standardize = true", "It belongs in [input]."),
        ("n-components = 2", "fit-rows = 5", "It belongs in the step kmeans."),
        ("[input]", "", "It is a key of [input]."),
        ("n-clusters = 3", "n-clusters = 2.5", "n-clusters must be an integer"),
        ("n-clusters = 3", "n-clusters = 3\nn_clusters = 3", "given twice"),
        ("true", '"no"', "standardize must be true or false"),
        ('"distance"', '"distanse"', 'no "distanse"'),
        ('"report.html"', '"report.pdf"', "must end in .html"),
        ('model = "model.zarr"', "", "needs model"),
        ('"pca"', '"gmm"', "must be the last"),
        ('"user"', "user", "line 4"),
        ("[report]", "[run.cluster]\nkind = 'local'\nwrokers = 2\n[report]", "workers"),
    ],
)
def test_a_mistake_is_named_before_any_file_is_looked_for(dunsup, old, new, message):
    Path("job.toml").write_text(JOB.replace(old, new))
    assert message in dunsup("run job.toml", 1).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("n-cluster=3", "Did you mean n-clusters?"),
        ("output.modle=a.zarr", "Did you mean output.model?"),
        ("random-state=1", "pca.random-state or kmeans.random-state"),
        ("n-clusters", "a key and a value"),
    ],
)
def test_a_wrong_change_is_named(dunsup, change, message):
    Path("job.toml").write_text(JOB, "utf-8-sig", newline="\r\n")
    assert message in dunsup(f"run job.toml --set {change}", 1).err


@pytest.mark.parametrize(
    ("name", "results", "n_rows", "found"),
    [
        ("customers", "segments.csv", 800, "Recommended: n_clusters = 5"),
        ("tickets", "topics.csv", 240, "parcel, delivery, courier"),
        ("embeddings", "groups.parquet", 1200, "a sample of 600"),
    ],
)
def test_the_examples(dunsup, name, results, n_rows, found):
    left = shutil.ignore_patterns("model.zarr", "report.html", "sweep.*", results)
    shutil.copytree(EXAMPLES / name, name, ignore=left)
    assert found in dunsup(f"run {name}/job.toml").out
    assert du.read(f"{name}/{results}").n_rows == n_rows
    assert "How it was made" in Path(name, "report.html").read_text("utf-8")
    assert "Nothing to do" in dunsup(f"run {name}/job.toml").err
