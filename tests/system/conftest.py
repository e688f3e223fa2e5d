"""Real servers, each in network namespaces that the test makes and from which nothing leads out."""

import subprocess
import uuid
from contextlib import ExitStack

import pytest

import dunsup as du
from tests.system.hosts import Host


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.system)


@pytest.fixture(scope="module")
def new_host(tmp_path_factory):
    """Makes a host with nothing but loopback. It and all that it runs end with the module."""
    with ExitStack() as ending:

        def make():
            name = f"dunsup-{uuid.uuid4().hex[:8]}"
            subprocess.run(["ip", "netns", "add", name], check=True)
            ending.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
            host = Host(name, tmp_path_factory.mktemp("host"), ending)
            host.run("ip link set lo up")
            return host

        yield make


@pytest.fixture(scope="session")
def blobs_store(tmp_path_factory):
    """Overlapping blobs, on which k-means and EM take many iterations."""
    path = tmp_path_factory.mktemp("input") / "blobs.zarr"
    du.write(du.make_blobs(200_000, 8, centers=30, cluster_std=8, random_state=0)[0], path)
    return path
