import threading

import numpy as np
import pytest
from sklearn.base import clone

import dunsup as du
from dunsup.engine import Dataset, Hints, settings
from dunsup.engine.inputs import weighted
from dunsup.engine.together import Fit, together
from tests.rows import assert_same_bits, blobs, in_blocks, reads

X = blobs(6000, spread=1).astype(np.float32)


def candidates(kind=du.KMeans):
    others = [{"metric": "cosine"}, {"init": "random", "n_init": 2}, {"random_state": 1}]
    changes = [{"n_clusters": k} for k in (1, 2, 5, 9)] + others
    return [kind(4, max_iter=8, random_state=0).set_params(**change) for change in changes]


@pytest.mark.parametrize("kind", [du.KMeans, du.MiniBatchKMeans])
def test_candidates_end_as_they_do_alone(kind, tmp_path):
    for rows in X, weighted(in_blocks(X, 4, known=False), np.arange(6000) % 3):
        with settings.override(checkpoint_directory=tmp_path):
            kind.fit_together(models := candidates(kind), rows)
        for model in models:
            assert_same_bits(model, alone := clone(model).fit(rows))
            np.testing.assert_array_equal(model.labels_, alone.labels_)


def test_so_they_do_on_a_cluster_and_with_little_memory(on_cluster):
    rows = in_blocks(X, 4)
    for setting in on_cluster, lambda: settings.override(memory_limit=1_000_000):
        with setting():
            du.KMeans.fit_together(models := candidates(), rows)
        for model in models:
            assert_same_bits(model, clone(model).fit(rows))


def test_they_take_the_reads_and_passes_of_the_slowest(tmp_path, monkeypatch):
    passes, plain = [], Dataset.sum

    def counted(data, *args, **options):
        passes.extend([data] * (len(data.layout.parts) == 7))
        return plain(data, *args, **options)

    monkeypatch.setattr(Dataset, "sum", counted)
    models = [du.KMeans(k, random_state=0) for k in range(2, 8)]
    du.KMeans.fit_together(models, in_blocks(X, 7, log=tmp_path))
    assert reads(tmp_path) == list(range(7))
    assert len(passes) == 5 + max(model.n_iter_ for model in models)


def test_a_candidate_that_fails_stops_no_other():
    models = [du.KMeans(k, random_state=0) for k in (2, 7000, 3)]
    with pytest.raises(ValueError, match="more clusters than rows"):
        du.KMeans.fit_together(models, X)
    assert [hasattr(model, "n_features_in_") for model in models] == [True, False, True]


def count(block, seen):
    if len(seen) > 5:
        raise KeyboardInterrupt
    seen.append(block.n_rows)
    return block.n_rows


def test_an_interrupt_ends_every_fit():
    def forever(rows):
        seen = []
        while rows.sum(count, seen):
            pass

    with pytest.raises(KeyboardInterrupt):
        together(in_blocks(X, 1), [Fit(forever, 0)] * 3)
    assert not [thread for thread in threading.enumerate() if "dunsup-fit" in thread.name]


def positions(block, hint, scale):
    return [(hint, scale)], (hint or 0) + scale


def test_each_fit_gets_its_own_hints():
    def fit(scale):
        def run(rows):
            hints = Hints()
            found = [rows.sum(positions, scale, hints=hints)[0][0] for _ in range(3)]
            assert found == [None, scale, 2 * scale]

        return Fit(run, 0)

    together(in_blocks(X, 2).cache(), [fit(1), fit(1), fit(5)])
