"""What a report says of clusters, topics and components, as the page lays it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dunsup.decomposition.words import leading_columns
from dunsup.estimator import Transformer
from dunsup.estimator.pictures import Axis, Bars, Gallery, Line, Picture, Pictured, Plot, upright
from dunsup.io.tables import value_names
from dunsup.metrics.silhouette import silhouettes
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense
from dunsup.preprocessing.normalizer import normalized
from dunsup.topics.base import MixedTopics
from dunsup.workflow.clusters import Sizes, cluster_sizes, metric_of, points_of
from dunsup.workflow.describing import components
from dunsup.workflow.documents import is_topic_model
from dunsup.workflow.reporting import typical
from dunsup.workflow.reporting.maps import View, group_means
from dunsup.workflow.reporting.profiles import Profiles
from dunsup.workflow.reporting.subject import Subject

_MOST_CARDS, _MOST_COMPONENTS, _MOST_BARS = 60, 6, 60
_MOST_IMAGES = 20
_MOST_SMALL_IMAGES, _SMALL_IMAGE = 64, 32 * 32
_TABLE_COLUMNS, _TRAITS, _WORDS = 8, 5, 10
# A mean that is fewer standard deviations than this from that of all rows sets nothing apart.
_LEAST_DEVIATION = 0.1


class Trait(NamedTuple):
    """A column or a word with a bar, whose `length` is from -1 to 1."""

    name: str
    length: float
    value: str = ""
    beside: str = ""


class Card(NamedTuple):
    """One cluster, topic or component."""

    number: int
    share: float
    size: float | None
    traits: Sequence[Trait]
    documents: Sequence[typical.Document] = ()
    name: str = ""
    """That of a class."""


class Deck(NamedTuple):
    """The cards of one kind of thing."""

    kind: str
    cards: Sequence[Card]
    total: int
    """How many there are, of which the cards may be only some."""
    caption: str
    signed: bool = False
    """Whether bars go both ways from the middle."""

    @property
    def plural(self) -> str:
        return self.kind + ("es" if self.kind.endswith("s") else "s")


class Comparison(NamedTuple):
    """The clusters side by side: each one's `Trait` for the same few columns."""

    columns: Sequence[str]
    rows: Sequence[tuple[Card, Sequence[Trait]]]
    overall: Sequence[str]
    explained: Vector | None


@dataclass
class Findings:
    """All that a report shows of the rows."""

    figures: dict[str, str] = field(default_factory=dict)
    map: Plot | None = None
    comparison: Comparison | None = None
    decks: list[Deck] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


def findings_of(subject: Subject) -> Findings:
    """Make the passes that the model's kind calls for."""
    is_of_words = subject.is_text or is_topic_model(subject.last)
    rows, columns = ("documents", "words") if is_of_words else ("rows", "columns")
    n_rows = subject.numbers.n_rows
    n_columns = getattr(subject.steps[0], "n_features_in_", len(subject.column_names))
    found = Findings({rows: f"{n_rows:,}", columns: f"{n_columns:,}"})
    groups: Vector | None
    if subject.labels is not None:
        view, groups = _add_clusters(found, subject)
    elif is_topic_model(subject.last):
        view, groups = _add_topics(found, subject)
    else:
        view, groups = _plain_view(subject), None
    n_drawn = len(view.points)
    which = f"{n_drawn:,} {rows} drawn at random" if n_drawn < n_rows else f"the {rows}"
    kind = "main topic" if subject.labels is None else "class" if subject.label_names else "cluster"
    colours = "" if groups is None else f", in the colour of its {kind}"
    found.map = view.plot(groups, f"Each dot is one of {which}{colours}.", subject.label_names)
    for step, data in zip(subject.numeric_steps, subject.inputs, strict=False):
        if hasattr(step, "explained_variance_ratio_"):
            _add_variance(found, step)
        if hasattr(step, "explained_variance_ratio_") and hasattr(step, "components_"):
            _add_components(found, step, step.explained_variance_ratio_, "variance")
        elif hasattr(step, "component_shares_"):
            _add_components(found, step, step.component_shares_, "total")
        if isinstance(step, Pictured):
            found.pictures += step.pictures(data, subject.sample(data.floats()))
    return found


