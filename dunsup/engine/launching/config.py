"""Cluster configurations: the keys of each kind, and reading them from YAML."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import dask.config
import yaml
from dask.utils import parse_timedelta

from dunsup.engine import settings
from dunsup.wording import nearest

_ADDRESS = re.compile(r"\w+://.+|[\w.\-]+:\d+")
# Only a name this near to a known one is taken for a slip, since not all settings have defaults.
_SLIP = 0.9


def _key(parse: Callable[[Any], Any], default: Any = None) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse})


def _count(value: Any) -> int:
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError("it must be a whole number of at least 1")
    return int(value)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("it must be one line of text")
    return str(value)


def _lines(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _duration(value: Any) -> float:
    try:
        return parse_timedelta(_text(value))
    except (ValueError, KeyError, OverflowError, IndexError):
        raise ValueError("write a duration like 90s, 10m or 2h") from None


def _size(value: Any) -> int:
    if (nbytes := settings.parse_size(_text(value))) < 10**6:
        raise ValueError("give its unit, as in 16GB")
    return nbytes


def _dask_settings(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("it must hold Dask settings, each as name: value")
    flat = dict(_flattened(value))
    known = [*(name for name, _ in _flattened(dask.config.merge(*dask.config.defaults)))]
    for name in flat:
        spelt, names = name.replace("_", "-"), [*known, *settings.NAMES]
        if spelt not in names and (near := nearest(spelt, names, _SLIP)):
            raise ValueError(f'"{name}" is no setting. Did you mean "{near}"?')
    return flat


@dataclass(frozen=True, kw_only=True)
class Joined:
    """A scheduler that already runs."""

    address: str | None = _key(_text)
    scheduler_file: str | None = _key(_text)
    wait: float | None = _key(_duration)
    dask: dict[str, Any] | None = _key(_dask_settings)

    def __post_init__(self) -> None:
        if (self.address is None) == (self.scheduler_file is None):
            raise ValueError('give either "address" or "scheduler-file".')


@dataclass(frozen=True, kw_only=True)
class Local:
    """Worker processes on this machine."""

    workers: int | None = _key(_count)
    threads: int | None = _key(_count)
    memory: int | None = _key(_size)
    scratch: str | None = _key(_text)
    dashboard: int | None = _key(_count)
    dask: dict[str, Any] | None = _key(_dask_settings)


@dataclass(frozen=True, kw_only=True)
class Remote(Local):
    """Workers on other hosts, with the scheduler in this process."""

    python: str | None = _key(_text)
    interface: str | None = _key(_text)
    scheduler_host: str | None = _key(_text)
    wait: float | None = _key(_duration)


@dataclass(frozen=True, kw_only=True)
class Ssh(Remote):
    """A worker on each of some hosts, started by the system's `ssh`."""

    hosts: tuple[str, ...] = _key(_lines, ())
    ssh_options: tuple[str, ...] = _key(_lines, ())

    def __post_init__(self) -> None:
        if not self.hosts:
            raise ValueError('"hosts" must list at least one host.')


@dataclass(frozen=True, kw_only=True)
class Batch(Remote):
    """A batch job for each worker."""

    queue: str | None = _key(_text)
    account: str | None = _key(_text)
    walltime: str | None = _key(_text)
    setup: tuple[str, ...] = _key(_lines, ())
    directives: tuple[str, ...] = _key(_lines, ())
    shared_folder: str | None = _key(_text)
    logs: str | None = _key(_text)

    def __post_init__(self) -> None:
        for name in ("workers", "threads", "memory"):
            if getattr(self, name) is None:
                raise ValueError(f'"{name}" is missing. A batch job has to book it.')


class Slurm(Batch):
    """Jobs of SLURM."""


class Pbs(Batch):
    """Jobs of PBS."""


Config: TypeAlias = Joined | Local
_KINDS: dict[str, Any] = {
    "local": Local,
    "ssh": Ssh,
    "slurm": Slurm,
    "pbs": Pbs,
    "running": Joined,
}


def read_config(given: str | os.PathLike[str] | Mapping[str, Any]) -> Config:
    """The configuration in a YAML file or a mapping, or that of a scheduler's address."""
    if isinstance(given, Mapping):
        return _checked(given, "The cluster's configuration")
    path = Path(given).expanduser()
    if _ADDRESS.fullmatch(name := os.fspath(given)) and not path.exists():
        return Joined(address=name)
    if not path.is_file():
        raise FileNotFoundError(
            f"{name} is neither a cluster's configuration file nor an address like tcp://host:8786."
        )
    try:
        content = path.read_bytes()
        # A few aliases can stand for more values than any memory holds.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
            raise ValueError("it has an alias, such as *name. Write the value out")
        # YAML would take the walltime 12:00:00 and the account 0123 for numbers.
        keys, typed = yaml.load(content, yaml.BaseLoader), yaml.safe_load(content)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{name} is not YAML that dunsup reads: {' '.join(str(error).split())}."
        ) from None
    if not isinstance(keys, dict):
        raise ValueError(f"{name} holds no keys. Start from a file of cluster_configs/.")
    given = {key: value for key, value in keys.items() if typed.get(key, value) is not None}
    return _checked(given | {"dask": typed.get("dask")}, name)


def resized(config: Config, **counts: int | None) -> Config:
    """The configuration with these numbers of `workers` and `threads`, where they are given."""
    changes: Any = {name: count for name, count in counts.items() if count is not None}
    if changes and isinstance(config, Joined):
        raise ValueError(
            "A running scheduler has the workers that it has. To choose their number, name a "
            "configuration that starts them."
        )
    return dataclasses.replace(config, **changes)


def expanded(path: str) -> str:
    """A configuration's path, with the variables and the home folder of this host filled in."""
    return str(Path(os.path.expandvars(path)).expanduser())


def _checked(given: Mapping[str, Any], source: str) -> Config:
    values = {_spelt(key): value for key, value in given.items() if value is not None}
    if (kind := _KINDS.get(_spelt(values.pop("kind", "")))) is None:
        raise ValueError(f'{source}: "kind" must be one of {", ".join(_KINDS)}.')
    fields = {_spelt(field.name): field for field in dataclasses.fields(kind)}
    parsed = {}
    for key, value in values.items():
        if key not in fields:
            raise ValueError(f'{source}: "{key}" is no key of this kind. {_nearest(key, fields)}')
        try:
            parsed[fields[key].name] = fields[key].metadata["parse"](value)
        except ValueError as error:
            shown = "" if key == "dask" else f" cannot be {value!r}"
            ending = "" if str(error).endswith((".", "?")) else "."
            raise ValueError(f'{source}: "{key}"{shown}: {error}{ending}') from None
    try:
        return kind(**parsed)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _spelt(key: object) -> str:
    return str(key).strip().lower().replace("_", "-")


def _nearest(key: str, known: Iterable[str]) -> str:
    near = nearest(key, known)
    return f'Did you mean "{near}"?' if near else f"Its keys are {', '.join(known)}."


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
