"""Blocks of memory that go back to a bounded pool when their last user lets go."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from etlpy import thresholds
from etlpy.counters import count
from etlpy.driver import Driver, gpu
from etlpy.graph.layout import CACHE_LINE_BYTES, CPU
from etlpy.memory.addresses import address_of

# An address, and the object that frees it when it dies.
Allocation = tuple[int, object]


class Block:
    __slots__ = ("address", "_size", "_pool")

    def __init__(self, pool: Pool, size: int, address: int) -> None:
        self.address = address
        self._size = size
        self._pool = pool

    def __del__(self) -> None:
        self._pool.put_back(self._size, self.address)


class Pool:
    """It takes no lock, because the garbage collector may return a block at any moment."""

    def __init__(self, allocate: Callable[[int], Allocation], limit: int, counter: str) -> None:
        self._allocate = allocate
        self._limit = limit
        self._counter = counter
        # Blocks do not hold these: in a garbage cycle one would be freed before its block returned.
        self._owners: dict[int, object] = {}
        self._free: dict[int, list[int]] = {}
        self._free_bytes = 0

    def take(self, byte_count: int) -> Block:
        count(self._counter)
        # Eight sizes to each doubling: nearby requests share blocks, and waste an eighth at most.
        step = 1 << max(byte_count.bit_length() - 4, 8)
        size = (byte_count + step - 1) & -step or step
        try:
            address = self._free[size].pop()
            self._free_bytes -= size
        except LookupError:
            address, self._owners[address] = self._fresh(size)
        return Block(self, size, address)

    def put_back(self, size: int, address: int) -> None:
        if size > self._limit:
            del self._owners[address]
            return
        if self._free_bytes + size > self._limit:
            # Starting afresh lets the pool follow a program whose sizes change.
            self.empty()
        self._free.setdefault(size, []).append(address)
        self._free_bytes += size

    def empty(self) -> None:
        free, self._free, self._free_bytes = self._free, {}, 0
        for addresses in list(free.values()):
            while addresses:
                del self._owners[addresses.pop()]

    def _fresh(self, size: int) -> Allocation:
        try:
            return self._allocate(size)
        except MemoryError:
            self.empty()
            return self._allocate(size)


def _allocate_on_host(size: int) -> Allocation:
    try:
        memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"The host cannot allocate {size:,} bytes.") from None
    return address_of(memory) + -address_of(memory) % CACHE_LINE_BYTES, memory


_host_pool = Pool(_allocate_on_host, thresholds.HOST_POOL_BYTES, "cpu:allocate")


def pool_on(device: str) -> Pool:
    return _host_pool if device == CPU else _device_pool(gpu())


@cache
def _device_pool(driver: Driver) -> Pool:
    # All GPU work is on one stream, so a block may be reused while its last reader still runs.
    limit = int(driver.memory_bytes * thresholds.DEVICE_POOL_SHARE)
    return Pool(driver.allocate, limit, "gpu:allocate")
