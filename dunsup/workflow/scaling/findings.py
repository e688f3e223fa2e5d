"""What an experiment's records say: speed-up, efficiency and agreement, in tables and plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dunsup.engine.settings import format_size
from dunsup.estimator.pictures import Axis, Line, Plot
from dunsup.workflow.scaling.trials import Seating
from dunsup.workflow.summary import Passage, Table

# Runs of one problem differ in their cores alone or, under weak scaling, in their rows with them.
_PROBLEM = ["size", "block_size"]
_PARTS = ["reading", "computing", "scheduling"]
_GOOD_EFFICIENCY = 0.7


def table_of(records: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A row for each repeat, compared with the median of its problem on the fewest cores."""
    table = pd.DataFrame(records)
    place = list(table).index("peak_memory_bytes")
    for offset, (name, column) in enumerate(_gains(table, _is_weak(table)).items()):
        table.insert(place + offset, name, column)
    # Fits of the same rows in the same blocks must have the same bits.
    same = table.groupby(["rows", "block_size"])["result"].transform("first")
    table.insert(list(table).index("result") + 1, "agrees", table["result"] == same)
    return table


def passages(table: pd.DataFrame) -> Iterator[Passage]:
    """The medians, and how many cores are worth booking."""
    medians = _medians(table)
    header = ["rows", "blocks", "workers", "threads", "s / iteration", *_PARTS]
    rows = [
        [
            *(f"{row[key]:,.0f}" for key in header[:4]),
            f"{row['iteration_seconds']:.3g}",
            *(f"{row[f'{part}_seconds'] / row['iteration_seconds']:.0%}" for part in _PARTS),
            f"{row['speedup']:.2f}x",
            f"{row['efficiency']:.0%}",
            format_size(row["peak_memory_bytes"]),
        ]
        for _, row in medians.iterrows()
    ]
    yield Table([*header, "speed-up", "efficiency", "peak"], rows)
    largest = medians[medians["size"] == medians["size"].max()]
    if largest["cores"].nunique() > 1:
        efficient = largest[largest["efficiency"] >= _GOOD_EFFICIENCY]
        best = efficient.sort_values(["cores", "iteration_seconds"], ascending=[False, True]).iloc[
            0
        ]
        beyond = " More were not tried." * bool(best["cores"] == largest["cores"].max())
        yield (
            f"The most that is at least {_GOOD_EFFICIENCY:.0%} efficient on {best['rows']:,.0f} "
            f"rows: {Seating(int(best['workers']), int(best['threads']))}.{beyond}"
        )
    if table["agrees"].all() and not _is_weak(table):
        yield "All runs on the same rows and blocks have the same bits."


def plots(table: pd.DataFrame) -> list[Plot]:
    """Time, speed-up and efficiency against the cores, and where the time goes."""
    medians, title = _medians(table), f"{table['method'][0]}, {table['scaling'][0]} scaling"
    # With one number of cores, what was varied takes their place.
    across = next(
        (key for key in ("cores", "rows", "block_size") if medians[key].nunique() > 1), "cores"
    )
    x = Axis(across.replace("block_size", "block size in bytes"), log=True)
    series = list(_series(medians, across))

    def lines(column: str) -> list[Line]:
        return [Line(each[across], each[column], name, dots=True) for name, each in series]

    seconds, (name, last) = Axis("seconds", from_zero=True), series[-1]
    parts = [Line(last[across], last[f"{part}_seconds"], part, dots=True) for part in _PARTS]
    drawn = [
        Plot(f"An iteration: {title}", x, seconds, lines("iteration_seconds")),
        Plot(f"Where it goes{f': {name}' * bool(name)}", x, seconds, parts),
    ]
    if across == "cores":
        cores = medians["cores"].drop_duplicates().sort_values()
        ideal = Line(cores, cores / cores.min(), "ideal", dashed=True)
        share = Axis("efficiency", from_zero=True, percent=True)
        drawn += [
            Plot("Speed-up", x, Axis("speed-up", log=True), [*lines("speedup"), ideal]),
            Plot("Efficiency", x, share, lines("efficiency")),
        ]
    return drawn


def _is_weak(table: pd.DataFrame) -> bool:
    return table["scaling"][0] == "weak"


def _medians(table: pd.DataFrame) -> pd.DataFrame:
    keys = [*_PROBLEM, "cores", "workers", "threads"]
    medians = table.groupby(keys, as_index=False).median(numeric_only=True)
    return medians.assign(**_gains(medians, _is_weak(table)))


def _gains(runs: pd.DataFrame, is_weak: bool) -> dict[str, pd.Series]:
    """The speed-up and efficiency of runs, against the first seating of their problem."""
    problems = [runs[key] for key in _PROBLEM]
    firsts = runs.groupby(problems)[["workers", "threads", "cores"]].transform("first")
    is_base = (runs["workers"] == firsts["workers"]) & (runs["threads"] == firsts["threads"])
    base = runs["iteration_seconds"].where(is_base).groupby(problems).transform("median")
    gain, growth = base / runs["iteration_seconds"], runs["cores"] / firsts["cores"]
    speedup = gain * growth if is_weak else gain
    return {"speedup": speedup, "efficiency": speedup / growth}


def _series(medians: pd.DataFrame, across: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each line, and a name made of what sets it apart."""
    kinds = {
        "size": medians["size"].map("{:,} rows".format),
        "block_size": medians["block_size"].map(lambda size: f"blocks of {format_size(size)}"),
        "threads": medians["threads"]
        .map("{} threads each".format)
        .where(medians["workers"] > 0, "threads alone"),
    }
    if medians["workers"].nunique() == 1:  # The threads are then what makes the cores.
        del kinds["threads"]
    kinds.pop({"rows": "size"}.get(across, across), None)
    varied = [words for words in kinds.values() if words.nunique() > 1]
    names = [", ".join(words[index] for words in varied) for index in medians.index]
    for name, rows in medians.groupby(pd.Series(names), sort=False):
        yield str(name), rows.sort_values(across)
