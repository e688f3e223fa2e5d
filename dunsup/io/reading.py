"""`read`: files as a data set."""

from __future__ import annotations

import logging
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from dunsup.engine import Block, Dataset, Schema, cutting
from dunsup.engine.block import join_blocks
from dunsup.engine.cells import without_empty_cells
from dunsup.engine.job import Probe
from dunsup.engine.sources import Origin
from dunsup.io import foreign, places
from dunsup.io.arrays.dense import grid_of
from dunsup.io.columns import TEXT, ReadOptions, Selection, holds_levels, is_id, select
from dunsup.io.files import File, Paths, find_files
from dunsup.io.format import Format, Input, Piece
from dunsup.io.formats import CSV, PLAIN, format_by_content, format_of
from dunsup.io.gaps import complete_rows
from dunsup.io.sparse import words
from dunsup.io.sparse.rows import SparseInput
from dunsup.io.spelling import respelt
from dunsup.storage.atomic import PathLike
from dunsup.wording import listed

Names: TypeAlias = str | int | Iterable[str | int]

# The options that only some formats take.
_SPECIAL: dict[str, tuple[str, Callable[[Format], bool]]] = {
    "document": ("plain text with --text", lambda format: format is PLAIN),
    "encoding": ("CSV and plain text", lambda format: format in (CSV, PLAIN)),
    "array": ("Zarr groups and HDF5 files", lambda format: format.has_arrays),
    "where": ("Parquet, which dunsup convert writes", lambda format: format.name == "Parquet"),
    **dict.fromkeys(
        ["separator", "decimal", "skip_rows", "footer"], ("CSV", lambda format: format is CSV)
    ),
}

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
    missing: Literal["error", "drop"] = "error",
    categorical: Names = (),
    where: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ",", ".,"] | None = None,
    skip_rows: int | None = None,
    footer: bool | None = None,
    array: str | None = None,
    text: str | int | bool | None = None,
    document: Literal["line", "file"] | None = None,
    encoding: str | None = None,
    vocabulary: PathLike | Iterable[str] | None = None,
) -> Dataset:
    """Open files of numbers, of text or of sparse counts as one lazy data set.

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
    missing : {"error", "drop"}
        By default a gap is read as NaN, which `SimpleImputer` fills and other estimators refuse.
        "drop" leaves its row out, and `write` gives that row an empty result.
    categorical : name or names
        Columns of levels for `OneHotEncoder`. They are features only after that step.
    where : str, optional
        The rows of Parquet to read, as in "year >= 2020 and land in ('NO', 'SE')".
    separator, decimal : str, optional
        What parts a CSV's cells, and its decimal mark. Each is needed only where it is ambiguous.
    skip_rows : int, optional
        The lines above a CSV's table. By default, titles above a header are found and skipped.
    footer : bool, optional
        Whether last rows of a CSV that look like totals or notes are skipped. By default they are
        an error.
    array : str, optional
        The array to read, where a Zarr group or an HDF5 file holds several.
    text : name or True, optional
        The column of documents in JSON Lines, CSV or Parquet. The rows are then text, for
        `CountVectorizer`. True stands for plain text, or for the column named "text".
    document : {"line", "file"}, optional
        What a document of plain text is. By default, each line of a file or each file of a folder.
    encoding : str, optional
        That of plain text that is not UTF-8, or of a CSV that is neither Unicode nor cp1252.
    vocabulary : path or words, optional
        The names of a sparse matrix's columns. A file has one on each line.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "towns.csv"
    >>> _ = path.write_text("town,height,rain\\nAlta,3,400\\nBern,540,1000\\n")
    >>> towns = read(path)
    >>> towns.feature_names, towns.compute().tolist()
    (['height', 'rain'], [[3.0, 400.0], [540.0, 1000.0]])
    """
    if missing not in ("error", "drop"):
        raise ValueError(
            f'missing must be "error" or "drop", not {missing!r}. SimpleImputer fills gaps.'
        )
    if vocabulary is not None:
        is_path = isinstance(vocabulary, str | os.PathLike)
        vocabulary = os.fspath(vocabulary) if is_path else _names(vocabulary)  # type: ignore[arg-type]
    options = ReadOptions(
        None if ids is None else _names(ids),
        None if columns is None else _names(columns),
        _names(exclude),
        None if weights is None else str(weights),
        _names(na_values),
        header,
        None if text is None or text is False else TEXT if text is True else str(text),
        document,
        encoding,
        vocabulary,
        array=array,
        separator=separator,
        decimal=decimal,
        skip_rows=skip_rows,
        footer=footer,
        where=where,
        missing=missing,
        categorical=_names(categorical),
    )
    return dataset_of(open_inputs(data_files(paths, options), options), options)


