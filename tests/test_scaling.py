"""Work grows in proportion to a graph, and memory does not grow with the number of steps."""

import gc
import sys

import numpy as np
import pytest
from support import assert_same

import etlpy as etl
from etlpy import thresholds


def lines_run(action):
    """The work of `action` in lines of Python, which unlike its time is the same in every run."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        result = action()
    finally:
        sys.settrace(before)
    return count, result


def chain(size, length):
    x = result = etl.ones(length)
    for _ in range(size // 2):
        result = result * 0.5 + x
    return result


def wide(size, length):
    return etl.concatenate([etl.empty(length, "int8") for _ in range(size)])


@pytest.mark.parametrize("graph", [chain, wide])
def test_building_printing_and_planning_are_linear(graph):
    def work(size, length):
        building, e = lines_run(lambda: graph(size, length))
        others = [e.__repr__, e.tree, e.to_dot, lambda: etl.explain(e)]
        return np.array([building, *(lines_run(action)[0] for action in others)])

    # The first graph pays for compiling, and a new length keeps nodes and plans from being reused.
    graph(1000, 1001)
    assert (work(10_000, 1003) / work(1000, 1005) < 12).all()


@pytest.mark.parametrize(
    "step",
    [lambda e, x: e * x + 1, lambda e, x: e.cumsum(0), lambda e, x: e @ x, lambda e, x: e.T + 1],
)
def test_planning_is_linear_up_to_the_size_limit(step):
    def work(length):
        x = e = etl.ones((3, 3))
        for _ in range(length):
            e = step(e, x)
        return lines_run(lambda: etl.explain(e))[0]

    assert work(120) < 5 * work(30)


@pytest.mark.filterwarnings("ignore::etlpy.RecomputeWarning")
@pytest.mark.parametrize("step", [lambda e, x: e.cumsum(0), lambda e, x: e @ x])
def test_a_long_chain_of_stored_values_needs_no_deep_recursion(step):
    a = expected = np.array([[1, 2], [-1, 0]])
    x = actual = etl.array(a)
    for _ in range(thresholds.GRAPH_OPERATIONS + 10):
        actual, expected = step(actual, x), step(expected, a)
    assert_same(actual, expected)


def test_memory_is_flat_while_scalars_and_sizes_change():
    x, y = etl.ones(100_000), etl.empty(100_000)

    def memory_after(sizes):
        for size in sizes:
            y[:size] = x[:size] * (size / 7)
        gc.collect()
        return sys.getallocatedblocks()

    # It takes this long to fill the caches.
    full = 1000 + thresholds.CACHE_ENTRIES + 500
    first = memory_after(range(1000, full))
    with etl.counting() as counts:
        second = memory_after(range(full, full + 3000))
    assert second - first < 1000
    assert counts["kernel:compile"] < 5
