"""Streams, devices and failures, as the driver sees them."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from simulated_gpu import simulated_gpu
from support import in_new_process

import etlpy as etl
from etlpy import driver

SIDE, OTHER = SimpleNamespace(cuda_stream=10), SimpleNamespace(cuda_stream=20)


def test_a_stream_that_takes_over_waits_once_for_the_one_before(api):
    x = etl.zeros(4, device="cuda")
    with etl.stream(SIDE):
        x += 1
        x += 1
        with etl.stream(OTHER):
            x += 1
        with etl.stream(SimpleNamespace(cuda_stream=30)):
            pass
        x += 1
    assert x.tolist() == [4] * 4
    assert api.waits == [(10, 0), (20, 10), (10, 20), (0, 10)]


def test_a_stream_is_local_to_its_thread_and_task(api):
    async def on(stream):
        with etl.stream(stream):
            await asyncio.sleep(0)
            return driver.gpu().stream

    async def both():
        return await asyncio.gather(on(SIDE), on(OTHER))

    assert asyncio.run(both()) == [10, 20]
    with etl.stream(SIDE), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: driver.gpu().stream).result() == 0


@pytest.mark.parametrize(
    ("source", "error"),
    [(7, TypeError), (None, TypeError), (SimpleNamespace(cuda_stream=2), ValueError)],
)
def test_only_a_stream_that_can_be_waited_for_is_taken(source, error, api):
    with pytest.raises(error, match="stream: "), etl.stream(source):
        pass


@pytest.mark.parametrize("index", [0, 1])
def test_a_process_uses_any_one_gpu(index, api):
    x = etl.ones(2, device=f"cuda:{index}")
    assert (x.device, x.__dlpack_device__()) == ("cuda", (2, index))
    assert etl.asarray(x, device=f"cuda:{index}") is x
    with pytest.raises(etl.DeviceError, match=f"already uses cuda:{index}"):
        x.to(f"cuda:{1 - index}")
    assert (x + etl.ones(2, device="cuda")).tolist() == [2, 2]


def test_a_gpu_that_does_not_exist_is_refused(api):
    with pytest.raises(etl.DeviceError, match="no cuda:2"):
        etl.ones(2, device="cuda:2")
    with pytest.raises(ValueError, match="No device is called 'cuda:x'"):
        etl.ones(2, device="cuda:x")
    assert etl.ones(2, device="cuda:1").tolist() == [1, 1]


def test_the_pool_is_emptied_before_memory_runs_out(api):
    etl.empty(2**20, "int8", device="cuda")
    etl.empty(2**19, "int8", device="cuda").__dlpack__()
    api.capacity = 2**21
    x = etl.empty(2**21, "int8", device="cuda")
    with pytest.raises(MemoryError, match=r"int8 of shape \(1024,\).* 1,024 bytes: 0 of"):
        etl.empty(1024, "int8", device="cuda")
    del x
    assert etl.ones(2, device="cuda").tolist() == [1, 1]


def test_running_out_of_memory_for_a_mirror_writes_nothing(api):
    a, b = etl.ones(1024), etl.ones(1024)
    before, api.capacity = a + b, 12_000
    with pytest.raises(MemoryError), etl.gpu():
        etl.assign((a, b), (2.0, 3.0))
    assert a.tolist() == b.tolist() == [1] * 1024
    assert before.tolist() == [2] * 1024


def test_filling_the_gpu_leaves_it_usable(real_gpu):
    gpu, blocks = driver.gpu(), []
    with pytest.raises(MemoryError, match="are free"):
        for _ in range(9):
            blocks.append(etl.empty(gpu.memory_bytes // 8, "int8", device="cuda"))
    blocks.clear()
    assert etl.ones(gpu.memory_bytes // 2, "int8", device="cuda")[-1] == 1


def fork_with_work_ready():
    with simulated_gpu() if driver.gpu_obstacle() else nullcontext():
        x = etl.ones(2, device="cuda")
        with etl.record() as step:
            for _ in range(4):
                x += 1
        step()
        if not os.fork():
            for use in (step, x.tolist, x.__dlpack__, lambda: x.fill(1), etl.synchronize):
                with pytest.raises(etl.DeviceError, match="'spawn'"):
                    use()
            os._exit((etl.ones(2) + 1).tolist() != [2, 2])
        assert os.wait()[1] == 0
        assert x.tolist() == [9, 9]


def test_every_use_after_fork_says_to_spawn(gpu):
    in_new_process(fork_with_work_ready)


@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_an_index_out_of_range_raises_and_leaves_the_gpu_usable(index, gpu):
    x, y = etl.arange(4.0, device="cuda"), etl.zeros(2, device="cuda")
    indices = etl.array(np.array([0, index]), device="cuda")
    with pytest.raises(IndexError, match=f"index {index} "):
        y[...] = x[indices]
    with pytest.raises(IndexError, match=f"index {index} "):
        x[indices] = 9
    assert (x.tolist(), y.tolist()) == ([0, 1, 2, 3], [0, 0])
