import pyarrow as pa
import pytest

from dunsup.engine import settings


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks():
    with settings.override(block_size=4000):
        yield


@pytest.fixture
def ids_of():
    """The ids of a data set, as a dictionary of lists."""
    return lambda data: pa.concat_tables(data.sum(lambda block: [block.ids])).to_pydict()
