"""What fills the slots of a graph: views of storage, scalars and memos."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count, cycle
from math import gcd
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from etlpy import thresholds
from etlpy.driver import gpu
from etlpy.graph.dtypes import DType, part_of
from etlpy.graph.layout import CPU, CUDA, FULL_ALIGNMENT, Layout, Shape
from etlpy.graph.node import Node, input_node
from etlpy.memory.addresses import Array, address_of, array_at, viewed_skeleton
from etlpy.memory.pool import pool_on
from etlpy.memory.storage import Storage

# One bit for each view, reused in turn: expressions whose masks share no bit share no leaf.
_masks = cycle([1 << bit for bit in range(30)])
# Set in the mask of a view that has axis labels.
LABELLED = 1 << 30

# For each axis, its name and its pandas index.
AxisLabels = tuple[tuple[Any, Any], ...]

_NOWHERE = Storage(CPU, 0, 0, None)


class Origin(NamedTuple):
    """Why a leaf holds a value that was computed early, and the spelling that would stay lazy."""

    cause: str
    remedy: str


class Leaf:
    __slots__ = ("argument",)
    argument: Any
    storage = _NOWHERE
    name: str | None = None
    origin: Origin | None = None
    axis_labels: AxisLabels = ()

    def read(self, device: str) -> Any:
        """What a kernel on `device` is passed."""
        return self.argument


class Scalar(Leaf):
    # There is no __init__, whose call would cost more than the rest of making one.
    __slots__ = ()

    @classmethod
    def of(cls, number: Any) -> Scalar:
        scalar = cls()
        scalar.argument = number
        return scalar


class Element(Scalar):
    """A scalar that was read from a tensor."""

    __slots__ = ()
    origin = Origin("is an element that was read at once", "index with t[i, j, ...]")


class Total(Scalar):
    """A scalar that a reduction gave."""

    __slots__ = ()
    origin = Origin("is a reduction to a scalar, computed at once", "pass keepdims=True")


class Ramp(Scalar):
    """The first of some evenly spaced indices."""

    __slots__ = ()
    name = "index"


class Draw(Scalar):
    """A scalar, such as a random key, that each run of a formula or a recording draws again."""

    __slots__ = ("source",)
    name = "key"
    source: Callable[[], int]

    @classmethod
    def first(cls, source: Callable[[], int]) -> Draw:
        draw = cls()
        draw.argument, draw.source = source(), source
        return draw


class Memo(Leaf):
    """Lets an operation remember what it has been computed for, and warned of."""

    __slots__ = ("computed_for", "warned")

    def __init__(self) -> None:
        self.argument = 0
        self.computed_for: object = None
        self.warned: set[str] = set()


class View(Leaf):
    """Elements of a storage. Its argument is the address of the first."""

    __slots__ = (
        *("storage", "node", "region", "mask", "writable", "written"),
        *("name", "origin", "axis_labels", "tensor", "derived", "__weakref__"),
    )

    def __init__(self, storage: Storage, address: int, node: Node, writable: bool = True) -> None:
        self.storage = storage
        self.argument = address
        self.node = node
        self.region = (address, node)
        self.mask = next(_masks)
        self.writable = writable
        self.written = 0
        self.name = self.origin = None
        self.axis_labels = ()
        self.tensor: Callable[[], Any] | None = None
        self.derived: dict[object, Any] = {}
        storage.views.add(ref(self, storage.views.discard))

    @classmethod
    def allocate(cls, node: Node) -> View:
        """Fresh memory in the packed layout of input `node`."""
        layout = node.layout
        try:
            block = pool_on(layout.device).take(layout.nbytes)
        except MemoryError as error:
            raise MemoryError(f"No room for {node.dtype} of shape {node.shape}. {error}") from None
        address = block.address
        return cls(Storage(layout.device, address, address + layout.nbytes, block), address, node)

    def read(self, device: str) -> int:
        storage, address = self.storage, self.argument
        if storage.readable and device == storage.home:
            return address
        low, high = self.node.layout.span
        return address + storage.read(device, (address + low, address + high))

    def write(self, device: str) -> int:
        layout, address = self.node.layout, self.argument
        low, high = layout.span
        return address + self.storage.write(device, address + low, address + high, layout.is_dense)

    def is_same(self, other: View) -> bool:
        return self.storage is other.storage and self.region == other.region

    def derive(self, transform: Callable[..., Array], arguments: tuple[Any, ...]) -> View:
        """The view that `transform` makes of an array laid out like this one."""
        offset, description, writable = _derivation(self.node, transform, arguments)
        address = self.argument + offset
        node = _node_for(*description, gcd(address, FULL_ALIGNMENT))
        view = View(self.storage, address, node, self.writable and writable)
        view.origin = self.origin
        return view

    def complex_part(self, number: int) -> View:
        """The real parts of its elements for 0, and the imaginary for 1."""
        layout = self.node.layout
        dtype = part_of(layout.dtype)
        address = self.argument + number * dtype.itemsize
        node = node_for(layout.shape, layout.strides, dtype, layout.device, address)
        view = View(self.storage, address, node, self.writable)
        view.origin = self.origin
        return view

    def peek(self) -> Array:
        """The elements on the host, only to be read, and only until the next assignment."""
        storage, layout = self.storage, self.node.layout
        low, high = layout.span
        # One element takes less time to fetch again than to keep a mirror of.
        is_whole = layout.size != 1 and high - low == storage.high - storage.low
        if storage.is_valid(CPU) or (is_whole and not storage.shared):
            return array_at(self.read(CPU), layout, storage)
        part = np.empty(high - low, np.uint8)
        if high > low:
            gpu().download(address_of(part), self.read(CUDA) + low, high - low)
        return array_at(address_of(part) - low, layout, part)


@lru_cache(thresholds.CACHE_ENTRIES)
def _derivation(
    node: Node, transform: Callable[..., Array], arguments: tuple[Any, ...]
) -> tuple[int, tuple[Shape, Shape, DType, str], bool]:
    layout = node.layout
    offset, view = viewed_skeleton(layout.shape, layout.strides, transform, arguments)
    return offset, (view.shape, view.strides, layout.dtype, layout.device), view.flags.writeable


def redrawn(leaves: Sequence[Leaf], drawn: dict[Leaf, Leaf]) -> tuple[Leaf, ...]:
    """The leaves with a new value for each draw, unless `drawn` already has one."""
    for leaf in leaves:
        if type(leaf) is Draw and leaf not in drawn:
            drawn[leaf] = Draw.first(leaf.source)
    return tuple(drawn.get(leaf, leaf) for leaf in leaves)


def labels(leaves: Sequence[Leaf]) -> list[str]:
    """How the leaves print: scalars as their values, and tensors without a name as t0, t1, ..."""
    numbers = count()
    return [
        leaf.name or (f"t{next(numbers)}" if isinstance(leaf, View) else str(leaf.argument))
        for leaf in leaves
    ]


def node_for(shape: Shape, strides: Shape, dtype: DType, device: str, address: int) -> Node:
    return _node_for(shape, strides, dtype, device, gcd(address, FULL_ALIGNMENT))


@lru_cache(thresholds.CACHE_ENTRIES)
def _node_for(shape: Shape, strides: Shape, dtype: DType, device: str, alignment: int) -> Node:
    strides = tuple(stride * (extent > 1) for extent, stride in zip(shape, strides, strict=True))
    return input_node(Layout(shape, strides, dtype, device, alignment))
