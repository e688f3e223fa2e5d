"""Model files: an estimator or a pipeline of them as a Zarr group, with no pickle."""

import importlib
import importlib.metadata
import platform
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, settings
from dunsup.engine.inputs import as_dataset, from_stored, is_lazy
from dunsup.estimator.base import Estimator
from dunsup.storage.atomic import PathLike, names_folder, staged
from dunsup.storage.locations import Location
from dunsup.storage.records import StoredRows, Streamed, read_record, write_record

FORMAT_VERSION = 1

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "scikit-learn", "pyarrow", "zarr")


class ModelFile(NamedTuple):
    """What a model file holds."""

    model: Any
    reading: dict[str, Any]
    """The options that the command line read the training files with."""
    making: Mapping[str, Any] = {}
    """How it was made: the `versions`, and from the command line its settings and inputs."""


def save(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Store a fitted estimator, or a `Pipeline` of them, as a Zarr group.

    The file is whole or absent, and holds no code. Lazy attributes, such as `labels_` of a lazy
    input, are left out, but for the rows that a model is made of, which are streamed into the file.
    A model that holds a function or a foreign estimator is refused.
    """
    with staged(path if names_folder(path) else f"{path}/", overwrite=overwrite) as (draft,):
        write_model(ModelFile(model, {}), draft)


def load(path: PathLike) -> Any:
    """Open a model that `save` or the command line has stored. No code is run from the file."""
    return read_model(path).model


def public_estimators() -> dict[str, type[Estimator]]:
    """The estimators among the package's public names."""
    package = importlib.import_module("dunsup")
    classes = {name: getattr(package, name) for name in package.__all__ if name[0].isupper()}
    return {name: kind for name, kind in classes.items() if issubclass(kind, Estimator)}


def steps_of(model: Any) -> list[tuple[str, Any]]:
    """The named steps of a pipeline that do something, or a lone estimator as one step."""
    if not isinstance(model, Pipeline):
        return [("", model)]
    return [(name, step) for name, step in model.steps if step not in (None, "passthrough")]


def versions() -> dict[str, str]:
    """The releases that results depend on."""
    own = {"dunsup": importlib.import_module("dunsup").__version__}
    libraries = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return own | {"python": platform.python_version()} | libraries


def write_model(file: ModelFile, path: Location) -> None:
    """Write a model file at a path that does not exist yet."""
    record = {
        "pipeline": isinstance(file.model, Pipeline),
        "steps": [_step_record(name, step) for name, step in steps_of(file.model)],
        "reading": file.reading,
        "making": {"versions": versions(), **file.making},
    }
    try:
        write_record(path, record, kind="model", version=FORMAT_VERSION)
    except TypeError as error:
        raise ValueError(
            f"The model cannot be saved: {error}, and a model file holds only data."
        ) from None


def read_model(path: PathLike) -> ModelFile:
    """Read a model file."""
    record = read_record(path, kind="model", version=FORMAT_VERSION)
    try:
        steps = [(step["name"], _restore(step, path)) for step in record["steps"]]
        _, first = steps[0]
        model = Pipeline(steps) if record["pipeline"] else first
        return ModelFile(model, {**record["reading"]}, {**record["making"]})
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}.") from error


def _step_record(name: str, step: Any) -> dict[str, Any]:
    kind = type(step)
    if public_estimators().get(kind.__name__) is not kind:
        raise ValueError(
            f"The model cannot be saved: {kind.__module__}.{kind.__name__} is not one of dunsup's "
            "estimators, and a model file holds no code."
        )
    check_is_fitted(step)
    parameters = step.stored_parameters()
    for key, value in parameters.items():
        if isinstance(value, np.random.RandomState | np.random.Generator):
            parameters[key] = None
        elif hasattr(value, "__array__") and np.ndim(value) > 0:
            parameters[key] = np.asarray(value)
    fitted = {
        key: _streamed(value) if is_lazy(value) else value
        for key, value in vars(step).items()
        if _is_fitted(key) and (key in step.model_rows or not is_lazy(value))
    }
    return {"name": name, "estimator": kind.__name__, "parameters": parameters, "fitted": fitted}


def _restore(step: dict[str, Any], path: PathLike) -> Estimator:
    kind = public_estimators().get(step["estimator"])
    if kind is None:
        raise ValueError(f"{path} holds a {step['estimator']!r}, which this dunsup does not have.")
    estimator = kind(**step["parameters"])
    for key in filter(_is_fitted, step["fitted"]):
        value = step["fitted"][key]
        setattr(estimator, key, _opened(value) if isinstance(value, StoredRows) else value)
    return estimator


def _streamed(rows: Dataset) -> Streamed:
    shape = rows.n_rows, *rows.schema.row_shape
    return Streamed(shape, rows.dtype, rows.stream(attrgetter("values")))


def _opened(rows: StoredRows) -> Dataset:
    """A model's rows. More than a block of them stay in the file until they are needed."""
    return as_dataset(rows[:]) if rows.nbytes <= settings.block_size() else from_stored(rows)


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")
