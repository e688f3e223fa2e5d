"""What every job does around its work: check the outputs, set up the run, publish or clean up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import permutations
from pathlib import PurePath, PurePosixPath
from typing import Any, NamedTuple

from dunsup.engine import settings
from dunsup.engine.checkpoint import kept_to_the_end
from dunsup.engine.launching.config import Config, Local, read_config, resized
from dunsup.engine.launching.connecting import as_a_job
from dunsup.io.files import File
from dunsup.io.writing import require_reachable
from dunsup.storage.atomic import staged
from dunsup.storage.locations import Location, is_local, locate


class Run(NamedTuple):
    """Where and how a job runs."""

    workers: int | None = None
    memory_limit: str | None = None
    checkpoint: str | None = None
    overwrite: bool = False
    progress: bool = False
    cluster: str | Mapping[str, Any] | None = None
    """A configuration, its file or a scheduler's address. `workers` overrides its number."""

    def config(self) -> Config | None:
        """The cluster to run on, or None for this process's threads."""
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"--workers must be at least 1, not {self.workers}.")
        if self.cluster is None:
            return None if self.workers is None else Local(workers=self.workers)
        return resized(read_config(self.cluster), workers=self.workers)


@contextmanager
def outputs(
    targets: Sequence[str], inputs: Sequence[File | str], *, overwrite: bool
) -> Iterator[list[Location]]:
    """Give a draft for each target. All take their names together, if the body succeeds."""
    paths = {target: _real(target) for target in targets}
    for input in inputs:
        name, path = (
            (input.name, _real(_url(input))) if isinstance(input, File) else (input, _real(input))
        )
        for target, output in paths.items():
            if output.is_relative_to(path) or path.is_relative_to(output):
                raise ValueError(
                    f"Writing {target} would change the input {name}. Choose another name."
                )
    for inner, outer in permutations(paths, 2):
        if paths[outer] in paths[inner].parents:
            raise ValueError(f"The output {inner} lies within the output {outer}.")
    with kept_to_the_end(), staged(*targets, overwrite=overwrite) as drafts:
        yield drafts


@contextmanager
def running(run: Run, results: str | None = None) -> Iterator[None]:
    """Run the body on threads or workers. Enter it within `outputs`, so that workers stop first.

    `results` is where the rows will be written, which the workers may have to see.
    """
    changes: dict[str, Any] = {"progress": run.progress}
    if run.checkpoint is not None:
        changes["checkpoint_directory"] = str(folder := locate(run.checkpoint))
        if is_local(folder) and folder.exists() and not folder.is_dir():
            raise NotADirectoryError(
                f"--checkpoint needs a folder, and {run.checkpoint} is a file."
            )
    with as_a_job(run.config(), run.memory_limit), settings.override(**changes):
        if results is not None:
            require_reachable(results)
        yield


def _url(file: File) -> str:
    return file.path if file.is_local else file.system.unstrip_protocol(file.path)


def _real(typed: str) -> PurePath:
    """A path or URL in a form that shows what lies within what."""
    return PurePosixPath(typed) if "://" in typed else locate(typed).resolve()
