"""`record`: a block's assignments, run again."""

import gc

import numpy as np
import pytest
from support import assert_same, samples

import etlpy as etl


def advance(lib, x, w, rate):
    """With a product, a temporary, an overlap, a reduction and an element."""
    hidden = lib.maximum(x @ w, 0) @ w
    x[1:] = x[:-1] + hidden[1:] * rate
    x -= x.max() - x[0, 0]
    scratch = lib.zeros_like(x)
    scratch += x % 5
    x[...] = scratch
    return x.sum()


def test_each_call_repeats_the_block_on_the_present_values(device):
    x, w = samples((6, 4), (4, 4))
    a, b, rate = (etl.array(each, device=device) for each in (x, w, np.float32(1)))
    with etl.record() as step:
        total = advance(etl, a, b, rate)
    assert_same(total, advance(np, x, w, 1))
    del b
    gc.collect()
    for number in range(2, 6):
        rate[...] = number
        step()
        assert_same(total, advance(np, x, w, number))
        assert_same(a, x)


def test_a_call_makes_older_expressions_stale():
    x = etl.ones(3)
    with etl.record() as step:
        x += 1
    e = x * 2
    step()
    with pytest.raises(etl.StaleError):
        e.eval()


def test_shared_arrays_and_indices_are_read_and_checked_again():
    indices, table = np.array([0, 2]), etl.arange(4.0)
    with etl.record() as step:
        rows = etl.embedding_lookup(indices, table[:, None]).eval()
    indices[0] = 3
    step()
    assert_same(rows, [[3.0], [2.0]])
    indices[0] = 4
    with pytest.raises(IndexError, match="index 4"):
        step()


def test_data_that_moved_to_the_other_device_is_fetched(gpu):
    x = etl.ones(3)
    with etl.record() as step:
        x *= 2
    with etl.gpu():
        x += 1
    step()
    assert_same(x, [6.0] * 3)


def test_recordings_nest_and_keep_their_blocks_and_counters():
    x = etl.ones(3)
    with etl.record() as outer:
        with etl.select(elementwise="std"), etl.record() as inner:
            x += 1
        inner()
        x *= 2
    with etl.counting() as counts:
        outer()
    assert_same(x, [16.0] * 3)
    assert (counts["impl:std"], counts["impl:vec"]) == (2, 1)


@pytest.mark.parametrize(
    "read", [lambda x: float(x.sum()), np.asarray, lambda x: x[x > 0], lambda x: bool(x[0] > 0)]
)
def test_reading_a_value_inside_the_block_raises(read):
    x = etl.ones(3)
    with pytest.raises(RuntimeError, match="inside record"), etl.record() as step:
        read(x)
    read(x)
    with pytest.raises(RuntimeError, match="after its block"):
        step()
