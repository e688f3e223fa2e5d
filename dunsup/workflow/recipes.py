"""What is to be fitted, and to what: all that a command or a job file says but its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dunsup.engine import settings
from dunsup.estimator.refitting import Refittable
from dunsup.io.columns import TEXT, ReadOptions
from dunsup.io.files import File, without_secrets
from dunsup.io.reading import data_files
from dunsup.preprocessing import LogScaler, OneHotEncoder, SimpleImputer
from dunsup.text import CountVectorizer
from dunsup.workflow.labelling.guidance import Guidance, is_guided
from dunsup.workflow.steps import Preparation, build_steps
from dunsup.workflow.sweeping.grid import combinations, place_of
from dunsup.workflow.sweeping.scores import chosen_scores

_AS_USUAL, _NOTHING, _UNGUIDED = ReadOptions(), Preparation(), Guidance()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The steps of a model, how their input is read, and how the last is fitted."""

    steps: Sequence[Any]
    paths: Sequence[str]
    reading: ReadOptions = _AS_USUAL
    preparing: Mapping[str, Any] = field(default_factory=dict)
    """The options from which the preparing steps were made, for the model's record."""
    guidance: Guidance = _UNGUIDED
    n_kept: int = 0
    """How many of the first steps are fitted already."""
    earlier: Any = None
    """The fitted last step that this one starts from."""
    start_from: str | None = None
    """The model that `earlier` is of."""
    fit_rows: int | None = None
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """What a sweep varies. Its `scores` and `choose` follow."""
    scores: Sequence[str] = ()
    choose: str | None = None

    @classmethod
    def of(
        cls,
        method: str,
        parameters: Mapping[str, Any],
        paths: Sequence[str],
        reading: ReadOptions = _AS_USUAL,
        preparation: Preparation = _NOTHING,
        text: Mapping[str, Any] = {},
    ) -> Recipe:
        """That of a method with its options, as they are typed."""
        steps = build_steps(method, parameters, preparation, reading, text)
        if preparation.pca is not None and hasattr(steps[-1], "standardize"):
            steps[-1].set_params(standardize=False)  # Or the least component would count as much.
        preparing = {**given_fields(preparation), **text}
        return cls(steps=steps, paths=paths, reading=reading, preparing=preparing)

    @property
    def read_options(self) -> ReadOptions:
        """`reading`, less what the vectorizer has taken over."""
        if isinstance(self.steps[0], CountVectorizer):
            return replace(self.reading, text=self.reading.text or TEXT, vocabulary=None)
        return self.reading

    @property
    def n_shared(self) -> int:
        """How many of the first steps are fitted just once, and on all rows."""
        named = [(step.method, step) for step in self.steps]
        varied = [place_of(name, named).step for name in self.grid]
        return self.cut_at(min(varied)) if varied else len(named) - 1

    @property
    def varies_words(self) -> bool:
        return bool(self.grid) and isinstance(self.steps[self.n_shared], CountVectorizer)

    def cut_at(self, count: int) -> int:
        """`count`, if so many steps can be fitted apart from the rest, and else 0."""
        # A logarithm leaves out the columns that an encoder has made, and so is fitted with it.
        is_tied = any(isinstance(step, LogScaler) for step in self.steps[count:-1])
        return 0 if is_tied and isinstance(self.steps[0], OneHotEncoder) else count

    def check(self) -> None:
        """Raise for what is wrong whatever the files hold."""
        if self.fit_rows is not None and self.fit_rows < 1:
            raise ValueError(f"--fit-rows must be at least 1, not {self.fit_rows}.")
        if self.fit_rows is not None and isinstance(self.steps[-1], CountVectorizer):
            raise ValueError("count always counts all documents, so --fit-rows does not apply.")
        last = self.steps[-1]
        if self.fit_rows is not None and getattr(last, "keeps_ids", False):
            raise ValueError(
                f"{last.method} searches among all rows, so --fit-rows does not apply."
            )
        if self.fit_rows is not None and is_guided(last):
            raise ValueError(
                f"A sample would lose the rows that guide {last.method}. Leave out --fit-rows."
            )
        self.guidance.check(last)
        if self.start_from is not None:
            require_refittable(last)
        if self.grid:
            combinations(self.grid)
            chosen_scores(self.steps[-1:], self.scores, self.choose)
        self._check_places()

    def _check_places(self) -> None:
        """Latitudes and longitudes that a step has rescaled would pass for other places."""
        *preparing, last = self.steps
        varied = (v for name, values in self.grid.items() if "metric" in name for v in values)
        changing = [step.method for step in preparing if not isinstance(step, SimpleImputer)]
        for metric in (getattr(last, "metric", None), *varied):
            if changing and str(metric).startswith("haversine"):
                raise ValueError(
                    f"{metric} takes latitude and longitude as they are, and {changing[0]} would "
                    "change them. Leave out that step."
                )

    def files(self) -> list[File]:
        return data_files(self.paths, self.read_options)

    def other_inputs(self) -> list[File | str]:
        """What is read beside the `files`."""
        return [*self.reading.other_inputs, *self.guidance.files()]

    def settings(self) -> dict[str, Any]:
        """The options that results depend on, beside the steps' parameters. URLs lose secrets."""
        own = {name: getattr(self, name) for name in ("start_from", "fit_rows", "scores", "choose")}
        given = given_fields(self.reading) | {name: value for name, value in own.items() if value}
        given |= given_fields(self.guidance)
        for name in given.keys() & {"start_from", "vocabulary", "must_link", "cannot_link"}:
            given[name] = without_secrets(given[name])
        if "labels" in given:
            given["labels"] = list(map(without_secrets, given["labels"]))
        varied = {f"vary {name}": list(values) for name, values in self.grid.items()}
        return {**given, **self.preparing, **varied, "block_size": settings.block_size()}


def require_refittable(step: Any) -> None:
    """Raise unless a fit of this step can start from an earlier one."""
    if not isinstance(step, Refittable):
        raise ValueError(f"{step.method} cannot start from an earlier model. Fit it afresh.")


def given_fields(options: Any) -> dict[str, Any]:
    """The fields of a dataclass that do not have their defaults."""
    defaults = asdict(type(options)())
    given = {name: value for name, value in asdict(options).items() if value != defaults[name]}
    # An empty list says something only where None is the default, as in `--ids ''`.
    return {name: value for name, value in given.items() if value != [] or defaults[name] is None}
