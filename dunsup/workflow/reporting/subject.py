"""What a report is about: a fitted model, and its rows at each step."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from dunsup.engine import Dataset
from dunsup.io.tables import value_names
from dunsup.numerics.arrays import Rows
from dunsup.sampling.subsets import sampled
from dunsup.workflow.clusters import has_labels, label_names, labels_of, sample_size
from dunsup.workflow.documents import is_text_step

_SAMPLED_ROWS, _SEED = 2000, 0
# These make numbers of what the input holds. The other steps change its units.
_MAKING_NUMBERS = ("count", "tfidf", "impute", "one-hot")


class Subject:
    """The rows are decoded once. `counts` are those of a text, if they are at hand."""

    def __init__(self, steps: list[Any], data: Dataset, counts: Dataset | None = None) -> None:
        self.steps, self.last = steps, steps[-1]
        self.data = data.cache()
        self.numeric_steps, self.numbers = steps, self.data
        if data.schema.text:
            self.numeric_steps = steps[1:]
            self.numbers = counts or steps[0].transform(self.data).cache()
        self.inputs = [self.numbers]
        """What each of the `numeric_steps` takes."""
        for step in self.numeric_steps[:-1]:
            self.inputs.append(step.transform(self.inputs[-1]))
        if self.numeric_steps:
            self.inputs[-1] = self.last.row_results(self.inputs[-1])[0]
        if not self.numbers.n_rows:
            raise ValueError("The input has no rows.")
        self._n_sampled = sample_size(self.numbers, _SAMPLED_ROWS)

    @property
    def is_text(self) -> bool:
        return is_text_step(self.steps[0])

    @cached_property
    def readable(self) -> Dataset:
        """The model's columns in the input's units, or as weights of words."""
        data = self.numbers
        for step in self.numeric_steps[:1]:
            data = step.row_results(data)[0]
        for step in self.numeric_steps[:-1]:
            data = step.transform(data) if step.method in _MAKING_NUMBERS else data
        return data.floats()

    @cached_property
    def column_names(self) -> list[str]:
        schema = self.readable.schema
        if schema.grid is not None and not schema.names:
            return [schema.grid[column] for column in range(schema.n_columns)]
        return value_names(schema)

    @cached_property
    def labels(self) -> Dataset | None:
        """Each row's cluster, if the model has clusters and can tell."""
        can_tell = "label" in self.last.result_names() or hasattr(self.last, "labels_")
        if not (has_labels(self.last) and can_tell):
            return None
        return labels_of(self.last, self.inputs[-1]).cache()

    @cached_property
    def label_names(self) -> list[str] | None:
        names = label_names(self.last)
        return None if names is None else list(map(str, names))

    @cached_property
    def results(self) -> Dataset:
        """What the last step makes of the rows, if it is a transformer."""
        return self.last.transform(self.inputs[-1]).cache()

    def sample(self, data: Dataset) -> Rows:
        """The same few rows of any of these data sets, in memory."""
        return sampled(data, self._n_sampled, _SEED).compute()
