"""The thread pool as Python sees it: how many threads to use, and the call that runs a job."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from etlpy import thresholds
from etlpy.codegen.cache import compiler_lock
from etlpy.targets.cpu import host, loader, scheduler
from etlpy.targets.cpu.natives import as_builtin, immortal_memory

MAXIMUM_THREADS = 256

_POOL_BYTES = (MAXIMUM_THREADS + 1) * scheduler.SEAT_BYTES

_thread_count: int | None = None


class Pool(NamedTuple):
    launch: Callable[[bytes], None]
    seats: int
    worker: int


def get_num_threads() -> int:
    """The most threads that one assignment uses, the calling thread included."""
    if _thread_count is not None:
        return _thread_count
    setting = os.environ.get("ETLPY_NUM_THREADS")
    if not setting:
        return set_count(min(host.usable_cores(), MAXIMUM_THREADS), "the number of cores")
    return set_count(int(setting) if setting.isdecimal() else setting, "ETLPY_NUM_THREADS")


def set_count(count: Any, origin: str) -> int:
    global _thread_count
    if not hasattr(count, "__index__") or not 1 <= count <= MAXIMUM_THREADS:
        raise ValueError(f"{origin}: {count!r} is not a whole number from 1 to {MAXIMUM_THREADS}.")
    _thread_count = int(count)
    return _thread_count


def threads_for(nanoseconds: float, parallel: bool | None) -> int:
    """How many threads repay their cost on work that takes one thread this long."""
    if parallel is None:
        return max(1, min(get_num_threads(), int(nanoseconds / thresholds.THREAD_NANOSECONDS)))
    return get_num_threads() if parallel else 1


def pool() -> Pool:
    with compiler_lock:
        return _start_pool()


@cache
def _start_pool() -> Pool:
    processor = host.processor()
    worker = loader.load(scheduler.emit_worker(processor), is_kernel=False)
    seats = immortal_memory(_POOL_BYTES)
    seats += -seats % scheduler.SEAT_BYTES
    # A child has none of the workers; blank seats make its first job start new ones.
    in_use = MAXIMUM_THREADS * scheduler.SEAT_BYTES
    os.register_at_fork(after_in_child=lambda: ctypes.memset(seats, 0, in_use))
    return Pool(as_builtin(scheduler.emit_launch(processor)), seats, worker)
