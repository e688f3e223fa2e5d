"""Checking that the workers see a folder that they are going to write."""

import secrets

from dunsup.engine.cluster import Cluster
from dunsup.engine.job import Probe
from dunsup.engine.schedulers import current_scheduler
from dunsup.storage.locations import Location

_ADVICE = "Workers write there themselves, so it must be on a shared file system or at a URL."


def require_shared(folder: Location, name: str) -> None:
    """Raise unless every worker sees this very folder, and not one of its own of the same name."""
    if not isinstance(cluster := current_scheduler(), Cluster):
        return
    token = folder / f".dunsup-{secrets.token_hex(6)}"
    token.write_bytes(b"")
    try:
        cluster.roster.require_visible([Probe(str(folder), name, token.exists)], _ADVICE)
    finally:
        token.unlink(missing_ok=True)
