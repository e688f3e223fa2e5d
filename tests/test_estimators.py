"""What every estimator must do. A new one joins with a line in `tests/cases`."""

import pickle
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import dunsup as du
from dunsup.engine import settings
from dunsup.engine.checkpoint import Checkpoint
from dunsup.engine.progress import listening
from dunsup.estimator.saving import public_estimators
from tests.cases import all_cases, main_result
from tests.rows import (
    after_iterations,
    assert_same_bits,
    computed,
    csr_chunks,
    in_blocks,
    interrupt,
    reads,
)

CASES = all_cases()
COLUMNS = list("abcde")


def cases(where=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if where(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def takes_sparse_rows(case):
    return get_tags(case.model).input_tags.sparse


def takes_weights(case):
    return has_fit_parameter(case.model, "sample_weight")


def fitted_result(case, rows, like=None):
    return computed(main_result(case.fit(rows, like), rows))


def assert_close(result, expected, tolerance=1e-6):
    size = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(result, expected, atol=tolerance * size)


def frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS, index=np.arange(len(rows)) * 2)


@pytest.fixture
def small_blocks():
    with settings.override(block_size="50kB"):
        yield


def test_every_public_estimator_has_a_case():
    takes_text = {du.CountVectorizer}  # tests/text holds it to the same promises.
    kinds = {type(case.model) for case in CASES.values()} | takes_text
    assert kinds == set(public_estimators().values())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", public_estimators().values(), ids=public_estimators())
def test_scikit_learns_conformance_checks_pass(kind):
    own = [case for case in CASES.values() if type(case.model) is kind]
    draws_rows = any(case.draws_rows for case in own)
    reason = "A seed draws other rows from repeated ones, as in scikit-learn's own k-means."
    expected = {
        f"check_sample_weight_equivalence_on_{layout}_data": reason
        for layout in ("dense", "sparse")
        if draws_rows
    }
    if is_classifier(model := kind(**own[0].parameters_to_check or {}) if own else kind()):
        expected["check_classifiers_classes"] = "It uses -1 as a class, where it marks no label."
    for case in own:
        expected |= case.expected_failures or {}
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@cases()
def test_agrees_with_an_independent_oracle(case):
    result = fitted_result(case, case.rows)
    if callable(case.oracle):
        case.oracle(result)
    else:
        assert_close(result, main_result(clone(case.oracle).fit(case.rows), case.rows), 1e-4)


def lazily_filtered(rows):
    padded = da.from_array(np.insert(rows, [0, 200, 200], 1e6, axis=0), chunks=(100, -1))
    return padded[padded[:, 0] < 1e5]


def filtered_frame(rows):
    padded = dd.from_pandas(frame(np.r_[np.full((200, 5), 1e6), rows]), npartitions=5)
    return padded[padded.a < 1e5]


LAYOUTS = {
    "empty blocks": lambda rows: in_blocks(rows, [250, 0, 350, 0]),
    "blocks of one row": lambda rows: in_blocks(rows, [1] * 20 + [580]),
    "unknown lengths": lambda rows: in_blocks(rows, 7, known=False),
    "cached": lambda rows: in_blocks(rows, 7, known=False).cache(),
    "chunks both ways": lambda rows: da.from_array(rows, chunks=((250, 0, 350, 0), (2, 3))),
    "filtered array": lazily_filtered,
    "filtered frame": filtered_frame,
    "zarr": lambda rows: zarr.create_array({}, data=rows, chunks=(64, 2)),
    "pandas": frame,
    "lists": np.ndarray.tolist,
    "fortran order": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "big-endian": lambda rows: da.from_array(rows.astype(">f8"), chunks=(100, -1)),
}


@cases()
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_changes_the_result_only_by_rounding(case, layout):
    expected = fitted_result(case, case.rows)
    with settings.override(block_size=6000):
        assert_close(fitted_result(case, layout(case.rows)), expected)


@cases(takes_sparse_rows)
@pytest.mark.parametrize(
    "layout", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, lambda x: csr_chunks(x, (150, 3))]
)
def test_sparse_rows_give_the_dense_result(case, layout):
    rows = np.where(np.abs(case.rows) > 1, case.rows, 0)
    model = clone(case.model).set_params(**case.sparse_as or {})
    with settings.override(block_size=6000):
        assert_close(
            fitted_result(case, layout(rows)), fitted_result(case._replace(model=model), rows)
        )


