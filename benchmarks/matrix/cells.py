"""The cells of an entry: a usual job, and that job with one thing changed."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import get_tags

from benchmarks.matrix import inputs
from benchmarks.matrix.entries import Entry
from dunsup.cli import main
from dunsup.engine.inputs import is_lazy
from dunsup.workflow.methods import Method, flag_of

# The first is also everyone's warm-up.
VARIANTS = (
    *("1k-rows", "usual", "10x-rows", "wide", "many", "float32", "integers"),
    *("csr", "frame", "dask", "files", "cluster"),
)
_SMALL, _CHUNKS, _ROWS_ASKED_FOR = 1000, 9, 50
# A dictionary cannot be typed, and --weights names the rows' weights.
_ONLY_IN_PYTHON = ("sparse-coder", "weight-columns")

Cells = Iterator[tuple[str, Callable[[], Any]]]
"""Each way's name and work: the fit, which must be run first, and then each way to apply it."""


class Job(NamedTuple):
    """An entry in one variant."""

    entry: Entry
    variant: str
    k: int
    X: Any

    @classmethod
    def of(cls, entry: Entry, variant: str) -> "Job | None":
        """None if the variant is the usual job again, or makes no sense."""
        k = (entry.parts or (0, 0))[variant == "many"]
        if (X := _rows(entry, variant, k)) is None:
            return None
        job = cls(entry, variant, k, X)
        model = job._made(entry.ours)
        if variant == "files" and model.method in _ONLY_IN_PYTHON:
            return None
        return job if variant != "csr" or _takes(model, X) else None

    def ours(self) -> Cells:
        model = self._made(self.entry.ours)
        return self._command(model) if self.variant == "files" else self._calls(model, _as_it_is)

    def peers(self) -> Iterator[tuple[str, Cells]]:
        """Each peer's name and cells. On ten times the rows the question is how ours grows."""
        if self.entry.on_dask and self.variant in ("dask", "cluster"):
            yield "dask-ml", self._calls(self._made(self.entry.on_dask), _as_it_is)
        for make in () if self.variant in ("10x-rows", "cluster") else self.entry.peers:
            model = self._made(make)
            if self.variant == "csr" and hasattr(model, "with_mean"):
                model.with_mean = False
            name = "scikit-learn" if hasattr(model, "get_params") else type(model).__name__
            if self.variant == "files" and _takes(model, self.X):
                yield name, self._with_pandas(model)
            elif _takes(model, self.X):
                cells = self._calls(model, _in_memory)
                # scikit-learn's PCA fits sparse rows, and cannot score them.
                yield name, (c for c in cells if (self.variant, c[0]) != ("csr", "score_samples"))

    def _made(self, make: Any) -> Any:
        return make(self.k, np.shape(self.X[:1])[-1])

    def _guidance(self) -> dict[str, Any]:
        if self.entry.guidance == "pairs":
            pairs = np.arange(200).reshape(-1, 2)
            alike = np.equal(*inputs.groups(self.X.shape[0])[pairs].T)
            return {"must_link": pairs[alike], "cannot_link": pairs[~alike]}
        return {"y": inputs.few_labels(self.X.shape[0])} if self.entry.guidance else {}

    def _calls(self, model: Any, given: Callable[[Any], Any]) -> Cells:
        def call(way: str, X: Any, *arguments: Any, **guidance: Any) -> None:
            result = getattr(model, way)(given(X), *arguments, **guidance)
            _in_memory(*result) if isinstance(result, tuple) else _in_memory(result)

        X = self.X
        yield "fit", (fit := partial(call, "fit", X, **self._guidance()))
        for way in filter(partial(hasattr, model), self.entry.ways):
            if way == "inverse_transform":
                if self.variant != "csr":
                    codes = _in_memory(model.transform(given(X)))
                    yield way, partial(call, way, _chunked(codes) if is_lazy(X) else codes)
            else:
                yield way, partial(call, way, X, *[_ROWS_ASKED_FOR] * (way == "query"))
        if self.entry.defers:
            yield "fit and use", lambda: (fit(), call(self.entry.ways[0], X))

    @contextlib.contextmanager
    def _files(self) -> Iterator[tuple[Path, Path]]:
        """A Parquet file of the rows with their labels, and a place for the results."""
        labels = {name: y for name, y in self._guidance().items() if name == "y"}
        with tempfile.TemporaryDirectory() as folder:
            self.X.assign(**labels).to_parquet(source := Path(folder, "rows.parquet"))
            yield source, source.with_stem("results")

    def _command(self, model: Any) -> Cells:
        """`dunsup fit --write`, in this process."""
        defaults = {name: option.default for name, option in Method(type(model)).options.items()}
        options = [
            f"{flag_of(name)}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for name, value in model.get_params(deep=False).items()
            if name in defaults and value != defaults[name]
        ]
        with self._files() as (source, target):
            for kind, values in self._guidance().items():
                if kind == "y":
                    options.append("--labels=y")
                else:
                    np.savetxt(path := source.with_name(f"{kind}.csv"), values, "%d", ",")
                    options.append(f"{flag_of(kind)}={path}")
            options += [f"--write={target}", "--overwrite", "--quiet"]
            yield "fit --write", partial(_run, ["fit", model.method, str(source), *options])

    def _with_pandas(self, model: Any) -> Cells:
        def work() -> None:
            rows = pd.read_parquet(source).drop(columns="y", errors="ignore")
            model.fit(rows, **guidance)
            result = getattr(model, self.entry.ways[0])(rows) if self.entry.ways else model.labels_
            result = np.column_stack(result) if isinstance(result, tuple) else result
            pd.DataFrame(result).add_prefix("c").to_parquet(target)

        guidance = self._guidance()
        with self._files() as (source, target):
            yield "fit --write", work


