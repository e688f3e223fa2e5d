"""The speed matrix in `benchmarks/matrix`."""

from benchmarks.matrix.entries import ENTRIES
from dunsup.estimator.saving import public_estimators


def test_every_public_estimator_has_an_entry():
    entered = {type(entry.ours(4, 8)) for entry in ENTRIES.values()}
    assert set(public_estimators().values()) - entered == set()
