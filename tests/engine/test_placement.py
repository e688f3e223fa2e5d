from collections import Counter
from functools import reduce
from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from dunsup.engine import placement
from dunsup.engine.merging import Forest

THREADS = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 4), min_size=1)


class Bracketed(str):
    def merge(self, other):
        return Bracketed(f"({self} {other})")


def tree(leaves):
    half = 1 << (len(leaves) - 1).bit_length() - 1 if len(leaves) > 1 else 0
    return f"({tree(leaves[:half])} {tree(leaves[half:])})" if half else str(leaves[0])


@given(st.integers(1, 70).flatmap(lambda n: st.permutations(range(n))), st.integers(1, 9))
def test_any_order_and_grouping_merges_as_the_one_tree(order, n_runs):
    def merged(forests):
        return reduce(Forest.merge, forests)

    runs = placement.divided(order, n_runs)
    forest = merged(merged(Forest.of(block, Bracketed(block)) for block in run) for run in runs)
    assert forest.total() == tree(sorted(order))


@given(THREADS, st.data())
def test_blocks_are_evened_out_with_no_needless_move(threads, data):
    before = data.draw(st.lists(st.sampled_from(sorted(threads)), min_size=1, max_size=90))
    after = placement.balanced(before, threads)
    loads = Counter(after)
    ideal = len(before) / sum(threads.values())
    assert max(loads[worker] / threads[worker] for worker in threads) <= 1.04 * (ideal + 1)
    moves = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    assert not {old for old, _ in moves} & {new for _, new in moves}
    assert placement.balanced(after, threads) == after


@given(THREADS, st.integers(1, 20), st.data())
def test_runs_hold_each_block_once_and_stay_on_one_worker(threads, longest, data):
    homes = data.draw(st.lists(st.sampled_from(sorted(threads)), min_size=1, max_size=90))
    runs = placement.runs_at_home(homes, threads, longest, most_gaps=100)
    assert sorted(chain(*runs)) == list(range(len(homes)))
    assert all(len({homes[block] for block in run}) == 1 and len(run) <= longest for run in runs)
