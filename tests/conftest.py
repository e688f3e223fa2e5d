import logging
from pathlib import Path

import distributed
import pytest
from hypothesis import settings

from dunsup.engine.local import local_cluster
from dunsup.numerics import notice

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# Whether a test has kernels to compile depends on the tests before it.
logging.getLogger(notice.LOGGER).disabled = True


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(cluster):
    """`with on_cluster() as client:` runs its body on two worker processes."""
    return lambda: distributed.Client(cluster)
