"""Memory that other libraries can reach.

Such storages are listed by address, so that all wraps of one buffer, however they arrive, are views
of one storage with one history.
"""

import os
import threading
from bisect import bisect_left, bisect_right
from operator import itemgetter
from weakref import ref

from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node
from etlpy.memory.addresses import Array, address_of, array_at
from etlpy.memory.leaves import View, node_for
from etlpy.memory.pool import Block
from etlpy.memory.storage import Storage


class _Registry:
    """Disjoint address ranges in order. Dead entries are dropped when they are next met."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._entries: list[tuple[int, int, ref[Storage]]] = []
        self._sweep_at = 64

    def storage_for(self, low: int, high: int, owner: object) -> tuple[Storage, int]:
        """The storage that covers this range, and its shift. It joins those that it touches."""
        parts = []
        for start, stop, entry in self._entries[self._touching(low, high)]:
            if storage := entry():
                if start <= low and high <= stop:
                    return storage, start - storage.low
                parts.append(storage)
        low, high = min([low, *(p.low for p in parts)]), max([high, *(p.high for p in parts)])
        # Ranges that overlap lie in one allocation, so any one owner keeps all of it alive.
        joined = Storage(self._device, low, high, parts[0].owner if parts else owner)
        for part in parts:
            joined.absorb(part)
        self.add(joined, 0)
        return joined, 0

    def add(self, storage: Storage, shift: int) -> None:
        storage.shared = True
        low, high = storage.low + shift, storage.high + shift
        self._entries[self._touching(low, high)] = [(low, high, ref(storage))]
        if len(self._entries) > self._sweep_at:
            self._entries = [each for each in self._entries if each[2]()]
            self._sweep_at = 2 * len(self._entries) + 64

    def _touching(self, low: int, high: int) -> slice:
        first = bisect_right(self._entries, low, key=itemgetter(1))
        return slice(first, bisect_left(self._entries, high, first, key=itemgetter(0)))


_registries = {device: _Registry(device) for device in (CPU, CUDA)}
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def wrap(array: Array) -> View:
    """A view of a NumPy array's memory."""
    address = address_of(array)
    node = node_for(array.shape, array.strides, array.dtype, CPU, address)
    return wrap_memory(address, node, array, array.flags.writeable)


def wrap_memory(address: int, node: Node, owner: object, writable: bool) -> View:
    """A view of memory on either device, which `owner` keeps alive."""
    layout = node.layout
    low, high = layout.span
    if low == high:
        return View(Storage(layout.device, address, address, owner), address, node, writable)
    with _lock:
        registry = _registries[layout.device]
        storage, shift = registry.storage_for(address + low, address + high, owner)
        return View(storage, address - shift, node, writable)


def adopt(array: Array) -> View:
    """A view of a new array that nothing else holds, and so is not shared."""
    address = address_of(array)
    node = node_for(array.shape, array.strides, array.dtype, CPU, address)
    low, high = node.layout.span
    return View(Storage(CPU, address + low, address + high, array), address, node)


def expose(view: View) -> int:
    """The address of a view at home, where another library may use it from now on."""
    storage = view.storage
    shift = storage.settle()
    if not storage.shared and storage.high > storage.low:
        if isinstance(storage.owner, Block):
            storage.owner.lend()
        with _lock:
            _registries[storage.home].add(storage, shift)
    return view.argument + shift


def export(view: View) -> Array:
    """A NumPy array over a view whose home is the host."""
    storage = view.storage
    array = array_at(view.argument if storage.shared else expose(view), view.node.layout, storage)
    array.flags.writeable = view.writable and storage.guard is None
    return array
