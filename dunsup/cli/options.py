"""The options that several commands share."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from cyclopts import Group, Parameter

from dunsup.workflow.lists import items

if TYPE_CHECKING:
    from dunsup.io.columns import ReadOptions
    from dunsup.workflow.labelling.guidance import Guidance
    from dunsup.workflow.steps import Preparation

METHOD, INPUT, OUTPUT, RUN, TEXT = (
    Group(name, sort_key=rank)
    for rank, name in enumerate(["Method", "Input", "Output", "Run", "With --text"], 1)
)

_ALONE = "*"
_IF_ALONE = {"--text": "text", "--log": _ALONE, "--normalize-total": _ALONE}

List: TypeAlias = Annotated[
    list[str] | None, Parameter(negative=(), json_list=False, metavar="LIST")
]
Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
Files: TypeAlias = Annotated[
    str,
    Parameter(
        name="FILES",
        required=True,
        help="Files, globs, folders or URLs of tables, arrays, text or sparse counts.",
    ),
]
Target: TypeAlias = Annotated[
    str,
    Parameter(
        name=["--output", "-o"],
        metavar="FILE",
        group=OUTPUT,
        help="A .csv, .csv.gz, .parquet, .parquet/ (a folder of parts), .zarr, .npy or .npz.",
    ),
]
Extras: TypeAlias = Annotated[
    List,
    Parameter(
        name="--with",
        group=OUTPUT,
        help="More results for each row, such as distance or reconstruction_error.",
    ),
]


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How files are read."""

    ids: List = None
    """The columns that travel to the results, as a,b or @file (default: all but the features)."""
    columns: List = None
    """The features (default: the columns of numbers)."""
    exclude: List = None
    """Columns that are not features."""
    na_values: Annotated[List, Parameter(allow_leading_hyphen=True)] = None
    """What else marks a gap among numbers."""
    header: bool | None = None
    """Whether a CSV's first line names the columns, where that is ambiguous."""
    separator: Annotated[str | None, Parameter(metavar="MARK")] = None
    """What parts a CSV's cells, where that is ambiguous: a mark, tab or space."""
    decimal: Annotated[str | None, Parameter(metavar="MARK")] = None
    """A CSV's decimal mark, where that is ambiguous: a point, a comma, or ., for both."""
    skip_rows: Annotated[int | None, Parameter(metavar="N")] = None
    """The lines above a CSV's table (default: the titles that are found above its header)."""
    footer: bool | None = None
    """Whether a CSV's last rows are skipped if they look like totals or notes."""
    encoding: Annotated[str | None, Parameter(metavar="NAME")] = None
    """That of plain text that is not UTF-8, or of a CSV that is neither Unicode nor cp1252."""
    where: Annotated[str | None, Parameter(metavar="CONDITION")] = None
    """The rows of Parquet to read, as in "year >= 2020 and land in ('NO', 'SE')"."""
    array: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The array to read, where a Zarr group or an HDF5 file holds several."""
    vocabulary: Annotated[str | None, Parameter(metavar="FILE")] = None
    """The words of a sparse matrix's columns or, with --text, those to count; one on each line."""

    def given(self) -> dict[str, Any]:
        """Those fields of `ReadOptions` that were typed."""
        typed = {name: value for name, value in vars(self).items() if value is not None}
        return {name: items(v) if isinstance(v, list) else v for name, v in typed.items()}

    def options(self) -> "ReadOptions":
        """The options as jobs take them."""
        from dunsup.io.columns import ReadOptions

        return ReadOptions(**self.given())


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class ReadingWithText(Reading):
    """How files are read by the commands that take documents too."""

    text: Annotated[str | None, Parameter(metavar="[COLUMN]")] = None
    """The column of documents. Alone, it stands for plain text or the column named text."""
    document: Literal["line", "file"] | None = None
    """What a document of plain text is (default: a line of a file, or a file of a folder)."""
    missing: Literal["error", "drop", "mean"] | None = None
    """What a gap does: stop the run (the default), drop its row, or take its column's mean."""


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class ReadingToFit(ReadingWithText):
    """How files are read by the commands that fit models."""

    weights: Annotated[str | None, Parameter(metavar="COLUMN")] = None
    """The column of sample weights."""
    categorical: List = None
    """Columns of levels. Each common level becomes a column of zeros and ones."""


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Where the labels of some rows are."""

    labels: List = None
    """A column with gaps, or files of ids and labels. Labels are whole numbers or words."""

    def record(self) -> "Guidance":
        """The options as jobs take them."""
        from dunsup.workflow.labelling.guidance import Guidance

        typed: dict[str, Any] = {"labels": items(self.labels)}
        return Guidance(**vars(self) | typed)


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class Guiding(Labelling):
    """What is known of some rows."""

    must_link: Annotated[str | None, Parameter(metavar="FILE")] = None
    """For constrained-kmeans: pairs of ids that belong in one cluster, a pair on each line."""
    cannot_link: Annotated[str | None, Parameter(metavar="FILE")] = None
    """For constrained-kmeans: pairs of ids that belong in different clusters."""


@Parameter(name="*", group=INPUT)
@dataclass(frozen=True, kw_only=True)
class Preparing:
    """The steps before the method, which are saved with the model."""

    normalize_total: Annotated[str | None, Parameter(metavar="[TOTAL]")] = None
    """First scale each row of counts to this sum. Alone, it stands for 10,000."""
    log: Annotated[List, Parameter(metavar="[LIST]")] = None
    """First take log(1 + x), with the sign of x, of these columns. Alone, of all numbers."""
    tfidf: bool | None = None
    """First weight counts by TF-IDF (default: with --text, but not for topic models)."""
    standardize: Switch = False
    """First scale each column to mean 0 and variance 1."""
    column_weights: Literal["coslat"] | None = None
    """First weight a map's cells by their area, which goes as the cosine of the latitude."""
    pca: Annotated[str | None, Parameter(metavar="N")] = None
    """First reduce to this many components, or share of variance."""

    def record(self) -> "Preparation":
        """The options as jobs take them."""
        from dunsup.workflow.steps import Preparation

        typed: dict[str, Any] = {
            "normalize_total": self.normalize_total == _ALONE or self.normalize_total or False,
            "log": self.log == [_ALONE] or items(self.log),
        }
        return Preparation(**vars(self) | typed)


def with_implied_values(tokens: Sequence[str]) -> list[str]:
    """The arguments, with the values that `--text`, `--log` and their kin stand for when alone."""

    def is_alone(following: str) -> bool:
        is_path = "*" in following or "://" in following or os.access(following, os.F_OK)
        return following.startswith("-") or (is_path and bool(re.search(r"[./]", following)))

    return [
        f"{token}={_IF_ALONE[token]}" if token in _IF_ALONE and is_alone(following) else token
        for token, following in pairwise([*tokens, "-"])
    ]
