"""The array that `--array` names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dunsup.io.files import File
from dunsup.wording import listed, nearest


def chosen(file: File, shapes: Mapping[str, Sequence[int]], name: str | None) -> str:
    """The one of these paths that is or ends in the name, or with no name the only one."""
    if not shapes:
        raise ValueError(f"{file.name} holds no array of numbers.")
    wanted = (name or "").strip("/")
    found = [path for path in shapes if not name or path.endswith(f"/{wanted}")]
    if name and wanted in shapes:
        return wanted
    if len(found) == 1:
        return found[0]
    offer = listed(
        f"{path} ({' x '.join(f'{size:,}' for size in shapes[path])})" for path in found or shapes
    )
    if found:
        raise ValueError(f"{file.name} holds {len(found):,} arrays: {offer}. Name one in --array.")
    near = nearest(wanted, shapes, 0.75)
    hint = f'The nearest name is "{near}".' if near else f"Name one of these in --array: {offer}."
    raise ValueError(f'{file.name} has no array "{name}". {hint}')


def only_one(file: File, name: str) -> ValueError:
    """The error for naming an array of a file that is itself one. A model's name may be unset."""
    return ValueError(f'{file.name} is one array, and has none named "{name}". Pass --array "".')
