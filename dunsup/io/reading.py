"""`read`: files as a data set."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, cutting
from dunsup.engine.block import join_blocks
from dunsup.engine.sources import Origin
from dunsup.io import places
from dunsup.io.columns import ReadOptions, Selection, listed, select
from dunsup.io.files import File, Paths, find_files
from dunsup.io.format import Format, Input, Piece
from dunsup.io.formats import format_of

Names: TypeAlias = str | int | Iterable[str | int]

_log = logging.getLogger(__name__)


def read(
    paths: Paths,
    *,
    ids: Names | None = None,
    columns: Names | None = None,
    exclude: Names = (),
    weights: str | int | None = None,
    na_values: Names | float = (),
    header: bool | None = None,
) -> Dataset:
    """Open Zarr, Parquet, CSV or npy files as one lazy data set.

    Only the files' descriptions are read now, and the first lines of a CSV. The logger `dunsup`
    says at level INFO which columns are used. Columns with no names go by position, from 0.

    Parameters
    ----------
    paths : path, glob, folder or URL, or a list of them
        The files are taken in natural order, and their columns are matched by name.
    ids : name or names, optional
        The columns that travel with the rows to the results. By default these are all that are
        not features or, if there are none and there are several files, each row's file and number.
    columns : name or names, optional
        The features. By default they are the columns of numbers, but for a stored index.
    exclude : name or names
        Columns that are not features.
    weights : name, optional
        The column of sample weights.
    na_values : value or values
        What marks a gap among numbers, besides an empty cell, NA, NaN, null and their kin.
    header : bool, optional
        Whether a CSV's first line names the columns. It is needed only where that is ambiguous.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "towns.csv"
    >>> _ = path.write_text("town,height,rain\\nAlta,3,400\\nBern,540,1000\\n")
    >>> towns = read(path)
    >>> towns.feature_names, towns.compute().tolist()
    (['height', 'rain'], [[3.0, 400.0], [540.0, 1000.0]])
    """
    options = ReadOptions(
        None if ids is None else _names(ids),
        None if columns is None else _names(columns),
        _names(exclude),
        None if weights is None else str(weights),
        _names(na_values),
        header,
    )
    return dataset_of(open_inputs(data_files(paths), options), options)


def data_files(paths: Paths) -> list[File]:
    """The files that `read` would open."""
    if files := find_files(paths, lambda file: format_of(file) is not None):
        return files
    raise FileNotFoundError("The input holds no data files.")


def open_inputs(files: Sequence[File], options: ReadOptions) -> Sequence[Input]:
    """Read the description of each file."""
    inputs = _common_format(files).open(files, options)
    first = inputs[0]
    for other in inputs:
        if other.named != first.named:
            named, bare = (first, other) if first.named else (other, first)
            raise ValueError(
                f"{named.file.name} names its columns and {bare.file.name} does not, so they "
                "cannot be matched."
            )
        if not first.named and (len(other.columns), other.flat) != (len(first.columns), first.flat):
            raise ValueError(
                f"{first.file.name} has {_width(first)} and {other.file.name} has {_width(other)}."
            )
    return inputs


def dataset_of(
    inputs: Sequence[Input],
    options: ReadOptions,
    *,
    with_ids: bool = True,
    with_places: bool = True,
) -> Dataset:
    """The inputs' rows.

    Without `with_ids`, no ids are decoded. Without `with_places`, the rows of several files do not
    get their file and number for want of other ids.
    """
    selection = select({input.file.name: input.columns for input in inputs}, options)
    _tell(selection, inputs[0].named)
    size = cutting.block_bytes(sum(input.nbytes(selection) for input in inputs))
    if not with_ids:
        selection = selection._replace(ids=pa.schema([]))
    pieces = [list(input.pieces(selection, size)) for input in inputs]
    ids = selection.ids if selection.ids.names else None
    if with_ids and with_places and options.ids is None and ids is None and len(inputs) > 1:
        ids, pieces = places.with_places(inputs, pieces)

    blocks = _gathered([piece for of_input in pieces for piece in of_input], size)
    lengths = [sum(piece.n_rows for piece in block) for block in blocks]
    is_mixed = len(set(selection.dtypes)) > 1 and not selection.gap_numbers
    schema = Schema(
        () if all(input.flat for input in inputs) else (len(selection.features),),
        selection.dtype,
        selection.features if inputs[0].named else None,
        ids=ids,
        weighted=selection.weights is not None,
        column_dtypes=selection.dtypes if is_mixed else None,
    )
    data = Dataset.from_loaders(
        [partial(_load, [piece.load for piece in block]) for block in blocks],
        schema,
        lengths=lengths if inputs[0].counted else None,
        block_rows=max(lengths, default=0),
        block_bytes=max((sum(piece.nbytes for piece in block) for block in blocks), default=0),
    )
    scratch = max((piece.scratch for block in blocks for piece in block), default=0)
    plan = data.layout
    return Dataset(Origin(plan._replace(task_bytes=plan.task_bytes + scratch)), schema)


def _names(value: object) -> tuple[str, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if is_several else (str(value),)  # type: ignore[call-overload]


def _common_format(files: Sequence[File]) -> Format:
    examples: dict[Format, File] = {}
    for file in files:
        if (format := format_of(file)) is None:
            raise ValueError(
                f"{file.name} is not of a format that dunsup reads. Save it as, or name it, "
                ".csv, .csv.gz, .parquet, .zarr or .npy."
            )
        examples.setdefault(format, file)
    if len(examples) > 1:
        found = " and ".join(f"{file.name} is {format.name}" for format, file in examples.items())
        raise ValueError(f"The files of one data set must have one format, but {found}.")
    return next(iter(examples))


def _width(input: Input) -> str:
    return "one dimension" if input.flat else f"{len(input.columns):,} columns"


def _tell(selection: Selection, named: bool) -> None:
    count = len(selection.features)
    used = f"Using {count:,} column{'s' * (count != 1)}"
    if named or selection.left_out:
        used += f": {listed(selection.features)}"
    weights = "" if selection.weights is None else f" Weights: {selection.weights}."
    _log.info("%s%s.%s", used, "" if named else " (the input names none)", weights)
    if selection.left_out:
        reasons = (f"{name} ({reason})" for name, reason in selection.left_out.items())
        _log.info("Left out: %s.", listed(reasons))


def _gathered(pieces: Sequence[Piece], size: int) -> list[list[Piece]]:
    blocks: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        if not blocks or piece.nbytes > room:
            blocks.append([])
            room = size
        blocks[-1].append(piece)
        room -= piece.nbytes
    return blocks


def _load(loaders: Sequence[Callable[[], Block]]) -> Block:
    return join_blocks([load() for load in loaders])