@cases()
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
def test_other_types_give_the_float64_result(case, dtype):
    rows = (case.rows * 4 + 120).astype(dtype)
    if isinstance(getattr(case.model, "init", None), np.ndarray):
        case = case._replace(model=clone(case.model).set_params(init=rows[:6].astype(float)))
    assert_close(
        fitted_result(case, in_blocks(rows, 3)), fitted_result(case, rows.astype(float)), 1e-4
    )


@cases()
def test_results_come_in_the_kind_of_the_input(case):
    model = case.fit(case.rows)
    expected = main_result(model, case.rows)
    assert type(expected) is np.ndarray
    assert expected.flags.writeable
    array = main_result(model, da.from_array(case.rows, chunks=((10, 555, 35), -1)))
    assert array.chunks[0] == (10, 555, 35)
    assert array.dtype == expected.dtype
    dataset = main_result(model, in_blocks(case.rows, [1, 10, 0, 554, 35]))
    assert isinstance(dataset, du.Dataset)
    series = main_result(model, dd.from_pandas(frame(case.rows), npartitions=3))
    assert series.compute().index.equals(frame(case.rows).index)
    for lazy in array, dataset, dataset.to_dask(), series:
        np.testing.assert_array_equal(np.asarray(lazy), expected)  # A row's bits are its own.


@cases(lambda case: hasattr(case.model, "transform"))
def test_set_output_leaves_lazy_results_lazy(case, tmp_path):
    model = clone(case.model).set_output(transform="pandas")
    given = case.guidance(case.rows) if case.guidance else {}
    assert isinstance(model.fit_transform(case.rows, **given), pd.DataFrame)
    assert isinstance(model.transform(in_blocks(case.rows, 3, log=tmp_path)), du.Dataset)
    assert reads(tmp_path) == []


@cases(lambda case: takes_weights(case) and not (case.draws_rows or case.guidance))
@pytest.mark.parametrize("lazy", [False, True])
def test_weights_equal_repeated_rows(case, lazy):
    weights = np.arange(len(case.rows)) % 4
    expected = main_result(case.fit(np.repeat(case.rows, weights, axis=0)), case.rows)
    given = da.from_array(weights, chunks=77) if lazy else weights
    model = case.fit(in_blocks(case.rows, 4, known=False), sample_weight=given)
    assert_close(main_result(model, case.rows), expected, 1e-4)


@cases()
@pytest.mark.usefixtures("small_blocks")
def test_the_scheduler_and_the_memory_limit_change_no_bit(case, on_cluster):
    if getattr(case.model, "learning_method", None) == "gibbs":  # A sweep is hundreds of tasks.
        case = case._replace(model=clone(case.model).set_params(max_iter=4))
    case = case._replace(make_rows=partial(case.make_rows, 6000))
    rows = in_blocks(case.rows, 10, delay=0.005)
    expected = case.fit(rows)
    tight = {"dunsup.memory-limit": case.memory_limit}
    for config in {"scheduler": "sync"}, {"num_workers": 4}, tight:
        with dask.config.set(config):
            assert_same_bits(case.fit(rows), expected)
    with on_cluster():
        model = case.fit(rows)
        result = computed(main_result(model, rows))
    assert_same_bits(model, expected)
    np.testing.assert_array_equal(result, computed(main_result(expected, rows)))


@cases(lambda case: not isinstance(case.model, du.Normalizer))
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_fit_reads_each_block_once(case, where, on_cluster, tmp_path):
    with on_cluster() if where == "cluster" else listening():
        case.fit(in_blocks(case.rows, 5, log=tmp_path, known=False))
    assert reads(tmp_path) == list(range(5))


