import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du

TABLE = pd.DataFrame(
    {"name": ["a", "b"], "x": [1.5, -999], "key": [7, 8], "w": [2.0, 0.5], "y": [3.0, 4.0]}
)


@pytest.fixture(params=["csv", "parquet"])
def path(request):
    getattr(TABLE, f"to_{request.param}")(f"t.{request.param}", index=False)
    return f"t.{request.param}"


@pytest.mark.parametrize(
    ("options", "features", "ids"),
    [
        ({}, ["x", "key", "w", "y"], ["name"]),
        ({"ids": "key"}, ["x", "w", "y"], ["key"]),
        ({"exclude": ["key", "w"]}, ["x", "y"], ["name", "key", "w"]),
        ({"columns": ["y", "x"], "ids": ["name", "x"]}, ["y", "x"], ["name", "x"]),
        ({"weights": "w", "ids": []}, ["x", "key", "y"], None),
    ],
)
def test_options_give_each_column_its_part(path, options, features, ids):
    data = du.read(path, **options)
    assert data.feature_names == features
    assert (data.schema.ids and data.schema.ids.names) == ids
    np.testing.assert_array_equal(data, TABLE[features])


def test_weights_reach_the_fit(path):
    scaler = du.StandardScaler().fit(du.read(path, columns="y", weights="w"))
    np.testing.assert_allclose(scaler.mean_, [np.average(TABLE["y"], weights=TABLE["w"])])


def test_a_negative_weight_is_reported_with_its_place(path):
    with pytest.raises(ValueError, match=r"t\.\w+, (line 3|row 1): a weight must be"):
        du.read(path, weights="x").compute()


def test_a_number_can_mark_a_gap(path):
    np.testing.assert_array_equal(du.read(path, columns="x", na_values=-999), [[1.5], [np.nan]])


@pytest.mark.parametrize("option", ["ids", "columns", "exclude", "weights"])
def test_a_misspelt_column_gets_the_nearest(path, option):
    with pytest.raises(ValueError, match=r'has no column "Keys"\. The nearest name is "key"'):
        du.read(path, **{option: "Keys"})


def test_text_cannot_be_a_feature(path):
    with pytest.raises(ValueError, match=r'column "name".*(not a number|not numbers)'):
        du.read(path, columns="name").compute()


def test_the_log_says_what_is_used_and_left_out(path, caplog):
    with caplog.at_level(logging.INFO, "dunsup"):
        du.read(path, exclude="key", weights="w")
    assert caplog.messages == [
        "Using 2 columns: x, y. Weights: w.",
        "Left out: name (text), key (excluded).",
    ]


def test_columns_without_names_go_by_position(ids_of):
    np.save("a.npy", np.arange(8).reshape(2, 4))
    data = du.read("a.npy", ids=0, weights=3)
    assert (data.feature_names, data.compute().tolist()) == (None, [[1, 2], [5, 6]])
    assert ids_of(data) == {"0": [0, 4]}
    assert data.sum(lambda block: block.weights.tolist()) == [3, 7]


def test_a_table_with_no_numbers_is_refused():
    Path("a.csv").write_text("town\nAlta\nBern\n")
    with pytest.raises(ValueError, match=r'no column of numbers.*"town" \(text\)'):
        du.read("a.csv")