def data_files(paths: Paths, options: ReadOptions) -> list[File]:
    """The files that `read` would open."""
    if not (files := find_files(paths, lambda file: format_of(file, options) is not None)):
        raise FileNotFoundError("The input holds no data files.")
    # A folder of documents may hold a table of their authors, and a folder of tables a README.
    kinds: tuple[list[File], list[File]] = [], []
    for file in files if all(file.folder for file in files) else ():
        kinds[format_of(file, options) is PLAIN].append(file)
    kept, skipped = sorted(kinds, key=len, reverse=True)
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped):,} of the files, such as {skipped[0].name}: they are of "
            f"another kind than the other {len(kept):,}.",
            stacklevel=3,
        )
    return kept or files


def for_format_of(
    files: Sequence[File], stored: ReadOptions, changes: Mapping[str, Any]
) -> ReadOptions:
    """The options with which other files were read, less those that do not apply to these."""
    format = _common_format(files, replace(stored, **changes))
    unset: dict[str, Any] = dict.fromkeys(_not_taken(format, stored))
    return replace(stored, **unset)


def open_inputs(files: Sequence[File], options: ReadOptions) -> Sequence[Input]:
    """Read the description of each file."""
    format = _common_format(files, options)
    if options.document not in (None, "line", "file"):
        raise ValueError(f'document must be "line" or "file", not {options.document!r}.')
    for name in _not_taken(format, options):
        raise ValueError(
            f"--{name.replace('_', '-')} is for {_SPECIAL[name][0]}, and {files[0].name} is read "
            f"as {format.name}."
        )
    if isinstance(options.vocabulary, str):
        options = replace(options, vocabulary=words.read_vocabulary(options.vocabulary))
    inputs = format.open(files, options)
    first = inputs[0]
    if sparse := [input for input in inputs if isinstance(input, SparseInput)]:
        if len(sparse) < len(inputs):
            raise ValueError(f"{sparse[0].file.name} is sparse, and other inputs are dense.")
        _require_suits_sparse(sparse[0], options)
        words.name_columns(sparse, options.vocabulary)
    elif options.vocabulary is not None:
        raise ValueError(
            f"A vocabulary names the columns of a sparse matrix, and {first.file.name} is read as "
            f"{format.name}. For documents, give it to CountVectorizer."
        )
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
    wanted_words: Sequence[str] | None = None,
) -> Dataset:
    """The inputs' rows.

    Without `with_ids`, no ids are decoded. Without `with_places`, the rows of several files do not
    get their file and number for want of other ids. `wanted_words` are the columns that a sparse
    matrix is to have, whether its files have them or not.
    """
    if sparse := [input for input in inputs if isinstance(input, SparseInput)]:
        inputs = words.matched(sparse, options, needs_all=not wanted_words)
    else:
        inputs = respelt(inputs, options.names)
    first, columns = inputs[0], {input.file.name: input.columns for input in inputs}
    of_columns = ReadOptions(options.ids) if sparse else options
    selection = select(columns, of_columns, has_features=not sparse and options.text is None)
    if selection.features or selection.levels:
        _tell(selection, first)
    size = cutting.block_bytes(sum(input.nbytes(selection) for input in inputs))
    if not with_ids:
        selection = selection._replace(ids=pa.schema(filter(holds_levels, selection.ids)))
    pieces = [list(input.pieces(selection, size)) for input in inputs]
    ids = selection.ids if selection.ids.names else None
    filtered, has_ids = options.where is not None, any(map(is_id, selection.ids))
    if (
        with_ids
        and with_places
        and options.ids is None
        and not has_ids
        and (inputs[1:] or filtered)
    ):
        ids, pieces = places.with_places(inputs, pieces, selection.ids, filtered=filtered)

    blocks = _gathered([piece for of_input in pieces for piece in of_input], size)
    lengths = [sum(piece.n_rows for piece in block) for block in blocks]
    schema = _schema(inputs, selection)._replace(ids=ids, weighted=selection.weights is not None)
    raw_counts = any(getattr(input, "raw_counts", False) for input in inputs)
    schema = schema._replace(grid=grid_of(inputs, selection), raw_counts=raw_counts)
    ends = [input.file for input in inputs[:: max(1, len(inputs) - 1)]]
    data = Dataset.from_loaders(
        [partial(_load, [piece.load for piece in block]) for block in blocks],
        schema,
        lengths=lengths if inputs[0].counted else None,
        block_rows=max(lengths, default=0),
        block_bytes=max((sum(piece.nbytes for piece in block) for block in blocks), default=0),
        probes=[Probe(file.path, file.name, file.is_unchanged) for file in ends],
    )
    scratch = max((piece.scratch for block in blocks for piece in block), default=0)
    plan = data.layout
    data = Dataset(Origin(plan._replace(task_bytes=plan.task_bytes + scratch)), schema)
    if schema.sparse:
        data = words.chosen_columns(data, options)
        data = words.with_words(data, wanted_words) if wanted_words else data
        _tell_sparse(data.schema)
    return complete_rows(without_empty_cells(data)) if options.missing == "drop" else data


