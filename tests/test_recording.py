"""`record`: a block's assignments, run again."""

import gc
from unittest.mock import patch

import numpy as np
import pytest
from support import assert_same, sample, samples

import etlpy as etl
from etlpy import driver
from etlpy.evaluator.recording import _Launches
from etlpy.memory.pool import pool_on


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


def graphs_launched(step):
    with patch.object(driver.gpu(), "call", wraps=driver.gpu().call) as call:
        step()
    return [each.args[0] for each in call.call_args_list].count("cuGraphLaunch")


def test_launches_on_the_gpu_become_one_graph(gpu):
    x, w = samples((96, 64), (64, 64))
    a, b = (etl.array(each, device="cuda") for each in (x, w))
    with etl.record() as step:
        total = advance(etl, a, b, 1)
    advance(np, x, w, 1)
    for _ in range(3):
        assert graphs_launched(step) == 1
        assert_same(total, advance(np, x, w, 1))
        assert_same(a, x)


LIBRARY_CALLS = {
    "gemm": ("cublas", lambda x: x @ x),
    "conv4": ("cudnn", lambda x: etl.ml.convolution_forward(x, x[:, :, :3, :3].copy())),
    "fft": ("cufft", lambda x: etl.fft_2d(x[0, 0])),
}


@pytest.mark.parametrize("family", LIBRARY_CALLS)
def test_a_recording_repeats_library_calls(family, real_gpu):
    impl, call = LIBRARY_CALLS[family]
    x = etl.array(sample((4, 4, 16, 16)), device="cuda")
    with etl.select(**{family: impl}):
        with etl.record() as step:
            x += 1
            result = call(x).eval()
            result *= 2
        for _ in range(2):
            assert graphs_launched(step) == (impl != "cufft")
            assert_same(result, call(x).eval() * 2)


def test_a_recording_repeats_a_solver_that_reads_its_status(real_gpu):
    x = etl.eye(300, device="cuda")
    with etl.record() as step:
        x *= 2
        inverse = etl.inv(x).eval()
        inverse *= 2
    step()
    step()
    assert_same(inverse, np.eye(300) / 4)


def test_a_check_of_indices_runs_between_two_graphs(gpu):
    x, indices = etl.zeros(3, device="cuda"), etl.array([2, 1, 0], device="cuda")
    with etl.record() as step:
        for number in range(7):
            x[...] = x[indices] if number == 3 else x + 1
    assert (graphs_launched(step), x.tolist()) == (2, [12] * 3)
    indices[0] = 3
    with pytest.raises(IndexError, match="index 3"):
        step()


def test_steps_that_cannot_be_captured_run_one_by_one(gpu):
    x, read = etl.zeros(3, device="cuda"), []
    launches = _Launches([lambda: x.__iadd__(1), lambda: read.append(x[:1].item())] * 2)
    assert (graphs_launched(launches), read) == (0, [1, 2])


def test_a_counter_indexes_reads_and_writes(device):
    a = np.arange(20.0).reshape(5, 4)
    x, k, log = (
        etl.array(a, device=device),
        etl.array(0, device=device),
        etl.zeros((5, 4), device=device),
    )
    totals = etl.zeros(5, device=device)
    with etl.record() as step:
        log[k] = x[k] * x[k, 1] + etl.take(x, -1 - k, 0)
        totals[k] += x[k, 1:].sum()
        k += 1
    for _ in range(4):
        step()
    assert_same(log, a * a[:, 1:2] + a[::-1])
    assert_same(totals, a[:, 1:].sum(1))
    with pytest.raises(IndexError):
        step()


def test_a_computed_scalar_indexes_reads_and_writes(device):
    scores, tally = etl.array([1.0, 5, 2], device=device), etl.zeros(3, "int32", device=device)
    order, best = etl.array([2, 0], device=device), etl.zeros((), "float32", device=device)
    with etl.record() as step:
        tally[2] = scores.argmin()
        tally[scores.argmax()] += 1
        best[...] = scores[order[0]] + scores.max()
    scores[0], order[0] = 7, 1
    step()
    assert (tally.tolist(), best.item()) == ([1, 1, 2], 12)


def test_a_graph_keeps_the_workspace_of_its_steps(gpu):
    taken = []
    launches = _Launches([lambda: taken.append(pool_on("cuda").take(1000).address)] * 3)
    launches()
    assert pool_on("cuda").take(1000).address not in taken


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


def test_no_write_to_a_row_at_a_counter_is_lost(device):
    log, k = etl.zeros((3, 2), device=device), etl.array(0, device=device)
    with etl.record() as step:
        for row in log[k], log[k, :][::-1]:
            with pytest.raises(TypeError, match=r"Write t\[k, ...\]"):
                row[1:] = 3
        row = log[k]
        row += 1
        log[k] *= 2
        first, second = log[k]
        log[k, 0] = first + second
        k += 1
    step()
    assert log.tolist() == [[4, 2], [4, 2], [0, 0]]
