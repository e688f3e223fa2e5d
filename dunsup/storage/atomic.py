"""Outputs that are whole or absent."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def check_target(target: PathLike, *, overwrite: bool) -> None:
    """Raise if `target` may not be written. Call it before the work that makes the output."""
    if "://" in os.fspath(target):
        raise ValueError(f"{target}: outputs go to local paths only.")
    path = Path(target).expanduser()
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {path.parent}.")
    if not os.path.lexists(path):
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
def staged(*targets: PathLike, overwrite: bool = False) -> Iterator[list[Path]]:
    """Give a path to write, as a file or a folder, in the place of each target.

    They take the targets' names once the body has succeeded, and are removed if it fails. A
    killed process leaves only a hidden folder, which no reader takes for data.
    """
    paths = [Path(target).expanduser().absolute() for target in targets]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"Two outputs have the same name: {', '.join(map(str, targets))}.")
    for target in targets:
        check_target(target, overwrite=overwrite)
    with ExitStack() as cleanup:
        drafts = [_draft_of(path, cleanup) for path in paths]
        yield drafts
        for target in targets:
            check_target(target, overwrite=overwrite)
        with ExitStack() as undo:
            for draft, path in zip(drafts, paths, strict=True):
                if os.path.lexists(path):
                    replaced = path.rename(draft.with_name(f"{draft.name}.replaced"))
                    undo.callback(replaced.rename, path)
                undo.callback(draft.rename(path).rename, draft)
            undo.pop_all()


def _draft_of(path: Path, cleanup: ExitStack) -> Path:
    try:
        folder = tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror}.") from None
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder) / path.name


def _is_output_folder(folder: Path) -> bool:
    if any((folder / marker).exists() for marker in ZARR_MARKERS):
        return True
    return all(entry.name.startswith("part-") for entry in folder.iterdir())