def _add_clusters(found: Findings, subject: Subject) -> tuple[View, Vector]:
    assert subject.labels is not None
    sizes = cluster_sizes(subject.labels)
    found.figures["classes" if subject.label_names else "clusters"] = f"{len(sizes.labels):,}"
    if sizes.noise:
        found.figures["noise"] = f"{sizes.noise / sizes.total:.1%}"
    if len(sizes.labels):
        _add_profiles(found, subject, sizes)
    if len(sizes.labels) > _MOST_CARDS:
        found.pictures.append(_size_plot(sizes))
    values, groups = subject.sample(subject.inputs[-1].floats()), subject.sample(subject.labels)
    values = points_of(subject.last, values)
    if (metric := metric_of(subject.last)) == "cosine":
        values = normalized(canonical(values))
    ((silhouette, _),) = silhouettes(values, [groups], metric)
    if np.isfinite(silhouette):
        found.figures["silhouette, from -1 to 1"] = f"{silhouette:.2f}"
    if isinstance(values, np.ndarray) and (spread := values.var(axis=0, dtype=float).sum()):
        between = group_means(values, groups).var(axis=0).sum()
        found.figures["variance explained by the clusters"] = f"{between / spread:.0%}"
    if len(subject.column_names) <= 2:
        return _plain_view(subject), groups
    return View.of_rows(values, groups), groups


def _add_profiles(found: Findings, subject: Subject, sizes: Sizes) -> None:
    assert subject.labels is not None
    largest = _largest(sizes.weights)
    labels, weights, names = sizes.labels[largest], sizes.weights[largest], subject.column_names
    profiles = Profiles.of(subject.readable, subject.labels, labels, weights)
    documents: Sequence[Any] = [()] * len(labels)
    if subject.is_text:
        excess = np.maximum(profiles.means - profiles.overall.mean, 0)
        traits = _heaviest(excess, names, _WORDS)
        documents = typical.of_clusters(
            subject.data, subject.readable, subject.labels, labels, excess
        )
        caption = "The words that weigh more in each cluster than elsewhere, and typical documents."
    else:
        traits = _column_traits(profiles, names, leading_columns(abs(profiles.deviations), _TRAITS))
        traits = [[t for t in own if abs(t.length) >= _least(profiles)] for own in traits]
        caption = (
            "The columns in which each cluster differs most from the whole: its mean, and in grey "
            "that of all rows. A bar is the difference in standard deviations."
        )
    words = subject.label_names
    cards = [
        Card(label, weight / sizes.total, weight, own, quoted, words[label] if words else "")
        for label, weight, own, quoted in zip(labels, weights, traits, documents, strict=True)
    ]
    kind = "class" if words else "cluster"
    found.decks.append(Deck(kind, cards, len(sizes.labels), caption, not subject.is_text))
    if not subject.is_text:
        found.comparison = _comparison(profiles, names, cards, len(cards) == len(sizes.labels))


def _column_traits(profiles: Profiles, names: Sequence[str], columns: Matrix) -> list[list[Trait]]:
    """For each cluster, the traits of its row of `columns`."""
    lengths = profiles.deviations / _longest(profiles)
    return [
        [
            Trait(
                names[j],
                float(np.clip(lengths[i, j], -1, 1)),
                profiles.written(j, profiles.means[i, j]),
                profiles.written(j, profiles.overall.mean[j]),
            )
            for j in own
        ]
        for i, own in enumerate(columns)
    ]


def _longest(profiles: Profiles) -> float:
    """The deviation of a full bar. A tiny cluster far off must not flatten all the others."""
    return float(np.clip(abs(profiles.deviations).max(), 1, 3))


def _least(profiles: Profiles) -> float:
    return _LEAST_DEVIATION / _longest(profiles)


def _comparison(
    profiles: Profiles, names: Sequence[str], cards: Sequence[Card], is_complete: bool
) -> Comparison:
    (columns,) = leading_columns(profiles.explained[None], _TABLE_COLUMNS)
    traits = _column_traits(profiles, names, np.tile(columns, (len(cards), 1)))
    return Comparison(
        [names[j] for j in columns],
        list(zip(cards, traits, strict=True)),
        [trait.beside for trait in traits[0]],
        profiles.explained[columns] if is_complete else None,
    )


def _size_plot(sizes: Sizes) -> Plot:
    ranks = np.unique(np.linspace(0, len(sizes.weights) - 1, 400, dtype=int))
    line = Line(ranks + 1, np.sort(sizes.weights)[::-1][ranks])
    across, up = Axis("clusters, the largest first"), Axis("size", from_zero=True)
    return Plot("Cluster sizes", across, up, [line], "A level line means clusters of one size.")


