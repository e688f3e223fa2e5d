"""What every job does around its work: check the outputs, set up the run, publish or clean up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from dunsup.engine import settings
from dunsup.engine.local import on_this_machine
from dunsup.io.files import File
from dunsup.storage.atomic import staged


class Run(NamedTuple):
    """Where and how a job runs."""

    workers: int | None = None
    memory_limit: str | None = None
    checkpoint: str | None = None
    overwrite: bool = False
    progress: bool = False


@contextmanager
def outputs(
    targets: Sequence[str], inputs: Sequence[File | str], *, overwrite: bool
) -> Iterator[list[Path]]:
    """Give a draft for each target. All take their names together, if the body succeeds."""
    paths = {target: _real(target) for target in targets}
    for input in inputs:
        if isinstance(input, File) and not input.is_local:
            continue
        name, path = (
            (input.name, _real(input.path)) if isinstance(input, File) else (input, _real(input))
        )
        for target, output in paths.items():
            if output.is_relative_to(path) or path.is_relative_to(output):
                raise ValueError(
                    f"Writing {target} would change the input {name}. Choose another name."
                )
    for inner, outer in permutations(paths, 2):
        if paths[outer] in paths[inner].parents:
            raise ValueError(f"The output {inner} lies within the output {outer}.")
    with staged(*targets, overwrite=overwrite) as drafts:
        yield drafts


@contextmanager
def running(run: Run) -> Iterator[None]:
    """Run the body on threads or workers. Enter it within `outputs`, so that workers stop first."""
    changes: dict[str, Any] = {"progress": run.progress}
    if run.checkpoint is not None:
        changes["checkpoint_directory"] = str(folder := _real(run.checkpoint))
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(
                f"--checkpoint needs a folder, and {run.checkpoint} is a file."
            )
    with (
        settings.override(**changes),
        on_this_machine(workers=run.workers, memory_limit=run.memory_limit),
    ):
        yield


def _real(path: str) -> Path:
    return Path(path).expanduser().resolve()
