import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from dunsup.cluster.bounds import Move
from dunsup.cluster.groups import GroupMove, Groups
from dunsup.numerics.arrays import canonical, dense
from dunsup.numerics.distances import all_distances, paired_squares
from dunsup.numerics.nearest import Centres, nearest_labels


def true_squares(values, points):
    return np.square(dense(values).astype(np.float64)[:, None] - points).sum(axis=2)


@st.composite
def problems(draw):
    """Rows and points on a grid, so that ties are common and every distance is exact."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    n_rows, n_points = draw(st.integers(1, 150)), draw(st.sampled_from([1, 2, 5, 33, 70]))
    n_columns = draw(st.sampled_from([1, 3, 8, 13, 16, 37]))
    offset, scale = draw(st.sampled_from([0, 20_000])), 2.0 ** draw(st.sampled_from([0, -80, 70]))
    values, points = (
        (random.integers(-3, 4, (n, n_columns)) * (random.random((n, n_columns)) < 0.6) + offset)
        * scale
        for n in (n_rows, n_points)
    )
    if draw(st.booleans()):
        points[-1] = 2.0**20 * scale
    values = values.astype(draw(st.sampled_from([np.float32, np.float64])))
    return (
        canonical(scipy.sparse.csr_array(values) if draw(st.booleans()) else values),
        points,
        scale,
    )


def centres_for(values, points):
    return Centres.of(points, values.dtype, sparse=scipy.sparse.issparse(values))


@settings(max_examples=150)
@given(problems())
def test_labels_are_the_true_nearest_with_ties_to_the_lowest(problem):
    values, points, _ = problem
    squares = true_squares(values, points)
    labels = nearest_labels(values, centres_for(values, points))
    np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    np.testing.assert_allclose(
        paired_squares(values, points, labels), squares.min(axis=1), rtol=1e-14
    )


@settings(max_examples=250)
@given(problems(), st.sampled_from(["margin", "each", 1, 3, 9]))
def test_following_the_centres_equals_searching_anew(problem, bounds):
    values, points, scale = problem
    random, bounds = (
        np.random.default_rng(0),
        bounds if isinstance(values, np.ndarray) else "margin",
    )
    groups = isinstance(bounds, int) and Groups.of_neighbours(points, bounds)

    def move(before, after):
        if groups:
            return GroupMove.between(before, after, groups, values.dtype)
        return Move.between(before, centres_for(values, after), bound_for_each=bounds == "each")

    found = move(points, points).find(values)
    for step in [0, 1, 1 / 4, 0, 1 / 64, 1 / 64, 1 / 8, 2, 1 / 1024]:
        before, old_labels = points, found.labels.copy()
        points = points + random.integers(-1, 2, points.shape) * step * scale
        changes = move(before, points).follow(values, found)
        np.testing.assert_array_equal(found.labels, true_squares(values, points).argmin(axis=1))
        assert set(np.flatnonzero(found.labels != old_labels)) <= set(changes.rows)
        np.testing.assert_array_equal(changes.old_labels, old_labels[changes.rows])


@given(problems())
def test_all_distances_equal_brute_force(problem):
    values, points, _ = problem
    expected = np.sqrt(true_squares(values, points))
    np.testing.assert_allclose(all_distances(values, points), expected, rtol=1e-5)


@pytest.mark.parametrize("n_columns", [2, 50, 700])
def test_rows_a_hair_from_the_boundary_fall_on_their_side(n_columns):
    random = np.random.default_rng(0)
    points = random.standard_normal((2, n_columns))
    axis = (points[1] - points[0]) / np.linalg.norm(points[1] - points[0])
    offsets = 30 * random.standard_normal((3000, n_columns))
    values = canonical((points.mean(axis=0) + offsets - np.outer(offsets @ axis, axis)).astype("f"))
    expected = true_squares(values, points).argmin(axis=1)
    np.testing.assert_array_equal(nearest_labels(values, centres_for(values, points)), expected)
    grouped = GroupMove.between(points, points, Groups.in_order(2, 1), values.dtype)
    np.testing.assert_array_equal(grouped.labels(values), expected)