def _add_topics(found: Findings, subject: Subject) -> tuple[View, Vector | None]:
    model, is_mixed = subject.last, isinstance(subject.last, MixedTopics)
    topics, names = _largest(model.topic_shares_), value_names(subject.inputs[-1].schema)
    weights = model.components_[topics]
    documents = typical.of_topics(subject.data, subject.numbers, subject.results, topics)
    traits = _heaviest(weights, getattr(model, "feature_names_in_", names), _WORDS)
    cards = [
        Card(topic, model.topic_shares_[topic], None, own, quoted)
        for topic, own, quoted in zip(topics, traits, documents, strict=True)
    ]
    caption = "Each topic's share, its leading words, and the documents that have the most of it."
    found.decks.append(Deck("topic", cards, len(model.components_), caption))
    found.figures["topics"] = f"{len(model.components_):,}"
    if not is_mixed:
        return _plain_view(subject), None
    mixes = dense(subject.sample(subject.results))
    return View.of_rows(np.sqrt(mixes), mixes.argmax(axis=1)), mixes.argmax(axis=1)


def _add_variance(found: Findings, step: Any) -> None:
    shares = step.explained_variance_ratio_
    places = np.arange(len(shares))
    shown = np.unique(np.linspace(0, places[-1], _MOST_BARS, dtype=int))
    each = Bars if len(shares) <= _MOST_BARS else Line
    layers = [
        each(shown, shares[shown], "each"),
        Line(shown, shares.cumsum()[shown], "together", dots=each is Bars),
    ]
    caption = f"The {len(shares):,} components of {step.method} keep {shares.sum():.1%} of it."
    up = Axis("share of the variance", from_zero=True, percent=True)
    found.pictures.append(Plot("Variance explained", Axis("component"), up, layers, caption))
    found.figures[f"variance kept by {step.method}"] = f"{shares.sum():.1%}"


def _add_components(found: Findings, step: Any, shares: Vector, whole: str) -> None:
    signed = bool(step.components_.min() < 0)
    if step.grid is not None and len(step.grid.shape) == 2:
        count = _MOST_SMALL_IMAGES if step.grid.size <= _SMALL_IMAGE else _MOST_IMAGES
        images = step.grid.unflatten(step.components_[:count])
        names = [f"{i} · {share:.1%}" for i, share in enumerate(shares[:count])]
        colours = ", blue above zero and red below" * signed
        caption = f"Each component's weights{colours}, and its share of the {whole}."
        found.pictures.append(Gallery("Components", upright(images, step.grid), names, caption))
    if is_topic_model(step) or step.grid is not None:
        return
    table = components(step)[:_MOST_COMPONENTS]
    traits = _heaviest(table.to_numpy(), list(table.columns), _TRAITS, signed=True)
    cards = [Card(i, shares[i], None, own) for i, own in enumerate(traits)]
    caption = f"Each component's share of the {whole}, and the columns that weigh most in it."
    found.decks.append(Deck("component", cards, len(shares), caption, signed))


def _plain_view(subject: Subject) -> View:
    is_transformer = subject.numeric_steps and isinstance(subject.last, Transformer)
    are_ordered = hasattr(subject.last, "explained_variance_ratio_")
    if is_transformer and (are_ordered or subject.results.n_features == 2):
        data = subject.results
    elif len(subject.column_names) <= 2:
        data = subject.readable
    else:
        data = subject.results if is_transformer else subject.inputs[-1]
        return View.of_rows(subject.sample(data.floats()), None)
    order = -1 if getattr(subject.last, "is_of_places", False) else 1
    return View.of_columns(subject.sample(data)[:, ::order], value_names(data.schema)[::order])


def _largest(sizes: Vector) -> Vector:
    return np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CARDS])


def _heaviest(
    weights: Matrix, names: Sequence[str], count: int, *, signed: bool = False
) -> list[list[Trait]]:
    """For each row of weights its heaviest columns, with bars that compare them with each other."""
    sizes = abs(weights) if signed else weights
    return [
        [
            Trait(names[j], row[j] / abs(row[columns[0]]), f"{row[j]:+.2f}" * signed)
            for j in columns
            if (abs(row[j]) if signed else row[j]) > 0
        ]
        for row, columns in zip(weights, leading_columns(sizes, count), strict=True)
    ]
