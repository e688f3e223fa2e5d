import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from dunsup.engine.inputs import as_dataset
from dunsup.estimator import RowFunction
from dunsup.estimator.results import single
from dunsup.numerics.arrays import dense
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.labels import Labels
from tests.cases import X, few_labels
from tests.rows import computed, in_blocks


def series(values, dtype=None):
    return dd.from_pandas(pd.Series(values, dtype=dtype), npartitions=2)


@pytest.mark.parametrize(
    "y",
    [
        [-1, 7, -1, 3, 7],
        [np.nan, 7.0, np.nan, 3, 7],
        [None, 7, None, 3, 7],
        pd.Series([None, 7, None, 3, 7], dtype="Int64"),
        {4: 7, 1: 7, 3: 3, 0: None, 2: -1},
        da.from_array(np.array([-1, 7, -1, 3, 7]), chunks=2),
        series([None, 7, None, 3, 7], "Int64"),
        in_blocks(np.array([[-1], [7], [-1], [3], [7]]), [2, 0, 3], known=False),
    ],
)
def test_numbers_in_any_container_are_the_same_labels(y):
    labels = Labels.of(y)
    np.testing.assert_equal([labels.rows, labels.codes], [[1, 3, 4], [1, 0, 1]])
    assert labels.classes.tolist() == [3, 7]
    assert labels.classes.dtype.kind == "i"


@pytest.mark.parametrize(
    "y",
    [
        ["", "NA", "", "DK", "NA"],
        [np.nan, "NA", None, "DK", "NA"],
        np.array([-1, "NA", -1, "DK", "NA"], object),
        np.array([-1.0, "NA", np.nan, "DK", "NA"]),
        [-1, "NA", None, "DK", "NA"],
        pd.Series([None, "NA", None, "DK", "NA"], dtype="category"),
        pd.Series([None, "NA", None, "DK", "NA"], dtype="string"),
        series([None, "NA", None, "DK", "NA"]),
        series([None, "NA", None, "DK", "NA"], "category"),
        da.from_array(np.array(["", "NA", "", "DK", "NA"]), chunks=2),
    ],
)
def test_words_in_any_container_are_the_same_labels(y):
    labels = Labels.of(y)
    np.testing.assert_equal([labels.rows, labels.codes], [[1, 3, 4], [1, 0, 1]])
    assert labels.classes.tolist() == ["DK", "NA"]


def test_minus_one_is_a_class_where_gaps_mark_the_unlabelled():
    assert Labels.of([np.nan, np.nan, -1, 1]).classes.tolist() == [-1, 1]
    with pytest.warns(UserWarning, match="-1 is taken as a class"):
        assert Labels.of([np.nan, np.nan, -1, 0, 1]).classes.tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="may be a class or no label"):
        Labels.of([np.nan, -1, -1, 0, 1])


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_the_labelled_rows_are_gathered_in_order(layout):
    labels = Labels.of({599: "a", 0: "b", 300: "a"})
    np.testing.assert_array_equal(
        dense(labels.gathered(as_dataset(layout(X))).values), X[[0, 300, 599]]
    )


class NearestLabel(Classifier):
    method = "nearest-label"

    def __init__(self):
        pass

    def _fit_labelled(self, data, labels, X):
        with self._iterating_with(data, labels) as (rows, _):
            self.rows_, self.codes_ = labels.gathered(rows).values, labels.codes
        self._transduce(X, data, labels)

    def _codes(self, schema):
        rows, codes = self.rows_, self.codes_
        return RowFunction(lambda X: codes[cdist(X, rows).argmin(axis=1)], single("code", np.int32))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(600, -1), "No row has a label"),
        ({3: "spam"}, 'one class, "spam"'),
        (np.resize([-1, 1], 600), "only labels are -1 and \\+1"),
        ({0: -1, 5: 1}, "only labels are -1 and"),
        (X[:, 0], "continuous"),
        ([0, 1], "600 and 2"),
        ({0: 0, 600: 1}, "Row 600 has a label"),
        ({"a": 0}, "rows' numbers"),
    ],
)
def test_labels_that_cannot_be_learned_from_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        NearestLabel().fit(X, y)


@pytest.mark.parametrize(
    "layout",
    [
        np.asarray,
        lambda rows: da.from_array(rows, chunks=(250, -1)),
        lambda rows: dd.from_pandas(pd.DataFrame(rows), npartitions=3),
        lambda rows: in_blocks(rows, 4, known=False),
    ],
)
@pytest.mark.parametrize("classes", [["ant", "bee", "cat"], [4, 5, 9]])
def test_results_are_the_users_own_classes(layout, classes):
    codes = few_labels(X)["y"]
    given = np.flatnonzero(codes >= 0)
    expected = np.array(classes)[codes[given][cdist(X, X[given]).argmin(axis=1)]]
    model = NearestLabel().fit(layout(X), {row: classes[codes[row]] for row in given})
    assert computed(model.predict(layout(X))).tolist() == expected.tolist()
    assert computed(model.transduction_).tolist() == expected.tolist()


def test_a_series_is_matched_with_a_frame_by_its_index():
    frame = pd.DataFrame(X, index=np.arange(600)[::-1])
    model = NearestLabel().fit(frame, pd.Series({0: "a", 9: "b"}))
    np.testing.assert_array_equal(model.rows_, X[[590, 599]])
    with pytest.raises(ValueError, match="in another order"):
        NearestLabel().fit(frame, pd.Series(few_labels(X)["y"]))
