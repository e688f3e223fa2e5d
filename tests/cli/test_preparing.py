import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.decomposition import PCA

import dunsup as du
from dunsup.engine import settings


@pytest.fixture
def gappy(people):
    """people.csv with some gaps, and a run of them that is longer than a block."""
    people.loc[[0, 7, 599, *range(100, 300)], "income"] = np.nan
    people["land"] = ["NA", "no", "se"] * 200
    people.to_csv("people.csv", index=False)
    with settings.override(block_size=4000):
        yield people


@pytest.mark.parametrize("out", ["o.csv", "o.parquet", "o.parquet/", "o.zarr", "o.npy"])
def test_a_dropped_row_has_an_empty_result(dunsup, gappy, out):
    fit = "fit kmeans people.csv --n-clusters 3 --standardize --missing drop -o m.zarr"
    notes = dunsup(f"{fit} --write {out}").err, dunsup(f"apply m.zarr people.csv -o a{out}").err
    kept = gappy.dropna()
    labels = du.load("m.zarr").predict(kept[["age", "income", "rate", "w"]])
    expected = pd.Series(labels, kept.index).reindex(gappy.index)
    for path, note in zip([out, f"a{out}"], notes, strict=True):
        assert "Dropped 203 of 600 rows for gaps in income (203)." in note
        if "csv" in path or "parquet" in path:
            table = (
                pd.read_csv(path, dtype={"user": str}) if "csv" in path else pd.read_parquet(path)
            )
            assert table["user"].tolist() == gappy["user"].tolist()
            np.testing.assert_array_equal(table["label"], expected)
        else:
            np.testing.assert_array_equal(du.read(path).compute().ravel(), expected.fillna(-2))


def test_dropped_rows_keep_their_lines_and_numbers_without_ids(dunsup, gappy):
    for name in "ab":
        gappy[["age", "income"]].to_csv(f"{name}.csv", index=False)
    dunsup("fit kmeans a.csv --missing drop -o m.zarr --write one.csv")
    assert pd.read_csv("one.csv")["label"].isna().equals(gappy["income"].isna())
    dunsup("apply m.zarr a.csv b.csv --with distance -o two.csv")
    two = pd.read_csv("two.csv")
    assert two["row"].tolist() == [*range(600)] * 2
    assert two["distance"].isna().tolist() == gappy["income"].isna().tolist() * 2


def test_rows_are_dropped_on_a_cluster_and_in_python(gappy, on_cluster):
    gappy.loc[1, "w"] = np.nan
    gappy.to_parquet("a.parquet", row_group_size=50)
    data = du.read("a.parquet", missing="drop", weights="w", categorical="land")
    with on_cluster():
        du.write(du.OneHotEncoder().fit_transform(data), "o.parquet")
    table = pd.read_parquet("o.parquet")
    assert data.n_rows == 396
    assert table["land_NA"].isna().equals(gappy.isna().any(axis=1))


def test_apply_repeats_every_step_and_centres_come_back(dunsup, gappy):
    options = "--ids user --exclude w --missing mean --categorical land --log income --standardize"
    dunsup(f"fit kmeans people.csv {options} --n-clusters 3 -o m.zarr --write fit.csv")
    gappy[gappy.columns[::-1]].rename(columns=str.upper).to_parquet("new.parquet")
    dunsup("apply m.zarr new.parquet -o new.csv")
    labels = pd.read_csv("fit.csv")
    assert list(labels) == ["user", "label"]
    assert labels.equals(pd.read_csv("new.csv"))

    dunsup("show m.zarr --export centres -o centres.csv")
    centres, income = pd.read_csv("centres.csv"), gappy["income"].fillna(gappy["income"].mean())
    logs = (np.sign(income) * np.log1p(income.abs())).groupby(labels["label"]).mean()
    np.testing.assert_allclose(centres["income"], np.sign(logs) * np.expm1(logs.abs()), 1e-6)
    means = gappy.assign(no=gappy["land"] == "no").groupby(labels["label"])[["age", "no"]].mean()
    np.testing.assert_allclose(centres[["age", "land_no"]], means, atol=1e-6)


def test_log_alone_spares_the_levels_and_a_table_may_have_only_levels(dunsup, gappy):
    dunsup("fit standardize --log people.csv --columns age --categorical land,w -o m.zarr")
    assert du.load("m.zarr")[1].scaled_.tolist() == [True] + [False] * 8
    dunsup(
        "fit pca people.csv --columns land --categorical land --ids land -o p.zarr --write p.csv"
    )
    dunsup("apply p.zarr people.csv -o q.csv")
    assert pd.read_csv("q.csv", na_filter=False)["land"].equals(gappy["land"])


