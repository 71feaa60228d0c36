"""A library call over whole arrays, and the form in which it wants each of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import add

from etlpy.codegen.calls import Argument, Binding
from etlpy.codegen.work import LibraryCall, Runner
from etlpy.graph.affine import broadcast_index
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CUDA, FULL_ALIGNMENT, Layout, Shape


def bound(summary: str, arguments: Sequence[Argument], load: Callable[[], Runner]) -> Binding:
    """`load` makes a runner that takes the address of each argument's first element."""
    offsets = [each.layout.offset for each in arguments]

    def load_with_offsets() -> Runner:
        run = load()
        return lambda addresses: run(list(map(add, addresses, offsets)))

    return Binding(arguments, LibraryCall(summary, load_with_offsets if any(offsets) else load))


def is_usable(view: Layout, dtype: DType) -> bool:
    """Whether it is memory of this dtype, aligned for the widest access."""
    return view.in_memory and view.dtype == dtype and view.alignment == FULL_ALIGNMENT


def copied(view: Layout, dtype: DType, order: Sequence[int] | None = None) -> Argument:
    """A packed copy, whose axes run from slowest to fastest in `order`."""
    return Argument(view, Layout.packed(view.shape, dtype, CUDA, order))


def packed(view: Layout, dtype: DType, order: Sequence[int] | None = None) -> Argument:
    """The same, unless the view already lies that way."""
    argument = copied(view, dtype, order)
    fits = is_usable(view, dtype) and view.strides == argument.layout.strides
    return Argument(view) if fits else argument


def broadcast(layout: Layout, shape: Shape) -> Layout:
    """The same memory, repeated to fill `shape`."""
    return layout.seen_through(broadcast_index(layout.shape, len(shape)), dict(enumerate(shape)))
