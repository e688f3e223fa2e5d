import numpy as np
import pytest

from dunsup.engine.inputs import weighted
from dunsup.sampling.batches import Batches
from dunsup.sampling.draws import sample_by_weight
from tests.rows import in_blocks

ROWS = np.arange(100_000.0)[:, None]


def test_a_sample_estimates_weighted_sums_and_is_the_same_for_any_blocks():
    weights = np.where(ROWS[:, 0] < 100, 500.0, ROWS[:, 0] % 2)
    first, second = (
        sample_by_weight(weighted(in_blocks(ROWS, n), weights), 5000, weights.sum(), seed=1)
        for n in (1, 13)
    )
    np.testing.assert_array_equal(first.values, second.values)
    assert (weights[first.values[:, 0].astype(int)] > 0).all()
    assert first.weights @ first.values[:, 0] == pytest.approx(weights @ ROWS[:, 0], rel=0.06)


def test_each_batch_mixes_rows_of_all_blocks():
    data = in_blocks(ROWS, 10)
    batches = Batches.of(data, 200)
    drawn = batches.draw_round(data, 0, lambda sample: list(batches.split(sample, 0)))
    assert len(drawn) == batches.per_round
    assert all(190 <= batch.n_rows <= 210 for batch in drawn)
    assert all(len(np.unique(batch.values // 10_000)) == 10 for batch in drawn)
