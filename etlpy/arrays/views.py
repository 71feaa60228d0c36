"""Views of tensors and of expressions. NumPy's own functions say what each one selects.

NumPy would have made an array of an expression, and its views would share that array. So an
expression and its views form a family, and a write to any of them turns all into tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import ref

import numpy as np

from etlpy import thresholds
from etlpy.arrays.builders import unary_builder
from etlpy.arrays.building import build
from etlpy.arrays.compressed import Compressed
from etlpy.arrays.expression import LIVE, Expr, expression_of
from etlpy.arrays.tensor import Tensor
from etlpy.graph.affine import Affine, combine, variable
from etlpy.graph.dtypes import SIZELESS
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node, compose
from etlpy.graph.operation import Parameters
from etlpy.graph.structural import RESHAPE, VIEW
from etlpy.memory.addresses import Array, skeleton, viewed_skeleton
from etlpy.memory.history import clock
from etlpy.memory.leaves import Origin

_WRITTEN = Origin("was computed when it was written to", "build it with where() instead")
_KNOWN_VIEWS = 32


def viewed(source: Expr, transform: Callable[..., Array], *arguments: Any) -> Expr:
    """`transform(source, *arguments)`, for a NumPy function that gives a view."""
    if isinstance(source, Tensor):
        return tensor_view(source, transform, arguments)
    node, leaves, mask, time = source.parts
    root, now = _view_node(node, transform, arguments), clock.now
    if time < now or root.operation_count > thresholds.GRAPH_OPERATIONS:
        view = build(VIEW, (source,), root.parameters)
    else:
        view = expression_of(root, leaves, mask, now)
    return _joined(view, source, lambda tensor: viewed(tensor, transform, *arguments))


def tensor_view(
    tensor: Tensor, transform: Callable[..., Array], arguments: tuple[Any, ...]
) -> Tensor:
    """A loop takes the same views at every step, so a tensor remembers its latest ones."""
    view, key = tensor.parts[1][0], (transform, arguments)
    if (known := view.derived.get(key)) is None:
        if len(view.derived) >= _KNOWN_VIEWS:
            view.derived.clear()
        known = view.derived[key] = Tensor(view.derive(transform, arguments))
    return known


def reshaped(source: Expr, shape: Any) -> Expr:
    """A view where NumPy's `reshape` gives one, and otherwise a lazy copy."""
    wanted, is_in_place = _reshaping(source.node, shape)
    if not isinstance(source, Tensor):
        return _joined(reshaped_copy(source, wanted), source, partial(reshaped, shape=wanted))
    if is_in_place:
        return tensor_view(source, _reshape_in_place, (wanted,))
    return reshaped_copy(source, wanted)


def raveled(source: Expr) -> Expr:
    """One axis: a view of row-major memory, and otherwise a lazy copy."""
    if isinstance(source, Tensor) and source.node.layout.is_row_major:
        return reshaped(source, -1)
    return _joined(reshaped_copy(source, (source.size,)), source, raveled)


def reshaped_copy(source: Expr, shape: Shape) -> Expr:
    return _reshaper(shape)(source)


