import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import dunsup as du
from tests.rows import assert_same_bits
from tests.system.hosts import DUNSUP, PYTHON, wait_until

SHIPPED = Path(__file__).parents[2] / "cluster_configs" / "ssh.yaml"
FIT = "fit kmeans --n-clusters 40 --tol 0 --max-iter 9"


@pytest.fixture(scope="module")
def hosts(new_host):
    """A client, and node1 and node2 on its bridge. Each of the three has a scratch of its own."""
    client, *nodes = new_host(), new_host(), new_host()
    folder = client.folder
    (folder / "scratch").mkdir()
    for key in "user", "host":
        client.run(f"ssh-keygen -q -t ed25519 -N '' -f {key}")
    client.run("ip link add hub type bridge")
    client.run("ip address add 10.77.0.10/24 dev hub")
    client.run("ip link set hub up")
    path = f"SetEnv PYTHONPATH={os.environ.get('PYTHONPATH', '')}"
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        f"PidFile none\nUseDNS no\nPasswordAuthentication no\n{path}\n"
    )
    for number, node in enumerate(nodes, 1):
        client.run(f"ip link add to{number} type veth peer name eth0 netns {node.name}")
        client.run(f"ip link set to{number} master hub up")
        node.run(f"ip address add 10.77.0.{number}/24 dev eth0")
        node.run("ip link set eth0 up")
        mounts = (
            f"mount -t tmpfs own {folder}/scratch && mount -t tmpfs own /run && mkdir /run/sshd"
        )
        node.serve(f"{shutil.which('sshd')} -D -e -f {folder}/sshd_config", before=mounts)
        wait_until(node.listening)
    (folder / "known_hosts").write_text(f"* {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        "".join(f"Host node{n}\n HostName 10.77.0.{n}\n" for n in (1, 2))
        + f"Host *\n IdentityFile {folder}/user\n UserKnownHostsFile {folder}/known_hosts\n"
    )
    return client, nodes


def config(client, more=""):
    own = f"ssh-options: [-F {client.folder}/ssh_config]\nscratch: {client.folder}/scratch\n"
    (client.folder / "ssh.yaml").write_text(f"{SHIPPED.read_text()}{own}threads: 1\n{more}\n")
    return "ssh.yaml"


def workers_on(node):
    pids = subprocess.run(["ip", "netns", "pids", node.name], capture_output=True, text=True)
    return [pid for pid in pids.stdout.split() if "python" in _name_of(pid)]


def _name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text()
    except OSError:
        return ""


def test_two_hosts_give_the_fit_of_threads_and_are_released(hosts, blobs_store):
    client, nodes = hosts
    for name, where in [("threads", ""), ("ssh", f"--cluster {config(client)}")]:
        client.run(f"{DUNSUP} {FIT} {blobs_store} -o {name}.zarr --write {name}-rows.zarr {where}")
    assert_same_bits(*(du.load(client.folder / f"{name}.zarr") for name in ("ssh", "threads")))
    labels = [du.read(client.folder / f"{n}-rows.zarr").compute() for n in ("ssh", "threads")]
    assert (labels[0] == labels[1]).all()
    wait_until(lambda: not any(map(workers_on, nodes)), 10)


HOLD = """
import json, sys, dunsup
with dunsup.connect(sys.argv[1]) as client:
    workers = client.scheduler_info()["workers"]
    nannies = [worker["nanny"] for worker in workers.values()]
    print(json.dumps([client.scheduler.address, *workers, *nannies]), flush=True)
    sys.stdin.read()
"""
CALL = """
import asyncio, ssl, sys, distributed
async def answers(address, **options):
    try:
        async with distributed.rpc(address, timeout=1, connection_args=options) as server:
            return bool(await server.identity())
    except Exception:
        return False
anonymous = ssl.create_default_context()
anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
for address in sys.argv[1:]:
    print(asyncio.run(answers(address, ssl_context=anonymous)), end=" ")
    print(asyncio.run(answers(address.replace("tls", "tcp"))), end=" ")
"""


def test_a_client_with_no_certificate_is_refused_and_a_killed_one_frees_the_hosts(hosts):
    client, nodes = hosts
    (client.folder / "hold.py").write_text(HOLD)
    (client.folder / "call.py").write_text(CALL)
    holder = client.start(f"{PYTHON} hold.py {config(client)}", stdin=subprocess.PIPE)
    addresses = json.loads(holder.stdout.readline() or holder.stderr.read())
    assert [address[:6] for address in addresses] == ["tls://"] * 5
    sockets = {socket for host in (client, *nodes) for socket in host.listening()}
    exposed = {s for s in sockets if not s.startswith("127.0.0.1:") and not s.endswith(":22")}
    assert exposed == {address[6:] for address in addresses}
    answers = client.run(f"{PYTHON} call.py {' '.join(addresses)} 2>/dev/null")
    assert answers.split() == ["False"] * 10
    assert all(map(workers_on, nodes))
    holder.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(workers_on, nodes)), 30)


def test_a_path_that_only_the_client_sees_is_named_before_the_fit(hosts, blobs_store):
    client, _ = hosts
    shutil.copytree(blobs_store, client.folder / "scratch" / "own.zarr")
    for arguments, path in [
        ("scratch/own.zarr", "scratch/own.zarr"),
        (f"{blobs_store} --write scratch/rows.zarr", "the folder of scratch/rows.zarr"),
    ]:
        said = client.run(f"{DUNSUP} {FIT} {arguments} --cluster {config(client)}", status=1)
        assert "dunsup-0 at tls://10.77.0.1:" in said
        assert f"cannot see {path}." in said
    assert [path.name for path in (client.folder / "scratch").iterdir()] == ["own.zarr"]


def test_a_host_without_dunsup_is_named(hosts, blobs_store):
    client, _ = hosts
    bare = config(client, f"python: {PYTHON} -I -S")
    said = client.run(f"{DUNSUP} {FIT} {blobs_store} --cluster {bare}", status=1)
    assert "The worker on node" in said
    assert "No module named 'dunsup'" in said
