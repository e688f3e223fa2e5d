"""The scores that a sweep can compare. A new one is a function and a line in `SCORES`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dunsup.cluster.centroids import CentroidModel
from dunsup.decomposition import NMF, KernelPCA
from dunsup.decomposition.dictionary import DictionaryLearning
from dunsup.decomposition.matching import MatchedComponents
from dunsup.engine import Dataset, aside
from dunsup.engine.inputs import as_dataset
from dunsup.estimator import Clusterer
from dunsup.metrics.dispersion import calinski_harabasz_score, davies_bouldin_score
from dunsup.metrics.silhouette import silhouettes
from dunsup.neural.base import NeuralModel
from dunsup.neural.variational import VariationalAutoencoder
from dunsup.numerics.arrays import Rows, Vector, take_rows
from dunsup.sampling.subsets import sampled, without_sample
from dunsup.semi_supervised.base import Classifier
from dunsup.semi_supervised.validation import cross_validated_accuracy
from dunsup.topics.coherence import topic_coherence
from dunsup.wording import suggestion
from dunsup.workflow.clusters import (
    cluster_sizes,
    has_labels,
    labels_of,
    metric_of,
    points_of,
    sample_size,
)
from dunsup.workflow.documents import is_topic_model

_SEED = 0
_SAMPLE_SIZES, _SAMPLED_FOR_EACH_CLUSTER = (10_000, 50_000), 20
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 20_000


@dataclass
class Trial:
    """The rows on which some candidates are compared. Each part is made once, if it is needed."""

    data: Dataset
    guidance: Mapping[str, Any]
    """What `fit` takes beside them."""
    models: Sequence[Any] = ()
    """Those that have been fitted."""
    _labels: dict[int, Vector] = field(default_factory=dict)

    @cached_property
    def training(self) -> Dataset:
        """The rows, with no weight on those that are `held_out`."""
        return without_sample(self.data, self._n_held_out, _SEED)

    @cached_property
    def held_out(self) -> Dataset:
        return sampled(self.data, self._n_held_out, _SEED).cache()

    @cached_property
    def sample(self) -> Rows:
        return sampled(self.data, self._n_sampled, _SEED).floats().compute()

    def labels(self, model: Any) -> Vector:
        """The clusters of the rows of `sample`."""
        if id(model) not in self._labels:
            if "label" in model.result_names():
                with aside():
                    labels = labels_of(model, as_dataset(self.sample))
                    self._labels[id(model)] = np.asarray(labels)
            else:
                labels = sampled(labels_of(model, self.data), self._n_sampled, _SEED)
                self._labels[id(model)] = np.asarray(labels)
        return self._labels[id(model)]

    @cached_property
    def silhouettes(self) -> dict[int, float]:
        """By the `id` of each model. Those with one metric share the distances."""
        found: dict[int, float] = {}
        metrics = [getattr(model, "metric", None) for model in self.models]
        for metric in set(metrics):
            models = [m for m, own in zip(self.models, metrics, strict=True) if own == metric]
            points = points_of(models[0], self.sample)
            scores = silhouettes(points, list(map(self.labels, models)), metric_of(models[0]))
            found |= {id(m): score.mean for m, score in zip(models, scores, strict=True)}
        return found

    @property
    def _n_sampled(self) -> int:
        counts = (getattr(model, "n_clusters", None) or 0 for model in self.models)
        wanted = np.clip(_SAMPLED_FOR_EACH_CLUSTER * max(counts), *_SAMPLE_SIZES)
        return sample_size(self.data, int(wanted))

    @property
    def _n_held_out(self) -> int:
        return int(np.clip(_HELD_OUT_SHARE * self.data.n_rows, 1, _MOST_HELD_OUT))


class Score(NamedTuple):
    """A column of a sweep's table."""

    suits: Callable[[Any], bool]
    """Whether an unfitted estimator has it."""
    measure: Callable[[Any, Trial], float]
    best: Literal["highest", "lowest"] | None
    """None for a figure that describes a candidate, and cannot choose one."""
    bends: bool = False
    """Whether a larger model always scores better, so that the best is where the curve bends."""
    holds_out: bool = False
    """Whether it needs rows that the candidates were not fitted on."""
    on_request: bool = False
    is_relative: bool = False
    """Whether it has no unit, and so compares candidates whose rows were prepared differently."""
    defined_by: tuple[str, ...] = ()
    """The parameters that change what it measures, so that it cannot choose among their values."""


def _has(name: str) -> Callable[[Any], bool]:
    return lambda estimator: hasattr(estimator, name)


def _has_centres(estimator: Any) -> bool:
    return isinstance(estimator, CentroidModel)


def _has_clusters(estimator: Any) -> bool:
    return has_labels(estimator) and not isinstance(estimator, Classifier)


def _learns_atoms(estimator: Any) -> bool:
    return isinstance(estimator, DictionaryLearning)


def _finds_its_clusters(estimator: Any) -> bool:
    """Whether the number of clusters follows from the data."""
    return isinstance(estimator, Clusterer) and getattr(estimator, "n_clusters", None) is None


def _has_density(estimator: Any) -> bool:
    has_better = any(hasattr(estimator, name) for name in ("bic", "squared_error")) or isinstance(
        estimator, Classifier
    )
    return "log_density" in estimator.result_names() and not has_better


