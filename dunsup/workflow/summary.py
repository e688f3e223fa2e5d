"""What a model found, in a few lines and small tables for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.pipeline import make_pipeline

from dunsup.decomposition.words import leading_columns
from dunsup.estimator.refitting import Moves
from dunsup.estimator.saving import ModelFile, steps_of
from dunsup.numerics.arrays import Vector
from dunsup.preprocessing import StandardScaler
from dunsup.semi_supervised.base import Classifier
from dunsup.wording import as_typed, number
from dunsup.workflow.describing import WORDS_SHOWN, centres, components, describe
from dunsup.workflow.documents import is_text_step, is_topic_model

INEXACT = "The fit is not exact: it worked on summaries of the rows."

_ROWS_SHOWN = 20
_TOPICS_SHOWN = 50
_COLUMNS_SHOWN = 5
_LOADINGS_SHOWN = 3
# A centre that is this small a share of the column's largest is zero but for rounding.
_ROUNDING = 1e-12


class Table(NamedTuple):
    """Cells of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Passage: TypeAlias = str | Table


def summarize(
    file: ModelFile, *, in_full: bool = False, n_words: int = WORDS_SHOWN
) -> Iterator[Passage]:
    """The steps with their single figures, then the topics, the clusters or the components.

    `in_full` adds the parameters, and leaves out no topic.
    """
    model = file.model
    steps, description = [step for _, step in steps_of(model)], describe(model)
    rows, columns = ("documents", "words") if hasattr(steps[0], "words_") else ("rows", "columns")
    n_rows = "" if description["n_rows"] is None else f"{description['n_rows']:,} {rows} x "
    n_columns = len(description["feature_names"] or ()) or steps[0].n_features_in_
    methods = ", then ".join(step.method for step in steps)
    yield f"Fitted {methods} on {n_rows}{n_columns:,} {columns}."
    if "fit_rows" in file.making.get("settings", {}):
        yield f"{steps[-1].method} saw a sample of {steps[-1].n_rows_:,}. Its figures are of those."
    for step, entry in zip(steps, description["steps"], strict=True):
        figures: dict[str, Any] = {
            name.rstrip("_"): value
            for name, value in entry.items()
            if name.endswith("_") and type(value) in (int, float)
            if name not in ("n_features_in_", "n_samples_", "n_samples_seen_", "seed_")
        }
        if hasattr(step, "explained_variance_ratio_"):
            figures.setdefault("n_components", len(step.explained_variance_ratio_))
            figures["variance kept"] = f"{step.explained_variance_ratio_.sum():.1%}"
        if in_full and entry["parameters"]:
            yield f"{step.method} parameters: {_pairs(entry['parameters'])}"
        if figures:
            yield f"{step.method}: {_pairs(figures)}"
        if not getattr(step, "exact_", True):
            yield f"{step.method}: {INEXACT}"
    if isinstance(steps[-1], Classifier):
        yield from _classes(steps[-1])
    elif is_topic_model(steps[-1]):
        yield from _topics(steps[-1], n_words, None if in_full else _TOPICS_SHOWN)
    elif hasattr(steps[-1], "cluster_centers_") and is_text_step(steps[0]):
        yield from _clusters_of_documents(model, n_words, None if in_full else _TOPICS_SHOWN)
    elif hasattr(steps[-1], "cluster_sizes_"):
        yield from _clusters(model) if len(steps[-1].cluster_sizes_) else ()
    elif hasattr(steps[-1], "components_"):
        yield from _components(steps[-1])
    if moves := file.making.get("moves"):
        yield from _moves(Moves(**moves), file.making["settings"]["start_from"])