def _not_taken(format: Format, options: ReadOptions) -> list[str]:
    given = (name for name in _SPECIAL if getattr(options, name) is not None)
    return [name for name in given if not _SPECIAL[name][1](format)]


def _schema(inputs: Sequence[Input], selection: Selection) -> Schema:
    if isinstance(first := inputs[0], SparseInput):
        return Schema((first.n_columns,), first.dtype, first.words, sparse=True)
    if selection.text is not None:
        return Schema.of_text()
    is_mixed = len(set(selection.dtypes)) > 1 and not selection.gap_numbers
    return Schema(
        () if all(input.flat for input in inputs) else (len(selection.features),),
        selection.dtype,
        selection.features if first.named else None,
        column_dtypes=selection.dtypes if is_mixed else None,
    )


def _require_suits_sparse(input: SparseInput, options: ReadOptions) -> None:
    given: dict[str, Any] = {
        "--text": options.text,
        "--weights": options.weights,
        "--na-values": options.na_values,
        "--categorical": options.categorical,
        "--ids": options.ids and not input.columns,
    }
    for flag in filter(given.get, given):
        raise ValueError(f"{input.file.name} is a sparse matrix, to which {flag} does not apply.")


def _names(value: object) -> tuple[str, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if is_several else (str(value),)  # type: ignore[call-overload]


def _common_format(files: Sequence[File], options: ReadOptions) -> Format:
    examples: dict[Format, File] = {}
    found = format_by_content(files[0], options)
    for file in files:
        format = format_of(file, options)
        if found and format == format_of(files[0], options):
            format = found
        if format is None:
            foreign.refuse_by_name(file)
            raise ValueError(
                f"{file.name} is not of a format that dunsup reads. Save it as, or name it, "
                ".csv, .csv.gz, .parquet, .zarr, .npy, .h5, .h5ad, .nc, .jsonl, .npz, .mtx or "
                ".ldac. For plain text, pass --text."
            )
        examples.setdefault(format, file)
    if len(examples) > 1:
        each = " and ".join(f"{file.name} is {format.name}" for format, file in examples.items())
        raise ValueError(f"The files of one data set must have one format, but {each}.")
    return next(iter(examples))


def _width(input: Input) -> str:
    return "one dimension" if input.flat else f"{len(input.columns):,} columns"


def _tell(selection: Selection, input: Input) -> None:
    count = len(selection.features)
    used = f"Using {count:,} column{'s' * (count != 1)}"
    if count and (input.named or set(selection.left_out.values()) - {"id"}):
        lists = Counter(input.columns[name].within or name for name in selection.features)
        used += f": {listed(name + f' ({n:,} numbers)' * (n > 1) for name, n in lists.items())}"
    others = f" Categorical: {listed(selection.levels)}." if selection.levels else ""
    others += "" if selection.weights is None else f" Weights: {selection.weights}."
    _log.info("%s%s.%s", used, "" if input.named else " (the input names none)", others)
    if selection.left_out:
        reasons = (f"{name} ({reason})" for name, reason in selection.left_out.items())
        _log.info("Left out: %s.", listed(reasons))


def _tell_sparse(schema: Schema) -> None:
    count = schema.n_columns
    names = f": {listed(schema.names)}" if schema.names else " (the input names none)"
    _log.info("Using %s%s.", f"{count:,} sparse column{'s' * (count != 1)}", names)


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
