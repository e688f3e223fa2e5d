import numpy as np
import pytest

from dunsup.numerics.compiling import kernel
from dunsup.numerics.elementary import exp, log, reciprocal
from dunsup.numerics.masks import count_lanes, first_lane, less_mask
from dunsup.numerics.simd import lane_count, lanes_of, load, splat, store

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def elementary(x):
    exps, logs, reciprocals = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    for first in range(0, len(x), lane_count(x)):
        store(exps, first, exp(load(x, first)))
        store(logs, first, log(load(x, first)))
        store(reciprocals, first, reciprocal(load(x, first)))
    return exps, logs, reciprocals


@kernel
def negative_lanes(x):
    mask = less_mask(load(x, 0), splat(x, 0))
    lanes = np.empty(count_lanes(mask), np.int64)
    for i in range(len(lanes)):
        lanes[i], mask = first_lane(mask), mask & (mask - 1)
    return lanes


def test_exp_is_right_to_rounding_over_its_whole_range(dtype):
    reach = -np.log(np.finfo(dtype).tiny) - 1
    x = np.linspace(-reach, reach, 2**16).astype(dtype)
    expected = np.exp(x.astype(np.longdouble))
    np.testing.assert_allclose(elementary(x)[0], expected, rtol=2 * np.finfo(dtype).eps)


def test_exp_beyond_its_range_is_zero_or_infinity(dtype):
    x = np.resize(np.array([0, -np.inf, -1e30, -720, 720, 1e30, np.inf, np.nan], dtype), 32)
    np.testing.assert_array_equal(elementary(x)[0][:8], [1, 0, 0, 0, *[np.inf] * 3, np.nan])


def test_log_and_reciprocal_are_right_to_rounding(dtype):
    limits = np.finfo(dtype)
    wide = np.geomspace(4 * limits.tiny, limits.max / 8, 2**15)
    x = np.r_[wide, np.linspace(0.5, 2, 2**15 - 1), 1].astype(dtype)
    _, logs, reciprocals = elementary(x)
    np.testing.assert_allclose(logs, np.log(x.astype(np.longdouble)), rtol=3 * limits.eps)
    np.testing.assert_array_equal(reciprocals, 1 / x)


def test_a_mask_lists_its_lanes_in_order(dtype):
    x = np.random.default_rng(0).standard_normal(lanes_of(dtype)).astype(dtype)
    x[-1] = -1
    np.testing.assert_array_equal(negative_lanes(x), np.flatnonzero(x < 0))