def _last_distance(model: Any, trial: Trial) -> float:
    """The mean distance of rows to the last of their neighbours, not counting themselves."""
    return float(model.kneighbors(trial.sample, model.n_neighbors + 1)[0][:, -1].mean())


def _held_out_mean(result: str, model: Any, trial: Trial) -> float:
    data, results = model.row_results(trial.held_out)
    return results[result].mean(data)


def _without_noise(score: Callable[[Rows, Vector], float], model: Any, trial: Trial) -> float:
    labels = trial.labels(model)
    rows = np.flatnonzero(labels >= 0)
    if not 1 < len(np.unique(labels[rows])) < len(rows):
        return np.nan
    with aside():
        return score(points_of(model, take_rows(trial.sample, rows)), labels[rows])


def _n_clusters(model: Any, trial: Trial) -> int:
    return len(cluster_sizes(labels_of(model, trial.data)).labels)


def _noise(model: Any, trial: Trial) -> float:
    return float(np.mean(trial.labels(model) < 0))


SCORES = {
    "accuracy": Score(
        lambda estimator: isinstance(estimator, Classifier),
        lambda model, trial: cross_validated_accuracy(model, trial.data, trial.guidance["y"]),
        "highest",
        is_relative=True,
    ),
    "inertia": Score(_has_centres, lambda model, _: model.inertia_, "lowest", bends=True),
    "bic": Score(_has("bic"), lambda model, trial: model.bic(trial.data), "lowest"),
    "aic": Score(
        _has("aic"), lambda model, trial: model.aic(trial.data), "lowest", on_request=True
    ),
    "log_likelihood": Score(
        _has_density, partial(_held_out_mean, "log_density"), "highest", holds_out=True
    ),
    "squared_error": Score(
        _has("squared_error"),
        lambda model, trial: model.squared_error(trial.held_out),
        "lowest",
        holds_out=True,
    ),
    "lower_bound": Score(
        lambda estimator: isinstance(estimator, VariationalAutoencoder),
        partial(_held_out_mean, "lower_bound"),
        "highest",
        bends=True,
        holds_out=True,
    ),
    "reconstruction_error": Score(
        lambda estimator: isinstance(estimator, NeuralModel),
        partial(_held_out_mean, "reconstruction_error"),
        "lowest",
        bends=True,
        holds_out=True,
    ),
    "distance": Score(_has("kneighbors"), _last_distance, None),
    "silhouette": Score(
        _has_clusters,
        lambda model, trial: trial.silhouettes[id(model)],
        "highest",
        is_relative=True,
    ),
    "calinski_harabasz": Score(
        _has_clusters, partial(_without_noise, calinski_harabasz_score), "highest", on_request=True
    ),
    "davies_bouldin": Score(
        _has_clusters, partial(_without_noise, davies_bouldin_score), "lowest", on_request=True
    ),
    "clusters": Score(_finds_its_clusters, _n_clusters, None),
    "noise": Score(_finds_its_clusters, _noise, None),
    "coherence": Score(
        is_topic_model,
        lambda model, trial: topic_coherence(model, trial.data),
        "highest",
        is_relative=True,
    ),
    "perplexity": Score(
        _has("perplexity"),
        lambda model, trial: model.perplexity(trial.held_out),
        "lowest",
        holds_out=True,
    ),
    "reconstruction_err": Score(
        lambda estimator: isinstance(estimator, NMF),
        lambda model, _: model.reconstruction_err_,
        "lowest",
        bends=True,
        defined_by=("beta_loss",),
    ),
    "residual_share": Score(
        _learns_atoms, lambda model, _: model.residual_share_, "lowest", bends=True
    ),
    "nonzero_share": Score(_learns_atoms, lambda model, _: model.nonzero_share_, None),
    "explained_variance": Score(
        lambda estimator: isinstance(estimator, MatchedComponents | KernelPCA),
        lambda model, _: model.explained_variance_ratio_.sum(),
        "highest",
        bends=True,
        defined_by=("kernel", "gamma", "degree", "coef0"),
    ),
}


def chosen_scores(
    estimators: Sequence[Any], more: Sequence[str] | Mapping[str, Any], choose: str | None
) -> dict[str, Score]:
    """The scores that suit the estimators, with those that are asked for."""
    method = estimators[0].method
    offered = {name: score for name, score in SCORES.items() if any(map(score.suits, estimators))}
    if isinstance(more, Mapping):
        offered |= {name: _own_score(function) for name, function in more.items()}
    asked = [*([more] if isinstance(more, str) else more), *filter(None, [choose])]
    if not offered:
        raise ValueError(f"{method} has no score by which candidates could be compared.")
    for name in asked:
        if name not in offered:
            raise ValueError(f'{method} has no score "{name}". {suggestion(name, offered)}')
    scores = {name: s for name, s in offered.items() if name in asked or not s.on_request}
    able = [name for name, score in scores.items() if score.best]
    if choose is not None and choose not in able:
        raise ValueError(f"{choose} has no best value. Choose from {', '.join(able)}.")
    return scores


def _own_score(function: Callable[[Any, Dataset], float]) -> Score:
    return Score(lambda _: True, lambda model, trial: function(model, trial.data), "highest")
