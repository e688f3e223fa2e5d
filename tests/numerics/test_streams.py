import numpy as np
import scipy.stats

from dunsup.numerics.streams import branch, uniforms


def test_a_draw_depends_on_its_position_and_not_on_the_cut():
    np.testing.assert_array_equal(uniforms(7, 0, 100)[40:], uniforms(7, 40, 60))


def test_branches_are_uniform_and_independent():
    first, second = (uniforms(branch(0, "start", index), 0, 100_000) for index in range(2))
    assert scipy.stats.kstest(first, "uniform").pvalue > 0.001
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.015
