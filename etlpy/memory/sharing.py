"""Memory that other libraries can reach.

Such storages are listed by address, so that all wraps of one buffer, however they arrive, are views
of one storage with one history.
"""

import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from weakref import ref

from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node
from etlpy.memory.addresses import Array, address_of, array_at
from etlpy.memory.leaves import Leaf, View, node_for
from etlpy.memory.pool import Block
from etlpy.memory.storage import Storage


class Registry:
    """Disjoint address ranges in order. Dead entries are dropped when they are next met."""

    def __init__(self, device: str) -> None:
        self._device = device
        # Where each range starts, and then where it stops.
        self._edges: list[int] = []
        self._storages: list[ref[Storage]] = []
        self._sweep_at = 64

    def storage_for(self, low: int, high: int, owner: object) -> tuple[Storage, int]:
        """The storage that covers this range, and its shift. It joins those that it touches."""
        edges, parts = self._edges, []
        first, last = self._touching(low, high)
        for number in range(first, last):
            if storage := self._storages[number]():
                if (start := edges[2 * number]) <= low and high <= edges[2 * number + 1]:
                    return storage, start - storage.low
                parts.append(storage)
        for part in parts:
            # Ranges that overlap lie in one allocation, so any one owner keeps all of it alive.
            low, high, owner = min(low, part.low), max(high, part.high), part.owner
        joined = Storage(self._device, low, high, owner)
        for part in parts:
            joined.absorb(part)
        self.add(joined, 0)
        return joined, 0

    def add(self, storage: Storage, shift: int) -> None:
        storage.shared = True
        low, high = storage.low + shift, storage.high + shift
        first, last = self._touching(low, high)
        self._edges[2 * first : 2 * last], self._storages[first:last] = (low, high), (ref(storage),)
        if len(self._storages) > self._sweep_at:
            living = [number for number, each in enumerate(self._storages) if each()]
            self._edges = [self._edges[2 * number + side] for number in living for side in (0, 1)]
            self._storages = [self._storages[number] for number in living]
            self._sweep_at = 2 * len(living) + 64

    def _touching(self, low: int, high: int) -> tuple[int, int]:
        """The numbers of the first range that this one overlaps, and of the one after the last."""
        return bisect_right(self._edges, low) // 2, (bisect_left(self._edges, high) + 1) // 2


_registries = {device: Registry(device) for device in (CPU, CUDA)}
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


def wrap_unlisted(array: Array) -> View:
    """As `wrap`, in half the time, for a caller that will `enlist` it before any write."""
    view = adopt(array)
    view.writable = array.flags.writeable
    view.storage.shared = view.storage.unlisted = True
    return view


def export_unlisted(view: View) -> Array:
    """The same for `export`, of a new tensor."""
    storage = view.storage
    if not storage.writable:
        storage.settle()
    storage.shared = storage.unlisted = True
    return array_at(view.argument, view.node.layout, storage)


def enlist(leaves: Iterable[Leaf], registry: Registry) -> None:
    """Join those that share memory, so that an assignment sees what overlaps.

    To the wraps in any other registry, its write is then that of another library.
    """
    for leaf in leaves:
        if (part := leaf.storage).unlisted and part.high > part.low:
            with _lock:
                registry.storage_for(part.low, part.high, part.owner)[0].absorb(part)


def expose(view: View) -> int:
    """The address of a view at home, where another library may use it from now on."""
    storage = view.storage
    shift = 0 if storage.writable else storage.settle()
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
    if storage.guard or not view.writable:
        array.flags.writeable = False
    return array
