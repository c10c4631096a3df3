"""A quick run of tests/differential."""

from tests.differential.cases import PLUGINS, Case
from tests.differential.comparison import Comparison


def test_with_equal_load_our_node_is_one_that_kube_scheduler_scores_highest(plane):
    comparison = Comparison()
    for seed in range(3):
        comparison.add(plane, Case(seed, 80))
    assert comparison.differences[:1] == []
    assert comparison.cases > 150 > 10 * comparison.undecided
    assert all(comparison.wrong_without[plugin] for plugin in PLUGINS), comparison.wrong_without
