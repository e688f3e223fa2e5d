"""Which worker has which cached block, and which blocks share a task. It changes no result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

# Moving blocks takes the time of a few passes, so a small gain is not worth it.
_WORTH_MOVING = 1.04


def balanced(homes: Sequence[str], threads: Mapping[str, int]) -> list[str]:
    """Each block's worker, in proportion to the workers' threads and with the fewest moves."""
    held: dict[str, list[int]] = {worker: [] for worker in threads}
    for block, home in enumerate(homes):
        held[home].append(block)
    quotas = _quotas(len(homes), threads, {worker: len(held[worker]) for worker in held})
    now = max(len(held[worker]) / threads[worker] for worker in threads)
    if now <= _WORTH_MOVING * max(quotas[worker] / threads[worker] for worker in threads):
        return list(homes)
    surplus = iter(sorted(block for w, blocks in held.items() for block in blocks[quotas[w] :]))
    moved = {next(surplus): w for w, blocks in held.items() for _ in range(quotas[w] - len(blocks))}
    return [moved.get(block, home) for block, home in enumerate(homes)]


def runs_at_home(
    homes: Sequence[str], threads: Mapping[str, int], longest: int, most_gaps: int
) -> list[list[int]]:
    """The blocks of each worker in equal runs, of which each of its threads gets as many."""
    held = defaultdict(list)
    for block, home in enumerate(homes):
        held[home].append(block)
    runs = []
    for home, blocks in held.items():
        gaps = sum(after != before + 1 for before, after in pairwise(blocks))
        least, n_threads = max(len(blocks) / longest, gaps / most_gaps, 1), threads.get(home, 1)
        runs += divided(blocks, n_threads * int(-(-least // n_threads)))
    return sorted(runs)


def divided(blocks: Sequence[int], count: int) -> list[list[int]]:
    """At most this many runs of about equal length."""
    cuts = dict.fromkeys(len(blocks) * part // count for part in range(count + 1))
    return [list(blocks[start:stop]) for start, stop in pairwise(cuts)]


def _quotas(n_blocks: int, threads: Mapping[str, int], held: Mapping[str, int]) -> dict[str, int]:
    total = sum(threads.values())
    quotas = {worker: n_blocks * count // total for worker, count in threads.items()}
    # What is left over goes where it delays a pass least, and else stays where it is.
    ranked = sorted(threads, key=lambda w: ((quotas[w] + 1) / threads[w], -held[w]))
    for worker in ranked[: n_blocks - sum(quotas.values())]:
        quotas[worker] += 1
    return quotas
