import importlib
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.decomposition
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import dunsup as du

FEATURES = ["age", "income", "rate"]
FIT = "fit kmeans people.csv --ids user --exclude w --standardize --n-clusters 3 -o model.zarr"


def test_fit_finds_the_clusters_of_scikit_learn(dunsup, people):
    outcome = dunsup(f"{FIT} --write labels.parquet --with distance")
    rows = scale(people[FEATURES])
    expected = sklearn.cluster.KMeans(3, n_init=5, random_state=0).fit(rows)
    found = pd.read_parquet("labels.parquet")
    assert list(found.columns) == ["user", "label", "distance"]
    assert found["label"].dtype.kind == "i"
    assert list(found["user"]) == list(people["user"])
    assert adjusted_rand_score(found["label"], expected.labels_) == 1
    np.testing.assert_allclose(found["distance"], expected.transform(rows).min(axis=1))
    assert "600 rows x 3 columns" in outcome.out
    assert all(f" {size} " in outcome.out for size in np.bincount(expected.labels_))
    assert outcome.err.splitlines() == [
        "Using 3 columns: age, income, rate.",
        "Left out: user (id), w (excluded).",
        "Wrote model.zarr and labels.parquet.",
    ]


def test_pca_equals_scikit_learns(dunsup, people):
    Path("names.txt").write_text("\n".join(FEATURES))
    dunsup("fit pca people.csv --columns @names.txt --n-components 2 -o m.zarr --write s.zarr")
    dunsup("show m.zarr --export components -o components.csv")
    expected = sklearn.decomposition.PCA(2, svd_solver="full").fit(people[FEATURES])
    exported = pd.read_csv("components.csv", index_col="component")
    assert list(exported.columns) == FEATURES
    np.testing.assert_allclose(exported, expected.components_, atol=1e-9)
    scores = du.read("s.zarr")
    assert (scores.feature_names, scores.schema.ids.names) == (
        ["component_0", "component_1"],
        ["user", "w"],
    )
    np.testing.assert_allclose(scores, expected.transform(people[FEATURES]), atol=1e-6)


@pytest.mark.parametrize("reduction", ["", "--pca 3"])
def test_centres_are_weighted_means_in_the_inputs_units(dunsup, people, reduction):
    dunsup(f"{FIT.replace('--exclude', '--weights')} {reduction} --write labels.csv")
    dunsup("show model.zarr --export centres -o centres.csv")
    labels, centres = pd.read_csv("labels.csv")["label"], pd.read_csv("centres.csv")
    assert list(centres.columns) == ["label", "size", *FEATURES]
    sizes = people["w"].groupby(labels).sum()
    means = people[FEATURES].mul(people["w"], axis=0).groupby(labels).sum().div(sizes, axis=0)
    assert list(centres["size"]) == list(sizes)
    np.testing.assert_allclose(centres[FEATURES], means)


def test_apply_matches_columns_by_name_and_ignores_the_rest(dunsup, people):
    dunsup(f"{FIT} --pca 0.9 --write labels.csv")
    people[["rate", "user", "age", "income"]].assign(more=1.5).to_parquet("new.parquet")
    dunsup("apply model.zarr new.parquet -o again.csv")
    assert Path("again.csv").read_text() == Path("labels.csv").read_text()
    dunsup("apply model.zarr new.parquet --ids more -o other.csv")
    assert Path("other.csv").read_text().startswith("more,label\n1.5,")


def test_apply_repeats_the_choice_of_unnamed_columns(dunsup, people):
    np.save("a.npy", people[["w", *FEATURES]])
    dunsup("fit kmeans a.npy --weights 0 --exclude 2 -o m.zarr --write first.csv")
    dunsup("apply m.zarr a.npy -o again.csv")
    assert Path("again.csv").read_text() == Path("first.csv").read_text()


def test_apply_takes_a_model_from_python_and_says_when_it_goes_by_position(dunsup, people):
    du.save(model := du.KMeans(3, random_state=0).fit(people[FEATURES]), "m.zarr")
    np.save("a.npy", people[FEATURES])
    outcome = dunsup("apply m.zarr a.npy -o labels.npy --quiet")
    assert (
        outcome.err == "Note: a.npy has no column names, so the columns are matched by position.\n"
    )
    np.testing.assert_array_equal(np.load("labels.npy"), model.labels_)


