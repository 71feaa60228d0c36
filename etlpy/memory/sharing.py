"""Host memory that other libraries can reach.

Such storages are listed by address, so that all wraps of one buffer, however they arrive, are views
of one storage with one history.
"""

import os
import threading
from bisect import bisect_left, bisect_right
from operator import itemgetter
from weakref import ref

from etlpy.graph.layout import CPU
from etlpy.memory.addresses import Array, address_of, array_at
from etlpy.memory.leaves import View, node_for
from etlpy.memory.storage import Storage


class _Registry:
    """Disjoint address ranges in order. Dead entries are dropped when they are next met."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._entries: list[tuple[int, int, ref[Storage]]] = []
        self._sweep_at = 64

    def storage_for(self, low: int, high: int, owner: object) -> Storage:
        """The storage that covers this range, made by joining those that it touches."""
        touched = self._touching(low, high)
        parts = [storage for _, _, entry in self._entries[touched] if (storage := entry())]
        if len(parts) == 1 and parts[0].low <= low and high <= parts[0].high:
            return parts[0]
        low, high = min([low, *(p.low for p in parts)]), max([high, *(p.high for p in parts)])
        # Ranges that overlap lie in one allocation, so any one owner keeps all of it alive.
        joined = Storage(CPU, low, high, parts[0].owner if parts else owner)
        for part in parts:
            joined.absorb(part)
        self.add(joined)
        return joined

    def add(self, storage: Storage) -> None:
        storage.shared = True
        entry = (storage.low, storage.high, ref(storage))
        self._entries[self._touching(storage.low, storage.high)] = [entry]
        if len(self._entries) > self._sweep_at:
            self._entries = [each for each in self._entries if each[2]()]
            self._sweep_at = 2 * len(self._entries) + 64

    def _touching(self, low: int, high: int) -> slice:
        first = bisect_right(self._entries, low, key=itemgetter(1))
        return slice(first, bisect_left(self._entries, high, first, key=itemgetter(0)))


_registry = _Registry()
os.register_at_fork(
    before=_registry.lock.acquire,
    after_in_parent=_registry.lock.release,
    after_in_child=_registry.lock.release,
)


def wrap(array: Array) -> View:
    """A view of a NumPy array's memory."""
    address = address_of(array)
    node = node_for(array.shape, array.strides, array.dtype, CPU, address)
    low, high = node.layout.span
    if low == high:
        return View(Storage(CPU, address, address, array), address, node, array.flags.writeable)
    with _registry.lock:
        storage = _registry.storage_for(address + low, address + high, array)
        return View(storage, address, node, array.flags.writeable)


def adopt(array: Array) -> View:
    """A view of a new array that nothing else holds, and so is not shared."""
    address = address_of(array)
    node = node_for(array.shape, array.strides, array.dtype, CPU, address)
    low, high = node.layout.span
    return View(Storage(CPU, address + low, address + high, array), address, node)


def export(view: View) -> Array:
    """A NumPy array over a view whose home is the host."""
    storage = view.storage
    if not storage.shared and storage.high > storage.low:
        storage.evict()
        with _registry.lock:
            _registry.add(storage)
    array = array_at(view.argument, view.node.layout, storage)
    array.flags.writeable = view.writable and storage.guard is None
    return array