def split_first_axis(source: Expr, parts: int) -> Expr:
    """A reshape that, being a view, keeps the order of the other axes in memory."""
    return viewed(source, _reshape_in_place, (parts, source.shape[0] // parts, *source.shape[1:]))


def complex_part(source: Expr, number: int, lazy: Callable[[Expr], Expr]) -> Expr:
    """The real part for 0 and the imaginary for 1. Of an expression, that is `lazy` of it."""
    if isinstance(source, Tensor):
        return Tensor(source.leaf.complex_part(number))
    return _joined(lazy(source), source, partial(complex_part, number=number, lazy=lazy))


def has_family(expression: Expr) -> bool:
    return hasattr(expression, "base") or any(
        view() is not None for view in getattr(expression, "views", ())
    )


def writable(expression: Expr) -> Tensor:
    """The expression itself, after it has turned into the tensor of its value."""
    if hasattr(expression, "base"):
        writable(expression.base[0])
    if not isinstance(expression, Tensor):
        if isinstance(expression, Compressed):
            raise TypeError("A sparse matrix has no memory to work in. Assign with s[...] = e.")
        if hasattr(expression, "source"):
            raise TypeError("In record(), t[k] has no memory of its own. Write t[k, ...] = e.")
        if expression.time == LIVE or not expression.shape:
            raise TypeError("A formula or a scalar has no memory to write to. Call eval() first.")
        _materialise(expression, expression)
    assert isinstance(expression, Tensor)
    return expression


def _materialise(expression: Expr, value: Expr) -> None:
    if not isinstance(value, Tensor):
        value = value.eval()
        value.leaf.origin = _WRITTEN
    expression.become(value)
    views, expression.views = getattr(expression, "views", ()), []
    for view in (reference() for reference in views):
        if view is not None:
            _, remake = view.base
            del view.base
            _materialise(view, remake(expression))


def _joined(view: Expr, source: Expr, remake: Callable[[Expr], Expr]) -> Expr:
    # A formula is never written to, and NumPy's scalars have no views.
    is_formula = source.time == LIVE and not isinstance(source, Compressed)
    if not is_formula and (source.shape or hasattr(source, "base")):
        if isinstance(view, Tensor):
            # The graph passed its size limit, so the family needs memory now.
            return remake(writable(source))
        view.base = source, remake
        living = [each for each in getattr(source, "views", ()) if each() is not None]
        source.views = [*living, ref(view)]
    return view


def _reshape_in_place(array: Array, shape: Shape) -> Array:
    return array.reshape(shape, copy=False)


@lru_cache(thresholds.CACHE_ENTRIES, typed=True)
def _reshaping(source: Node, wanted: Any) -> tuple[Shape, bool]:
    """The shape without its -1, and whether a tensor's strides can give it."""
    shape = np.empty(source.shape, SIZELESS).reshape(wanted).shape
    if source.operands:
        return shape, False
    try:
        viewed_skeleton(source.shape, source.layout.strides, _reshape_in_place, (shape,))
    except ValueError:
        return shape, False
    return shape, True


@lru_cache(thresholds.SMALL_CACHE_ENTRIES)
def _reshaper(shape: Shape) -> Callable[[Expr], Expr]:
    return unary_builder(RESHAPE, (("shape", shape), ("suffix", f".reshape({shape})")))


@lru_cache(thresholds.CACHE_ENTRIES)
def _view_node(source: Node, transform: Callable[..., Array], arguments: Any) -> Node:
    return compose(VIEW, (source,), (None,), view_parameters(source.shape, transform, arguments))


def view_parameters(shape: Shape, transform: Callable[..., Array], arguments: Any) -> Parameters:
    # With a stride of 1 along one axis and 0 along the rest, an offset is the index on that axis.
    index: list[Affine] = []
    for axis, extent in enumerate(shape):
        strides = tuple(int(other == axis and extent > 1) for other in range(len(shape)))
        offset, result = viewed_skeleton(shape, strides, transform, arguments)
        steps = zip(map(variable, range(result.ndim), result.shape), result.strides, strict=True)
        index.append(combine(steps, offset))
    result = transform(skeleton(shape, (0,) * len(shape)), *arguments)
    if transform.__name__ == "select":
        suffix = f"[{', '.join(map(_spelled_index, arguments))}]"
    else:
        suffix = f".{transform.__name__}({', '.join(map(repr, arguments))})"
    return ("shape", result.shape), ("index", tuple(index)), ("suffix", suffix)


def _spelled_index(part: Any) -> str:
    if isinstance(part, tuple):
        return ":".join("" if each is None else str(each) for each in part).removesuffix(":")
    return "..." if part is ... else str(part)
