"""etlpy inside a host program. Each scenario has its own process, in case it crashes or hangs."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, in_new_process, sample

import etlpy as etl


def doubles(k, rounds=1):
    """Whether an assignment that is large enough for the pool gives the right answer."""
    x, y = etl.full(10**6, k), etl.zeros(10**6, int)
    for _ in range(rounds):
        y[...] = x * 2
    return bool((y.numpy() == 2 * k).all())


def eight_python_threads():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(doubles, range(8), [20] * 8))


def python_threads_writing_to_one_tensor():
    sys.setswitchinterval(1e-5)
    matrix = etl.zeros((8, 300))

    def work(row):
        for column in range(300):
            held = matrix[row] + 1
            matrix[row, column] = column
            with pytest.raises(etl.StaleError):
                held.eval()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert_same(matrix, np.tile(np.arange(300.0), (8, 1)))


def process_pool(method):
    assert doubles(1)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert all(pool.map(doubles, range(4)))
    assert doubles(2)


def start_busy_thread():
    threading.Thread(target=doubles, args=(1, 10**9), daemon=True).start()


def fork_while_another_thread_computes():
    start_busy_thread()
    for _ in range(3):
        process_pool("fork")


def exit_while_another_thread_computes():
    assert doubles(1)
    start_busy_thread()
    time.sleep(0.1)


def idle_workers_sleep():
    def is_idle():
        used = time.process_time()
        time.sleep(0.1)
        return time.process_time() - used < 0.01

    assert doubles(1)
    assert any(is_idle() for _ in range(100))
    assert doubles(2)


def more_threads_than_cores():
    for count in (64, 2, 33, 1):
        etl.set_num_threads(count)
        assert doubles(count, rounds=10)


def ctrl_c():
    assert doubles(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            doubles(1, rounds=10**9)
        assert doubles(2)


def beside_numba_and_blas():
    import numba

    total = numba.njit(lambda values: values.sum())
    a = sample((256, 256))
    for _ in range(20):
        assert total(etl.relu(etl.matmul(a, a) + 1).numpy()) == total((a @ a + 1).clip(0))


@pytest.mark.parametrize(
    "scenario",
    [
        eight_python_threads,
        python_threads_writing_to_one_tensor,
        fork_while_another_thread_computes,
        exit_while_another_thread_computes,
        idle_workers_sleep,
        more_threads_than_cores,
        ctrl_c,
        beside_numba_and_blas,
    ],
)
def test_host_programs(scenario):
    in_new_process(scenario, ETLPY_NUM_THREADS=4, OPENBLAS_NUM_THREADS=2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools(method):
    in_new_process(process_pool, method, ETLPY_NUM_THREADS=4)


def print_thread_count():
    try:
        print(etl.get_num_threads())
    except ValueError as error:
        print(error)


@pytest.mark.parametrize(
    ("setting", "output"), [("5", "5\n"), ("many", "ETLPY_NUM_THREADS: 'many' is not")]
)
def test_the_environment_sets_the_thread_count(setting, output):
    assert in_new_process(print_thread_count, ETLPY_NUM_THREADS=setting).startswith(output)


def print_thread_count_on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print_thread_count()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_thread_count_respects_affinity():
    assert in_new_process(print_thread_count_on_one_core, ETLPY_NUM_THREADS="") == "1\n"