def _rows(entry: Entry, variant: str, k: int) -> Any:
    n_rows = {"1k-rows": _SMALL, "10x-rows": 10 * entry.rows}.get(variant, entry.rows)
    if (variant == "many" and not entry.parts) or (variant, entry.data) == ("integers", "gaps"):
        return None
    if entry.data == "text":
        is_apt = variant in ("usual", "1k-rows", "10x-rows", "frame")
        texts = inputs.documents(n_rows) if is_apt else None
        return pd.Series(texts) if variant == "frame" else texts
    if entry.data == "counts":
        if variant in ("csr", "frame", "files"):
            return None
        X = inputs.counts(n_rows, entry.sparse_columns * (20 if variant == "wide" else 1))
    elif variant == "csr":
        shape = max(_SMALL, n_rows // 10), entry.sparse_columns
        return None if entry.data == "levels" else inputs.counts(*shape)
    else:
        narrow, wide = entry.columns
        width = wide if variant == "wide" else narrow
        if variant == "many" and hasattr(entry.ours(k, width), "inverse_transform"):
            width = max(width, k + 5)
        # As many numbers, unless there would be few rows.
        X = inputs.measurements(max(min(n_rows, 5000), n_rows * narrow // width), width)
        X = X // 4 if entry.data == "levels" else inputs.with_gaps(X) if entry.data == "gaps" else X
    if variant in ("float32", "integers"):
        return X.astype(np.float32 if variant == "float32" else np.int64)
    if variant in ("frame", "files"):
        return pd.DataFrame(X).add_prefix("x")
    return _chunked(X) if variant in ("dask", "cluster") else X


def _takes(model: Any, X: Any) -> bool:
    if hasattr(model, "takes"):
        return model.takes(X)
    return not scipy.sparse.issparse(X) or get_tags(model).input_tags.sparse


def _chunked(X: Any) -> Any:
    chunks = -(-X.shape[0] // _CHUNKS), -1
    return dask.array.from_array(X, chunks, asarray=False, meta=X[:0]).persist()


def _as_it_is(X: Any) -> Any:
    return X


def _in_memory(X: Any, *others: Any) -> Any:
    """`X`, computed together with the others."""
    if is_lazy(X) and scipy.sparse.issparse(X._meta):
        return scipy.sparse.vstack(dask.compute(*X.to_delayed().ravel()), format="csr")
    return dask.compute(X, *others)[0] if is_lazy(X) else X


def _run(line: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if main(line):
            raise RuntimeError(f"dunsup {' '.join(line)} failed.")
