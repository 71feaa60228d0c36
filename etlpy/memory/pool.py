"""Blocks of memory that go back to a bounded pool when their last user lets go."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from etlpy import thresholds
from etlpy.counters import count, open_counters
from etlpy.driver import Driver, gpu
from etlpy.graph.layout import CACHE_LINE_BYTES, CPU
from etlpy.memory.addresses import address_of

# An address, and the object that frees it when it dies.
Allocation = tuple[int, object]

# The most blocks, and the largest share of its limit, that a device's pool sets aside.
_SET_ASIDE_BLOCKS, _SET_ASIDE_SHARE = 64, 1 / 8


class Block:
    __slots__ = ("address", "_size", "_pool")

    def __init__(self, pool: Pool, size: int, address: int) -> None:
        self.address = address
        self._size = size
        self._pool = pool

    def __del__(self) -> None:
        self._pool.put_back(self._size, self.address)

    def lend(self) -> None:
        """Note that another library may use it, and may still be doing so when it comes back."""
        self._pool.lend(self.address)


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
        if open_counters:
            count(self._counter)
        # Eight sizes to each doubling: nearby requests share blocks, and waste an eighth at most.
        step = 1 << (byte_count.bit_length() - 4) if byte_count >= 4096 else 256
        size = ((byte_count + step - 1) & -step) or step
        try:
            address = self._free[size].pop()
            self._free_bytes -= size
        except LookupError:
            address = self._obtain(size)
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

    def lend(self, address: int) -> None:
        """On the host, a library has finished with memory by the time that it lets go."""

    def empty(self) -> None:
        free, self._free, self._free_bytes = self._free, {}, 0
        for addresses in list(free.values()):
            while addresses:
                del self._owners[addresses.pop()]

    def _obtain(self, size: int) -> int:
        try:
            address, self._owners[address] = self._allocate(size)
        except MemoryError:
            self._make_room()
            address, self._owners[address] = self._allocate(size)
        return address

    def _make_room(self) -> None:
        self.empty()


class DevicePool(Pool):
    """etlpy's work runs in order, so a block may be reused while its last reader still runs.

    Another library's readers may be on any stream. Blocks that it had are set aside until there
    are enough of them to be worth waiting for the whole device.
    """

    def __init__(self, driver: Driver) -> None:
        limit = int(driver.memory_bytes * thresholds.DEVICE_POOL_SHARE)
        super().__init__(driver.allocate, limit, "gpu:allocate")
        self._driver = driver
        self._lent: set[int] = set()
        self._set_aside: list[tuple[int, int]] = []
        self._held: list[Block] | None = None

    @contextmanager
    def holding(self) -> Iterator[list[Block]]:
        """Collect the blocks that come back, for a graph that will go on using them."""
        with self._driver.lock:
            self._held = []
            try:
                yield self._held
            finally:
                self._held = None

    def lend(self, address: int) -> None:
        self._lent.add(address)

    def put_back(self, size: int, address: int) -> None:
        if (held := self._held) is not None:
            held.append(Block(self, size, address))
        elif address in self._lent and size <= self._limit:
            self._set_aside.append((size, address))
        else:
            self._lent.discard(address)
            Pool.put_back(self, size, address)

    def _obtain(self, size: int) -> int:
        sizes = [size for size, _ in self._set_aside]
        if len(sizes) >= _SET_ASIDE_BLOCKS or sum(sizes) > self._limit * _SET_ASIDE_SHARE:
            self._reclaim()
        return super()._obtain(size)

    def _make_room(self) -> None:
        self._reclaim()
        self.empty()

    def _reclaim(self) -> None:
        blocks, self._set_aside = self._set_aside, []
        self._driver.synchronize_device()
        for size, address in blocks:
            self._lent.discard(address)
            self.put_back(size, address)


def _allocate_on_host(size: int) -> Allocation:
    try:
        memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"The host cannot allocate {size:,} bytes.") from None
    return address_of(memory) + -address_of(memory) % CACHE_LINE_BYTES, memory


_host_pool = Pool(_allocate_on_host, thresholds.HOST_POOL_BYTES, "cpu:allocate")


def pool_on(device: str) -> Pool:
    return _host_pool if device == CPU else device_pool(gpu())


device_pool = cache(DevicePool)
