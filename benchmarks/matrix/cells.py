"""The cells of an entry: a usual job, and that job with one thing changed."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import get_tags

from benchmarks.matrix import inputs
from benchmarks.matrix.entries import Entry, Maker
from dunsup.cli import main
from dunsup.engine.inputs import is_lazy
from dunsup.workflow.methods import Method, flag_of

VARIANTS = (
    *("usual", "1k-rows", "10x-rows", "wide", "many", "float32", "integers"),
    *("csr", "frame", "dask", "files", "cluster"),
)
_SMALL, _CHUNKS = 1000, 9


class Cell(NamedTuple):
    way: str
    ours: Callable[[], Any]
    peers: list[Callable[[], Any]]


def cells(entry: Entry, variant: str) -> Iterator[Cell]:
    """The fit, which must be run first, and then each way to apply it."""
    k = (entry.parts or (0, 0))[variant == "many"]
    if (X := _rows(entry, variant, k)) is None:
        return
    guidance = _guidance(entry, len(X) if isinstance(X, list) else X.shape[0])
    if variant == "files":
        yield from _through_files(entry, k, X, guidance)
        return
    peers = [(entry.peer, _in_memory)] if entry.peer and variant != "cluster" else []
    if entry.on_dask and variant in ("dask", "cluster"):
        peers.append((entry.on_dask, _as_it_is))
    contenders = [(make(k), given) for make, given in [(entry.ours, _as_it_is), *peers]]
    if variant == "csr":
        if not get_tags(contenders[0][0]).input_tags.sparse:
            return
        contenders[1:] = [(_for_sparse(model), given) for model, given in contenders[1:]]
        contenders[1:] = [each for each in contenders[1:] if get_tags(each[0]).input_tags.sparse]

    def cell(way: str, rows: Callable[[Any], Any], **arguments: Any) -> Cell:
        ours, *others = (
            _call(getattr(model, way), given, rows(model), arguments)
            for model, given in contenders
            if hasattr(model, way)
        )
        return Cell(way, ours, others)

    yield cell("fit", lambda _: X, **guidance)
    for way in entry.ways:
        if way != "inverse_transform":
            yield cell(way, lambda _: X)
        elif variant != "csr":
            yield cell(
                way, lambda model: _kept(model.transform(X if variant != "dask" else X.compute()))
            )


def _rows(entry: Entry, variant: str, k: int) -> Any:
    """The input, or None if the variant is the usual job or makes no sense."""
    n_rows = {"1k-rows": _SMALL, "10x-rows": 10 * entry.rows}.get(variant, entry.rows)
    if variant == "many" and not entry.parts:
        return None
    if entry.data == "text":
        is_apt = variant in ("usual", "1k-rows", "10x-rows", "frame")
        texts = inputs.documents(n_rows) if is_apt else None
        return pd.Series(texts) if variant == "frame" else texts
    if entry.data == "counts":
        if variant in ("csr", "frame", "files"):
            return None
        X = inputs.counts(n_rows, inputs.SPARSE_COLUMNS * (20 if variant == "wide" else 1))
    elif variant == "csr":
        return inputs.counts(max(_SMALL, n_rows // 10)) if entry.data == "measurements" else None
    else:
        narrow, wide = entry.columns
        width = wide if variant == "wide" else narrow
        if variant == "many" and hasattr(entry.ours(k), "inverse_transform"):
            width = max(width, k + 5)
        # As many numbers, unless there would be few rows.
        X = inputs.measurements(max(min(n_rows, 5000), n_rows * narrow // width), width)
        X = X // 4 if entry.data == "levels" else X
    if variant in ("float32", "integers"):
        return X.astype(np.float32 if variant == "float32" else np.int64)
    if variant in ("frame", "files"):
        return pd.DataFrame(X).add_prefix("x")
    if variant in ("dask", "cluster"):
        chunks = -(-X.shape[0] // _CHUNKS), -1
        return dask.array.from_array(X, chunks, asarray=False, meta=X[:0]).persist()
    return X


def _guidance(entry: Entry, n_rows: int) -> dict[str, Any]:
    y = inputs.few_labels(n_rows)
    if entry.guidance == "pairs":
        pairs = np.arange(200).reshape(-1, 2)
        alike = y[pairs[:, 0]] == y[pairs[:, 1]]
        return {"must_link": pairs[alike], "cannot_link": pairs[~alike]}
    return {"y": y} if entry.guidance else {}


def _for_sparse(model: Any) -> Any:
    return model.set_params(with_mean=False) if "with_mean" in model.get_params() else model


def _as_it_is(X: Any) -> Any:
    return X


def _in_memory(X: Any) -> Any:
    if is_lazy(X) and scipy.sparse.issparse(X._meta):
        return scipy.sparse.vstack(dask.compute(*X.to_delayed().ravel()), format="csr")
    return X.compute() if is_lazy(X) else X


def _kept(result: Any) -> Any:
    return result.persist() if is_lazy(result) else result


def _call(method: Any, given: Any, X: Any, arguments: dict[str, Any]) -> Callable[[], Any]:
    def call() -> None:
        result = method(given(X), **arguments)
        for part in result if isinstance(result, tuple) else [result]:
            _in_memory(part)

    return call


def _through_files(
    entry: Entry, k: int, X: pd.DataFrame, guidance: dict[str, Any]
) -> Iterator[Cell]:
    """`fit --write` of Parquet in this process, against pandas with the peer."""
    model = entry.ours(k)
    defaults = {name: option.default for name, option in Method(type(model)).options.items()}
    options = [
        f"{flag_of(name)}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
        for name, value in model.get_params(deep=False).items()
        if name in defaults and value != defaults[name]
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, target = folder / "rows.parquet", folder / "results.parquet"
        X.assign(**({"y": guidance["y"]} if "y" in guidance else {})).to_parquet(source)
        options += ["--labels=y"] * ("y" in guidance)
        for kind in guidance.keys() - {"y"}:
            np.savetxt(folder / f"{kind}.csv", guidance[kind], "%d", ",")
            options.append(f"{flag_of(kind)}={folder / kind}.csv")
        line = [
            "fit",
            model.method,
            str(source),
            *options,
            f"--write={target}",
            "--overwrite",
            "--quiet",
        ]

        def ours() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                if main(line):
                    raise RuntimeError(f"dunsup {' '.join(line)} failed.")

        def theirs(make: Maker) -> None:
            rows = pd.read_parquet(source).drop(columns="y", errors="ignore")
            peer = make(k).fit(rows, **guidance)
            result = getattr(peer, entry.ways[0])(rows) if entry.ways else peer.labels_
            result = np.column_stack(result) if isinstance(result, tuple) else result
            pd.DataFrame(result).add_prefix("c").to_parquet(target)

        yield Cell("fit --write", ours, [lambda: theirs(entry.peer)] if entry.peer else [])
