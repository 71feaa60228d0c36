"""Pooling through cuDNN, which takes the composite whole.

Its gradient of a maximum is not used: it gives the error to one of equal peaks, and etlpy to all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import NamedTuple

import numpy as np

from etlpy.codegen import value as values
from etlpy.codegen.calls import Argument, Binding
from etlpy.codegen.work import Runner
from etlpy.graph.layout import CUDA, Layout, Shape
from etlpy.graph.node import Node
from etlpy.graph.operation import Operation, unchanged
from etlpy.targets.cuda.libraries import classic, touches
from etlpy.targets.cuda.libraries.binding import bound, packed
from etlpy.targets.cuda.libraries.loading import MOST_BLOCKS, MOST_ELEMENTS, workspace

# Members of cudnnPoolingMode_t and of cudnnNanPropagation_t.
_MAXIMUM, _AVERAGE_WITH_PADDING = 0, 1
_PROPAGATE_NAN = 1

_KEEP_NEGATIVE_INFINITY = Operation(
    "keep_negative_infinity", unchanged, formula=lambda x: values.where(x == -inf, x, -0.0)
)


class _Windows(NamedTuple):
    """In the order in which cuDNN takes them."""

    window: Shape
    padding: Shape
    stride: Shape


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot compute this composite, if it cannot."""
    if _form(node) not in _RUNNERS:
        return f"it has nothing that equals {node.operation.name}"
    windows = _windows(node)
    if any(map(int.__ge__, windows.padding, windows.window)):
        return "the padding must be less than the window"
    if max(map(max, windows)) > MOST_ELEMENTS // 4:
        return "the window or the stride is too large"
    if max(_as_images(node, node.shape)[:2]) > MOST_BLOCKS:
        return f"it takes at most {MOST_BLOCKS:,} images, and as many channels"
    return classic.obstacle(node)


def bind(node: Node, layouts: Sequence[Layout]) -> Binding:
    """Of a gradient's operands, only the last is read."""
    result, *unread, source = layouts
    arguments = [packed(result, node.dtype), *map(Argument, unread), packed(source, node.dtype)]
    summary = "cudnnPoolingBackward" if unread else "cudnnPoolingForward"
    return bound(summary, arguments, partial(_RUNNERS[_form(node)], node))


def _form(node: Node) -> str:
    return node.operation.name.rpartition("_")[0]


def _rank(node: Node) -> int:
    return 3 if node.operation.name.endswith("3d") else 2


def _windows(node: Node) -> _Windows:
    window, padding = node.keywords["window"], node.keywords.get("padding", 0)
    settings = window, padding, node.keywords.get("stride", window)
    return _Windows(*(tuple(map(int, np.broadcast_to(each, _rank(node)))) for each in settings))


def _as_images(node: Node, shape: Shape) -> Shape:
    """With two leading axes."""
    batch = shape[: -_rank(node)]
    return prod(batch[:-1]), prod(batch[-1:]), *shape[-_rank(node) :]


def _described(node: Node, mode: int) -> tuple[classic.Descriptor, classic.Tensor, classic.Tensor]:
    """The windows, the result and the operand that is read."""
    shapes = node.shape, node.operands[-1].shape
    result, source = (classic.Tensor(node.dtype, _as_images(node, each)) for each in shapes)
    windows = classic.Descriptor("Pooling", mode, _PROPAGATE_NAN, _rank(node), *_windows(node))
    return windows, result, source


def _forward(node: Node, mode: int, adds: bool = False) -> Runner:
    windows, result, source = _described(node, mode)
    one, kept = classic.factor(1, node.dtype), classic.factor(adds, node.dtype)

    def run(addresses: Sequence[int]) -> None:
        y, x = addresses
        classic.call("cudnnPoolingForward", windows, one, *source.at(x), kept, *result.at(y))

    return run


def _maximum(node: Node) -> Runner:
    """cuDNN's maximum starts from the lowest finite number, so it never gives -inf.

    A second pooling, of the infinities alone, adds that number again in the windows that hold
    nothing else, which overflows to -inf. To the others it adds -0.
    """
    pool, pool_and_add = (_forward(node, _MAXIMUM, adds) for adds in (False, True))
    elements = Layout.packed((node.operands[0].size,), node.dtype, CUDA)
    mark = touches.mapper(_KEEP_NEGATIVE_INFINITY, elements)

    def run(addresses: Sequence[int]) -> None:
        (y, x), marks = addresses, workspace(elements.nbytes)
        pool([y, x])
        mark([marks.address, x])
        pool_and_add([y, marks.address])

    return run


def _average_gradient(node: Node) -> Runner:
    windows, result, source = _described(node, _AVERAGE_WITH_PADDING)
    one, zero = classic.factor(1, node.dtype), classic.factor(0, node.dtype)

    def run(addresses: Sequence[int]) -> None:
        gradient, error = result.at(addresses[0]), source.at(addresses[-1])
        # An average needs neither its output nor its input, so arrays of their shapes stand in.
        operands = *error, *error, *gradient
        classic.call("cudnnPoolingBackward", windows, one, *operands, zero, *gradient)

    return run


_RUNNERS: dict[str, Callable[[Node], Runner]] = {
    "max_pool": _maximum,
    "avg_pool": partial(_forward, mode=_AVERAGE_WITH_PADDING),
    "avg_pool_upsample": _average_gradient,
}
