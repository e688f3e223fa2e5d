import errno

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import dunsup as du
from dunsup.storage import patience
from tests.rows import assert_same_bits, blobs


@pytest.fixture(autouse=True)
def store(monkeypatch):
    monkeypatch.setattr(patience, "_PAUSES", (0, 0))
    (memory := fsspec.filesystem("memory")).pipe("/bucket/other", b"")
    yield memory
    memory.rm("/bucket", recursive=True)


def fail(monkeypatch, method, errors):
    def failing(*args, **options):
        if errors:
            raise errors.pop()
        return works(*args, **options)

    works = getattr(MemoryFileSystem, method)
    monkeypatch.setattr(MemoryFileSystem, method, failing)


@pytest.mark.parametrize("name", ["model.zarr", "model"])
def test_a_model_of_any_name_is_stored_and_replaced(name):
    for k in 2, 3:
        du.save(model := du.PCA(k).fit(blobs()), f"memory://bucket/{name}", overwrite=True)
        assert_same_bits(du.load(f"memory://bucket/{name}"), model)


def test_a_passing_error_while_publishing_costs_only_time(monkeypatch, store):
    fail(monkeypatch, "cp_file", [OSError(errno.EIO, "")] * 2)
    du.write(np.eye(3), "memory://bucket/a.zarr")
    np.testing.assert_array_equal(du.read("memory://bucket/a.zarr").compute(), np.eye(3))
    assert not store.glob("/bucket/.*/**")


def test_a_lasting_error_while_publishing_keeps_the_draft(monkeypatch, store):
    fail(monkeypatch, "cp_file", [OSError(errno.EIO, "")] * 3)
    with pytest.raises(OSError):
        du.write(np.eye(3), "memory://bucket/a.zarr")
    with pytest.raises(ValueError, match="incomplete"):
        du.read("memory://bucket/a.zarr")
    (draft,) = store.glob("/bucket/.*/a.zarr")
    np.testing.assert_array_equal(du.read(f"memory://{draft}").compute(), np.eye(3))


def test_a_store_that_does_not_delete_is_refused_at_the_start(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(MemoryFileSystem, "rm", lambda *_, **__: None)
        with pytest.raises(PermissionError, match="right to delete"):
            du.write(np.eye(3), "memory://bucket/a.parquet/")
