import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import dunsup as du
from tests.rows import blobs

X = blobs(n_columns=3)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be an integer of at least 1, not 0"),
        ({"n_clusters": True}, "not True"),
        ({"n_clusters": 2.5}, "not 2.5"),
        ({"tol": float("nan")}, "tol must be a number of at least 0, not nan"),
        ({"metric": "manhattan"}, "metric must be 'euclidean' or 'cosine', not 'manhattan'"),
        ({"n_init": "many"}, "an integer of at least 1 or 'auto'"),
    ],
)
def test_a_bad_parameter_is_named_with_what_it_may_be(parameters, message):
    with pytest.raises(ValueError, match=message):
        du.KMeans(**parameters).fit(X)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (da.ones(5), "one value for each row"),
        (da.ones(()), "rows and columns"),
        (da.ones((5, 0)), "no columns"),
        (da.ones((5, 2), dtype=complex), "real numbers"),
        (dd.from_pandas(TABLE.assign(city="Oslo"), npartitions=1), '"city" holds'),
        (np.ma.masked_less(X, 0), "masked"),
        (da.ma.masked_less(da.from_array(X), 0), "masked"),
        (
            dd.from_pandas(TABLE.astype("Float64").shift(), npartitions=1),
            'row 0 of partition 0, column "a"',
        ),
    ],
)
def test_what_is_no_table_of_numbers_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        du.StandardScaler().fit(rows)


def test_a_data_sets_columns_are_matched_by_name(tmp_path):
    model = du.KMeans(3, random_state=0).fit(TABLE)
    TABLE[["c", "a", "b"]].assign(extra=1.0).to_parquet(tmp_path / "shuffled.parquet")
    labels = model.predict(du.read(tmp_path / "shuffled.parquet"))
    np.testing.assert_array_equal(labels, model.labels_)
    with pytest.raises(ValueError, match='lacks 1 of the model\'s columns: "b"'):
        model.predict(du.read(tmp_path / "shuffled.parquet", exclude=["b"]))
    with pytest.raises(ValueError, match="has 2 features, but KMeans is expecting 3"):
        model.predict(da.ones((4, 2)))


def test_a_pipeline_takes_any_kind_of_input_whichever_it_was_fitted_on():
    kinds = TABLE, dd.from_pandas(TABLE, npartitions=2)
    for fitted_on, applied_to in kinds, kinds[::-1]:
        model = make_pipeline(du.StandardScaler(), du.PCA(2), du.KMeans(3, random_state=0))
        model.set_output(transform="pandas").fit(fitted_on)
        np.testing.assert_array_equal(model.predict(applied_to), model.predict(fitted_on))
        assert model.get_feature_names_out().tolist() == ["kmeans0", "kmeans1", "kmeans2"]


@pytest.mark.parametrize("n_partitions", [2, 5])
def test_weights_need_not_be_partitioned_as_the_rows_are(n_partitions):
    weights = pd.Series(np.arange(len(X)) % 3)
    rows, lazy = dd.from_pandas(TABLE, npartitions=2), dd.from_pandas(weights, n_partitions)
    model = du.StandardScaler().fit(rows, sample_weight=lazy)
    np.testing.assert_allclose(model.mean_, np.average(X, 0, weights))


def test_the_chunks_of_a_lazy_result_are_the_users_to_change():
    result = du.StandardScaler().fit_transform(da.from_array(X, chunks=(200, 3)))
    assert result.map_blocks(lambda rows: rows.__imul__(0)).sum().compute() == 0


def test_a_lazy_parameter_survives_pickling():
    model = du.KMeans(3, init=da.from_array(X[:3])).fit(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).init, X[:3])


@pytest.mark.parametrize("model", [du.StandardScaler(), du.PCA(), du.KMeans(2)], ids=str)
@pytest.mark.parametrize(("scale", "word"), [(1e170, "overflow"), (1e-170, "underflow")])
def test_values_whose_squares_float64_cannot_hold_are_refused(model, scale, word):
    with pytest.raises(ValueError, match=word):
        model.fit(X * scale)


def test_a_dask_frame_may_have_years_as_names_and_numbers_as_categories():
    table = pd.DataFrame({2001: [1.0, 2.0, 6.0], 1999: pd.Categorical([10, 30, 10])})
    scaled = du.StandardScaler().fit_transform(dd.from_pandas(table, npartitions=2)).compute()
    numbers = table.astype(float)
    pd.testing.assert_frame_equal(scaled, (numbers - numbers.mean()) / numbers.std(ddof=0))
    with pytest.raises(ValueError, match='"kind" holds'):
        du.StandardScaler().fit(dd.from_pandas(table.assign(kind=pd.Categorical(list("aba"))), 1))