def test_show(dunsup, people):
    dunsup(FIT)
    shown, model = json.loads(dunsup("show model.zarr --json").out), du.load("model.zarr")
    assert (shown["n_rows"], shown["feature_names"]) == (600, FEATURES)
    scaler, kmeans = shown["steps"]
    assert (scaler["method"], kmeans["method"]) == ("standardize", "kmeans")
    np.testing.assert_allclose(scaler["mean_"], people[FEATURES].mean())
    assert kmeans["parameters"] == model[-1].get_params()
    assert (kmeans["parameters"]["random_state"], kmeans["inertia_"]) == (0, model[-1].inertia_)
    assert "n_clusters 3" in dunsup("show model.zarr").out


def test_convert_keeps_values_gaps_and_ids_through_every_format(dunsup):
    Path("a.csv").write_text("zip,x,y\n007,0.1,tbd\nNA,-2,3\n")
    dunsup("convert a.csv --na-values tbd -o b.zarr")
    dunsup("convert b.zarr -o c.parquet/")
    dunsup("convert c.parquet -o d.csv.gz")
    dunsup("convert d.csv.gz -o e.csv")
    assert Path("e.csv").read_text() == "zip,x,y\n007,0.1,nan\nNA,-2,3\n"
    assert "Note: f.npy holds the values alone" in dunsup("convert e.csv -o f.npy").err


def test_generate(dunsup):
    dunsup("generate blobs --rows 2e3 --columns 5 --centers 4 --dtype float32 -o a.npy")
    expected = du.make_blobs(2000, 5, centers=4, dtype="float32", random_state=0)[0]
    np.testing.assert_array_equal(np.load("a.npy"), expected.compute(), strict=True)
    dunsup("generate low-rank --rows 50 --columns 9 --random-state 3 -o b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), du.make_low_rank(50, 9, random_state=3))


def test_the_demo_leaves_nothing_and_its_commands_work(dunsup, contents, people):
    before, out = contents(), dunsup("demo").out
    assert contents() == before
    assert int(out.partition(" of 178 wines are")[0].split()[-1]) >= 170
    people.to_csv("data.csv", index=False)
    people.to_csv("new.csv", index=False)
    commands = [line for line in out.splitlines() if line.startswith("  dunsup ")]
    assert len(commands) == 6
    for command in commands:
        dunsup(shlex.join(shlex.split(command)[1:]))


def test_users_text_cannot_steer_the_terminal(dunsup):
    Path("a.csv").write_text("[red]x,\x1b[2Jy\n1,2\n3,5\n4,1\n")
    outcomes = [dunsup("fit kmeans a.csv --n-clusters 2"), dunsup("fit pca a.csv --ids no", 1)]
    for text in (outcomes[0].out, outcomes[0].err, outcomes[1].err):
        assert "\x1b" not in text
        assert "[red]x" in text and r"\x1b[2Jy" in text


def test_the_shuttle_data_on_threads_and_on_workers(dunsup, shared_data):
    fit = f"fit kmeans {shared_data}/numeric/shuttle.csv.gz --standardize --n-clusters 7"
    dunsup(f"{fit} --write threads.csv")
    dunsup(f"{fit} --write workers.csv --workers 2")
    assert Path("workers.csv").read_text() == Path("threads.csv").read_text()
    assert pd.read_csv("workers.csv").shape == (58_000, 2)


def test_a_methods_option_does_not_clash_with_an_inputs(dunsup):
    np.save("a.npy", np.eye(2))
    dunsup("fit weight-columns a.npy --weights-of-columns 4 --write b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), 2 * np.eye(2))


def test_options_are_parsed_where_pydantic_is_loaded(dunsup, people):
    importlib.import_module("pydantic")  # The parser then checks every default with it.
    dunsup("fit kmeans people.csv --n-clusters 3 --standardize")