@pytest.mark.parametrize(("option", "total"), [("", 1e4), ("50", 50)])
def test_counts_are_normalised_and_then_logged(dunsup, option, total):
    counts = np.random.default_rng(0).poisson(3, (200, 6))
    np.save("a.npy", counts)
    dunsup(f"fit kmeans a.npy --normalize-total {option} --log --n-clusters 1 -o m.zarr")
    centre = np.log1p(total * counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(du.load("m.zarr")[-1].cluster_centers_, [centre])
    dunsup("show m.zarr --export centres -o centres.csv")
    np.testing.assert_allclose(pd.read_csv("centres.csv").iloc[0, 2:].sum(), counts.sum() / 200)


def test_apply_takes_all_rows_and_any_format(dunsup, gappy):
    gappy.to_parquet("a.parquet")
    dunsup("fit pca a.parquet --where 'income is not null' -o m.zarr")
    assert "--missing drop" in dunsup("apply m.zarr people.csv -o o.csv", status=1).err
    assert "no means" in dunsup("apply m.zarr people.csv --missing mean -o o.csv", status=1).err
    assert "Wrote 600 rows" in dunsup("apply m.zarr people.csv --missing drop -o o.csv").err


def test_a_fit_with_no_complete_row_names_the_columns(dunsup):
    pd.DataFrame({"n": ["a", "b"], "x": [1, None], "y": [None, 2]}).to_csv("a.csv", index=False)
    error = dunsup("fit pca a.csv --missing drop", status=1).err
    assert "gaps in x (1), y (1)" in error
    assert "Every row has a gap" in error


@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("GLB.Ts+dSST.csv", {"skiprows": 1, "na_values": "***"}),
        ("life_expectancy.csv.gz", {}),
        ("mpg.csv", {}),
        ("winequality-white.csv.gz", {"sep": ";"}),
    ],
)
def test_public_files_go_through_as_they_are(dunsup, shared_data, file, options, missing):
    path = shared_data / "csv" / file
    numbers = pd.read_csv(path, **options).select_dtypes("number").dropna(axis=1, how="all")
    rows = numbers.dropna() if missing == "drop" else numbers.fillna(numbers.mean())
    expected = pd.DataFrame(PCA(2, svd_solver="full").fit_transform(rows), rows.index)
    dunsup(f"fit pca {shlex.quote(str(path))} --missing {missing} --n-components 2 -o m.zarr")
    dunsup(f"apply m.zarr {shlex.quote(str(path))} -o o.csv")
    results = pd.read_csv("o.csv")[["component_0", "component_1"]]
    np.testing.assert_allclose(results, expected.reindex(numbers.index), atol=1e-6)


def test_apply_does_not_skip_rows_for_the_titles_of_another_file(dunsup):
    rows = "1,2\n3,5\n6,4\n8,9\n"
    Path("titled.csv").write_text(f"Sales\nin 2024\n{rows}")
    Path("bare.csv").write_text(rows)
    dunsup("fit pca titled.csv --skip-rows 2 -o m.zarr")
    dunsup("apply m.zarr titled.csv -o a.csv")
    assert "--skip-rows 0" in dunsup("apply m.zarr bare.csv -o b.csv", 1).err
    dunsup("apply m.zarr bare.csv --skip-rows 0 -o b.csv")
    assert len(pd.read_csv("b.csv")) == 4
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


def test_apply_does_not_garble_ids_by_the_encoding_of_another_file(dunsup):
    towns = pd.DataFrame({"town": ["Київ", "Львів"], "x": [1, 3], "y": [2, 7]})
    towns.to_csv("old.csv", index=False, encoding="cp1251")
    towns.to_csv("new.csv", index=False)
    dunsup("fit pca old.csv --encoding cp1251 --n-components 1 -o m.zarr")
    dunsup("apply m.zarr old.csv -o a.csv")
    assert "--encoding utf-8" in dunsup("apply m.zarr new.csv -o b.csv", 1).err
    dunsup("apply m.zarr new.csv --encoding utf-8 -o b.csv")
    for path in ("a.csv", "b.csv"):
        assert pd.read_csv(path)["town"].tolist() == ["Київ", "Львів"]


def test_sparse_columns_are_told_and_a_misspelt_one_gets_the_nearest(dunsup):
    scipy.sparse.save_npz("a.npz", scipy.sparse.csr_array(np.eye(3)))
    Path("genes.txt").write_text("CD14\nMARCH1\nGAPDH\n")
    convert = "convert a.npz --vocabulary genes.txt -o a.csv --exclude"
    assert 'The nearest name is "MARCH1"' in dunsup(f"{convert} march1", 1).err
    assert "Using 2 sparse columns: CD14, GAPDH." in dunsup(f"{convert} MARCH1").err
