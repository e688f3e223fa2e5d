import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from dunsup.cli import main
from dunsup.engine import display


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def dunsup(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder. It must end with this status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", np.inf)  # Those follow the clock.

    def run(line, status=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def people(dunsup):
    """people.csv: three far-apart groups, with a text id and columns of very different scales."""
    random = np.random.default_rng(0)
    group = random.integers(3, size=600)
    values = (random.normal(size=(600, 3)) + 12 * np.eye(3)[group]) * [1, 1000, 0.01]
    table = pd.DataFrame(values, columns=["age", "income", "rate"])
    table.insert(0, "user", [f"{i:04}" for i in range(600)])
    table["w"] = random.integers(1, 4, size=600)
    table.to_csv("people.csv", index=False)
    return table


@pytest.fixture
def contents():
    """Every file and folder here, hidden ones too, with the files' bytes."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
