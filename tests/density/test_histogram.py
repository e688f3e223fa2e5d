from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dunsup as du
from dunsup.engine import settings
from tests.rows import blobs, in_blocks


@given(
    bins=st.lists(st.integers(1, 30), min_size=1, max_size=3),
    decimals=st.integers(0, 2),
    automatic=st.booleans(),
    limited=st.booleans(),
)
def test_counts_and_densities_are_numpys(bins, decimals, automatic, limited):
    X, weights = blobs(500, len(bins)).round(decimals), 1 + np.arange(500) % 3 / 2
    edges = [(-3.0, 3.0)] * len(bins) if limited else None
    model = du.HistogramDensity("auto" if automatic else bins, range=edges)
    model.fit(in_blocks(X, [100, 0, 400]), sample_weight=weights)
    arguments = (model.bin_edges_,) if automatic else (bins, edges)
    counts, _ = np.histogramdd(X, *arguments, weights=weights)
    np.testing.assert_array_equal(model.bins_, np.argwhere(counts))
    np.testing.assert_array_equal(model.counts_, counts[counts > 0])
    assert limited or counts.sum() == weights.sum()
    density, edges = np.histogramdd(X, *arguments, weights=weights, density=True)
    middles = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij")
    found = model.score_samples(np.stack(middles, axis=-1).reshape(-1, len(bins)))
    np.testing.assert_allclose(np.exp(found), density.ravel())
    assert model.score_samples(model.range_[None, :, 1] + 1e-9) == -np.inf


def test_more_bins_than_an_integer_can_number_cost_only_those_with_rows():
    X = np.random.default_rng(0).integers(300, size=(50, 30))[np.arange(400) ** 2 % 50]
    model = du.HistogramDensity(300, range=[(0, 300)] * 30).fit(in_blocks(X, 4))
    counts = Counter(map(tuple, X))
    assert dict(zip(map(tuple, model.bins_), model.counts_, strict=True)) == counts
    expected = [counts[tuple(row)] / 400 for row in X]
    np.testing.assert_allclose(np.exp(model.score_samples(X)), expected)


def test_an_outlier_does_not_widen_automatic_bins():
    X = np.random.default_rng(0).normal(size=(8000, 1))
    model = du.HistogramDensity().fit(np.r_[X, [[1e9]]])
    assert np.diff(model.range_)[0] / model.n_bins_ == pytest.approx(3.5 / 20, rel=0.05)
    assert model.n_occupied_ < 50


def test_automatic_bins_keep_whole_numbers_whole():
    model = du.HistogramDensity().fit(np.c_[np.arange(60_000) % 6, np.full(60_000, 0.1)])
    assert model.bin_edges_[0].tolist() == [-0.5, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    assert model.counts_.tolist() == [10_000] * 6


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bins": [3, 4]}, "each of the 5 columns"),
        ({"bins": [0.5] * 5}, "whole number"),
        ({"range": [(1, 0)] * 5}, "a lower and a higher edge"),
        ({"range": [(100, 101)] * 5}, "No row"),
    ],
)
def test_bad_parameters_are_refused_with_the_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        du.HistogramDensity(**parameters).fit(blobs())


def test_the_squared_error_is_the_true_one_less_a_constant():
    X, held_out = np.split(np.random.default_rng(0).normal(size=(200_300, 1)), [300])
    x = np.linspace(-6, 6, 12_001)[:, None]
    for bins in 3, 300:
        model = du.HistogramDensity(bins).fit(X)
        errors = np.exp(model.score_samples(x)) - np.exp(-(x[:, 0] ** 2) / 2) / (2 * np.pi) ** 0.5
        found = model.squared_error(held_out) + 1 / (2 * np.pi**0.5)
        assert found == pytest.approx(np.square(errors).sum() / 1000, abs=0.005)


def test_too_many_occupied_bins_are_refused():
    with settings.override(memory_limit="2MB"), pytest.raises(MemoryError, match="fewer bins"):
        du.HistogramDensity(1000).fit(in_blocks(blobs(20_000), 20))
