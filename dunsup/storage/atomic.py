"""Outputs that are whole or absent."""

from __future__ import annotations

import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dunsup.storage import objects
from dunsup.storage.locations import Location, PathLike, is_local, locate, remove

__all__ = ["ZARR_MARKERS", "PathLike", "check_target", "names_folder", "staged"]

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")

# Whoever clears away a workplace takes this file first, so its owner can tell.
_IN_USE = ".in-use"
_PUBLISHING = ".publishing"


class _Output(NamedTuple):
    target: Location
    workplace: Location
    """A hidden folder beside the target."""
    draft: Location


def names_folder(target: PathLike) -> bool:
    """Whether an output of this name is a folder of many files."""
    return str(target).lower().endswith(("/", os.sep, ".zarr"))


def check_target(target: PathLike, *, overwrite: bool) -> None:
    """Raise if `target` may not be written. Call it before the work that makes the output."""
    path = locate(target)
    if not is_local(path):
        objects.require_bucket(path)
    elif not path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {target}: there is no folder {Path(target).expanduser().parent}."
        )
    if not (os.path.lexists(path) if is_local(path) else objects.holds_output(path)):
        return
    if not overwrite:
        raise FileExistsError(
            f"{target} exists. Choose another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )
    if path.is_dir() and not _is_output_folder(path):
        raise FileExistsError(
            f"{target} is a folder that holds other files than a result, so it is not replaced."
        )


@contextmanager
def staged(*targets: PathLike, overwrite: bool = False) -> Iterator[list[Location]]:
    """Give a draft to write, as a file or a folder, in the place of each target.

    They take the targets' names once the body has succeeded, and are removed if it fails. A
    killed process leaves only a hidden folder, which no reader takes for data, and which the
    next writer of that output removes. The draft of a single file is always local.
    """
    paths = list(map(locate, targets))
    if len({path.resolve() if is_local(path) else str(path) for path in paths}) < len(paths):
        raise ValueError(f"Two outputs have the same name: {', '.join(map(str, targets))}.")
    for target in targets:
        check_target(target, overwrite=overwrite)
    with ExitStack() as cleanup:
        outputs = [_begin(target, cleanup) for target in targets]
        yield [output.draft for output in outputs]
        for target in targets:
            check_target(target, overwrite=overwrite)
        _publish(outputs)
    for path in paths:
        _remove_abandoned(path)


def _begin(target: PathLike, cleanup: ExitStack) -> _Output:
    path = locate(target)
    workplace = path.with_name(f".{path.name}.{secrets.token_hex(6)}.partial")
    cleanup.callback(_leave, path, workplace)
    try:
        if is_local(path):
            workplace.mkdir(mode=0o700)
        else:
            objects.require_deleting(workplace / _IN_USE)
        (workplace / _IN_USE).write_bytes(b"")
    except OSError as error:
        raise type(error)(f"Cannot write {target}: {error.strerror or error}.") from None
    if is_local(path) or names_folder(target):
        return _Output(path, workplace, workplace / path.name)
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dunsup-"))
    return _Output(path, workplace, Path(folder) / path.name)


def _leave(target: Location, workplace: Location) -> None:
    with suppress(OSError):
        # Once the target has been cleared for it, the draft is all that there is.
        if (
            is_local(target)
            or not (workplace / _PUBLISHING).exists()
            or objects.holds_output(target)
        ):
            remove(workplace)


def _publish(outputs: Sequence[_Output]) -> None:
    uploads = [objects.Upload.of(o.draft, o.target) for o in outputs if not is_local(o.target)]
    for output in outputs:
        if not (output.workplace / _IN_USE).exists():
            raise FileExistsError(f"Another job has written {output.target} in the meantime.")
    for output in outputs:
        if not is_local(output.draft):
            (output.workplace / _PUBLISHING).write_bytes(b"")
    with ExitStack() as undo:
        objects.publish(uploads)
        for path, _, draft in (output for output in outputs if is_local(output.target)):
            if os.path.lexists(path):
                replaced = path.rename(draft.with_name(f"{draft.name}.replaced"))
                undo.callback(replaced.rename, path)
            undo.callback(draft.rename(path).rename, draft)
        undo.pop_all()


def _remove_abandoned(path: Location) -> None:
    """Remove the drafts of this output that killed jobs have left."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for entry in [entry for entry in path.parent.iterdir() if pattern.fullmatch(entry.name)]:
            (entry / _IN_USE).unlink(missing_ok=True)
            remove(entry)


def _is_output_folder(folder: Location) -> bool:
    if any((folder / marker).exists() for marker in ZARR_MARKERS):
        return True
    return all(entry.name.startswith("part-") for entry in folder.iterdir())
