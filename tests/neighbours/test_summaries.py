import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dunsup.engine.inputs import weighted
from dunsup.neighbours.affinity import neighbour_graph
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.summaries import Summaries
from tests.rows import blobs, in_blocks


def members_of(summaries):
    return np.concatenate(summaries.members.sum(list))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_landmarks_sum_up_the_rows_that_are_nearest_to_them(metric):
    rows, weights = blobs(3000), np.arange(3000) % 3
    data = weighted(in_blocks(rows, [1000, 0, 2000]), weights).cache()
    found = Summaries.of_landmarks(data, Space(metric), 40, 0)
    members = cdist(rows, found.rows, metric).argmin(axis=1)
    np.testing.assert_array_equal(members_of(found), members)
    np.testing.assert_array_equal(found.weights, np.bincount(members, weights))
    np.testing.assert_allclose(found.means[7], np.average(rows, 0, weights * (members == 7)))


def test_copies_share_a_summary_and_a_row_of_no_weight_joins_the_nearest():
    rows = np.array([[9.0], [5], [0], [5], [-0.0], [8]])
    data = weighted(in_blocks(rows, 2), [0, 1, 2, 3, 4, 5])
    found = Summaries.of_each_row(data, Space("euclidean"), distinct=True)
    assert found.rows.ravel().tolist() == [0, 5, 8]
    assert found.weights.tolist() == [6, 4, 5]
    assert members_of(found).tolist() == [2, 1, 0, 1, 0, 2]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_graph_is_that_of_brute_force_in_any_units(scale):
    rows = np.r_[blobs(200), np.full((1, 5), 1e5)]
    distances = cdist(rows, rows) + np.diag(np.full(201, np.inf))
    widths = np.sort(distances)[:, [6]]
    given = np.exp(-6 * (distances / widths) ** 2) * (distances <= widths)
    graph = neighbour_graph(rows * scale, Space("euclidean"), 7)
    np.testing.assert_allclose(graph.toarray(), (given + given.T) / 2)
