import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.impute

import dunsup as du
from dunsup.preprocessing import levels
from tests.rows import blobs, computed, in_blocks

CARS = pd.DataFrame(
    {
        "mpg": np.arange(400.0),
        "origin": ["usa", "NA", "japan", "usa"] * 99 + ["usa", "rare", None, "usa"],
        "cylinders": [4, 6, 10, 4] * 100,
    }
)
NAMES = ["mpg", "origin_NA", "origin_japan", "origin_usa", "origin_other"]
NAMES += ["cylinders_4", "cylinders_6", "cylinders_10", "cylinders_other"]
ENCODED = pd.get_dummies(CARS, columns=["origin", "cylinders"]).reindex(columns=NAMES, fill_value=0)
ENCODED = ENCODED.assign(origin_other=CARS.index.isin([397, 398])).to_numpy(float)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, lambda x: in_blocks(x, 7)])
def test_the_imputer_equals_scikit_learns(layout):
    X = np.where(np.random.default_rng(0).random((600, 5)) < 0.2, np.nan, blobs())
    result = computed(du.SimpleImputer().fit_transform(layout(X)))
    np.testing.assert_allclose(result, sklearn.impute.SimpleImputer().fit_transform(X))


def test_a_column_with_no_value_is_kept_and_named():
    with pytest.warns(UserWarning, match="no value, and are filled with 0: b"):
        filled = du.SimpleImputer().fit_transform(pd.DataFrame({"a": [1, None], "b": np.nan}))
    assert filled.tolist() == [[1, 0], [1, 0]]
    constant = du.SimpleImputer(strategy="constant", fill_value=7)
    assert constant.fit_transform([[1.0], [np.nan]]).tolist() == [[1], [7]]


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_the_logarithm_of_some_columns_and_back(layout):
    X = np.array([[0, 99.0, -9], [5, 0, 999]])
    scaler = du.LogScaler([1, -1]).fit(X)
    scaled = scaler.transform(layout(X))
    np.testing.assert_allclose(computed(scaled), [[0, *np.log([100, 0.1])], [5, 0, np.log(1000)]])
    np.testing.assert_allclose(computed(scaler.inverse_transform(scaled)), X)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_rows_of_counts_get_one_total_and_come_back_at_the_mean_total(layout):
    normalizer = du.Normalizer("l1", length=100)
    scaled = normalizer.fit_transform(layout(np.array([[1, 3], [8, 8]])))
    np.testing.assert_allclose(computed(scaled), [[25, 75], [50, 50]])
    np.testing.assert_allclose(computed(normalizer.inverse_transform(scaled)), [[2.5, 7.5], [5, 5]])


@pytest.fixture
def kinds(tmp_path):
    CARS.assign(cylinders=CARS["cylinders"] * 1.0).to_csv(tmp_path / "a.csv", index=False)
    CARS.astype({"origin": "category"}).to_parquet(tmp_path / "a.parquet")
    return [
        CARS,
        dd.from_pandas(CARS, npartitions=3),
        du.read(tmp_path / "a.csv"),
        du.read(tmp_path / "a.csv", categorical=["cylinders", "origin"]),
        du.read(tmp_path / "a.parquet", categorical=["cylinders", "origin"]),
    ]


def test_levels_are_the_same_in_every_kind_of_input(kinds, tmp_path):
    for training in kinds:
        encoder = du.OneHotEncoder(["origin", "cylinders"]).fit(training)
        assert list(encoder.get_feature_names_out()) == NAMES
    du.save(encoder, tmp_path / "model.zarr")
    encoder = du.load(tmp_path / "model.zarr")
    for rows in kinds:
        np.testing.assert_array_equal(encoder.transform(rows), ENCODED)


def test_an_array_of_text_and_a_cap_on_columns():
    encoder = du.OneHotEncoder(max_categories=2).fit([["b"], ["a"], ["b"]])
    assert encoder.transform([["a"], ["b"], ["new"]]).tolist() == [[0, 1], [1, 0], [0, 1]]


def test_a_key_is_refused(monkeypatch):
    monkeypatch.setattr(levels, "MOST_LEVELS", 100)
    with pytest.raises(ValueError, match=r'"x0" has more than 100 levels.*--ids'):
        du.OneHotEncoder().fit(in_blocks(blobs(), 10))


@pytest.mark.parametrize("step", [du.OneHotEncoder, du.LogScaler])
def test_a_misspelt_column_gets_the_nearest(step):
    with pytest.raises(ValueError, match='The nearest name is "cylinders"'):
        step(["cylinder"]).fit(CARS.drop(columns="origin"))