def _pairs(values: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return number(value) if is_number else as_typed(value)

    return ", ".join(f"{name} {shown(value)}" for name, value in values.items())


def _moves(moves: Moves, start: str) -> Iterator[Passage]:
    farthest = np.sort(np.argsort(np.negative(moves.distances), kind="stable")[:_ROWS_SHOWN])
    yield f"The fit started from {start}, so each {moves.part} has kept its number."
    yield Table(
        [moves.part, moves.measure], [[str(i), number(moves.distances[i])] for i in farthest]
    )
    if len(farthest) < len(moves.distances):
        yield f"These {len(farthest)} moved farthest. dunsup show --json lists all."


def _classes(step: Classifier) -> Iterator[Passage]:
    largest = np.sort(np.argsort(-step.class_count_, kind="stable")[:_ROWS_SHOWN])
    if len(largest):
        rows = [[str(step.classes_[i]), number(step.class_count_[i])] for i in largest]
        yield Table(["class", "labelled rows"], rows)
    if len(largest) < len(step.classes_):
        yield f"These {len(largest)} of {len(step.classes_):,} classes have the most labels."


def _topics(step: Any, n_words: int, most: int | None) -> Iterator[Passage]:
    return _with_words("topic", step.topic_shares_, step.top_words(n_words), most)


def _clusters_of_documents(model: Any, n_words: int, most: int | None) -> Iterator[Passage]:
    """Each cluster with the words that weigh more in it than in the others."""
    table, sizes = centres(model), steps_of(model)[-1][1].cluster_sizes_
    shares, values = sizes / (sizes.sum() or 1), table.to_numpy()
    words = table.columns.to_numpy()[leading_columns(values - shares @ values, n_words)]
    return _with_words("label", shares, words, most, table.index.get_level_values("label"))


def _with_words(
    kind: str, shares: Vector, words: Any, most: int | None, names: Any = None
) -> Iterator[Passage]:
    largest = np.sort(np.argsort(-shares, kind="stable")[:most])
    names = range(len(shares)) if names is None else names
    rows = [[str(names[i]), f"{shares[i]:.1%}", ", ".join(words[i])] for i in largest]
    yield Table([kind, "share", "words"], rows)
    if len(largest) < len(shares):
        yield f"These are the {len(largest)} largest of {len(shares):,}. dunsup show lists all."


def _clusters(model: Any) -> Iterator[Passage]:
    steps = [step for _, step in steps_of(model)]
    sizes = steps[-1].cluster_sizes_
    labels = getattr(steps[-1], "cluster_labels_", range(len(sizes)))
    shares = sizes / (sizes.sum() or 1) * (1 - getattr(steps[-1], "noise_share_", 0))
    try:
        table = centres(model)
        names, values = list(table.columns), table.to_numpy(np.float64)
    except ValueError:
        names, values = [], np.empty((len(sizes), 0))
    values = values * (abs(values) > _ROUNDING * abs(values).max(axis=0))
    compared = values
    for index, step in enumerate(steps[:-1]):
        if names and isinstance(step, StandardScaler) and step.n_features_in_ == len(names):
            compared = centres(make_pipeline(*steps[index + 1 :])).to_numpy(np.float64)
    spreads = shares @ (compared - shares @ compared) ** 2
    telling = np.sort(np.argsort(-spreads, kind="stable")[:_COLUMNS_SHOWN])
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_ROWS_SHOWN])
    yield Table(
        ["label", "size", "share", *(names[j] for j in telling)],
        [
            [str(labels[i]), number(sizes[i]), f"{shares[i]:.1%}", *map(number, values[i, telling])]
            for i in largest
        ],
    )
    if len(largest) < len(sizes):
        yield f"These are the {len(largest)} largest of {len(sizes):,} clusters."
    if len(telling) < len(names):
        yield f"The centres are shown in the {len(telling)} columns in which they differ most."


def _components(step: Any) -> Iterator[Passage]:
    table = components(step)
    shares = getattr(step, "explained_variance_ratio_", None)
    rows = []
    for index, weights in enumerate(table.to_numpy()[:_ROWS_SHOWN]):
        heaviest = np.argsort(-np.abs(weights), kind="stable")[:_LOADINGS_SHOWN]
        loadings = ", ".join(f"{weights[j]:+.2f} {table.columns[j]}" for j in heaviest)
        parts = [] if shares is None else [shares[index], shares[: index + 1].sum()]
        rows.append([str(index), *(f"{part:.1%}" for part in parts), loadings])
    variance = [] if shares is None else ["variance", "cumulative"]
    yield Table(["component", *variance, "largest weights"], rows)
    if len(rows) < len(table):
        yield f"These are the first {len(rows)} of {len(table):,} components."