@cases()
@pytest.mark.parametrize("store", ["save", "pickle"])
def test_a_stored_model_is_the_same_model(case, store, tmp_path):
    model = case.fit(dd.from_pandas(frame(case.rows), npartitions=3))
    if store == "save":
        du.save(model, tmp_path / "model.zarr")
        loaded = du.load(tmp_path / "model.zarr")
    else:
        loaded = pickle.loads(pickle.dumps(model))
    assert not hasattr(loaded, "labels_")
    assert_same_bits(loaded, model)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_array_equal(
        main_result(loaded, frame(case.rows)), main_result(model, frame(case.rows))
    )


@cases(lambda case: case.iterates)
def test_an_interrupted_fit_resumes_to_the_same_bits(case, tmp_path):
    rows, undisturbed, resumed = in_blocks(case.rows, 3), [], []
    with listening(undisturbed.append):
        expected = case.fit(rows)
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with pytest.raises(KeyboardInterrupt), after_iterations(2, interrupt):
            case.fit(rows)
        assert list(tmp_path.iterdir())
        with listening(resumed.append):
            assert_same_bits(case.fit(rows), expected)
    steps = [sum(e.unit == "iterations" for e in events) for events in (undisturbed, resumed)]
    assert steps[1] == steps[0] - 2
    assert not list(tmp_path.iterdir())


@cases(lambda case: case.iterates)
def test_a_step_leaves_the_state_before_it_fit_to_be_saved(case, tmp_path, monkeypatch):
    def update(checkpoint, path, **entry):
        states.append((entry, arrays_of(entry)))
        assert all(arrays_of(state) == arrays for state, arrays in states[-2:])

    def arrays_of(tree):
        if isinstance(tree, dict):
            return list(map(arrays_of, tree.values()))
        return tree.tobytes() if isinstance(tree, np.ndarray) else None

    states = []
    monkeypatch.setattr(Checkpoint, "update", update)
    with settings.override(checkpoint_directory=tmp_path):
        case.fit(in_blocks(case.rows, 3))
    assert len(states) > 2


@cases()
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("layout", [da.from_array, csr_chunks])
def test_a_bad_value_is_named_with_its_place(case, value, word, layout):
    if word == "NaN" and get_tags(case.model).input_tags.allow_nan:
        pytest.skip("it takes gaps")
    rows = case.rows.copy()
    rows[591, 3] = value
    layout = layout if takes_sparse_rows(case) else da.from_array
    rows = layout(rows, (60, 5))
    with settings.override(block_size=2400):
        with pytest.raises(ValueError, match=f"row 591, column 3: .*{word}"):
            computed(main_result(case.fit(rows), rows))
        with pytest.raises(ValueError, match=f"row 591, column 3: .*{word}"):
            computed(main_result(case.fit(case.rows), rows))


@cases(lambda case: get_tags(case.model).requires_fit)
def test_a_fit_that_fails_leaves_no_model(case):
    model = case.fit(case.rows)
    guidance = case.guidance(case.rows) if case.guidance else {}
    with pytest.raises(ValueError, match="no rows"):
        model.fit(in_blocks(case.rows[:0], [0, 0], known=False), **guidance)
    with pytest.raises(NotFittedError):
        main_result(model, case.rows)


@cases(lambda case: takes_weights(case) and not isinstance(case.model, du.Normalizer))
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(600), "zero"),
        (np.r_[np.ones(599), -1], "row 599: a weight must be finite and not negative"),
        (np.ones(7), r"shape \(7,\)"),
    ],
)
def test_bad_weights_are_refused(case, weights, message):
    with pytest.raises(ValueError, match=message):
        case.fit(case.rows, sample_weight=weights)


@cases()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_distinct", [1, 2])
def test_repeated_rows_give_finite_results_or_a_reason(case, n_distinct):
    rows = np.repeat(case.rows[:n_distinct], 50, axis=0)
    try:
        result = fitted_result(case, rows, like=rows)
    except ValueError as error:
        assert "same" in str(error)
    else:
        assert np.isfinite(result).all()


@cases(lambda case: not isinstance(case.model, du.Normalizer))
def test_work_over_the_memory_limit_is_refused_before_a_read(case, tmp_path):
    with settings.override(memory_limit="10kB"), pytest.raises(MemoryError, match="needs about"):
        case.fit(in_blocks(case.rows, 2, log=tmp_path))
    assert reads(tmp_path) == []
