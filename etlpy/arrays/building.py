"""Applies operations to expressions, arrays and scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import islice
from math import inf
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays import transfer
from etlpy.arrays.expression import LIVE, STALE, Expr, expression_of, scalar
from etlpy.arrays.foreign import axis_labels, check_labels, host_array, is_on_gpu, view_of
from etlpy.arrays.shapeless import Shapeless, with_shapeless
from etlpy.arrays.tensor import Tensor
from etlpy.graph.dtypes import BOOL, INT32, INT64, DType, is_inexact, part_of
from etlpy.graph.layout import CPU, RAMP, Layout, Shape
from etlpy.graph.node import Node, compose, input_node
from etlpy.graph.operation import Operation, Parameters, broadcast
from etlpy.graph.structural import GROUP
from etlpy.memory import exchange
from etlpy.memory.history import clock
from etlpy.memory.leaves import LABELLED, Leaf, Memo, Origin, Ramp, Scalar, View

# Turns an array of another library into an expression.
Adopt = Callable[[Any], Expr]

_BY_VALUE = Origin("is an array that was taken by value", "wrap it with asarray()")
_OVERSIZED = Origin(
    f"was computed when the graph passed {thresholds.GRAPH_OPERATIONS} operations",
    "split it into several formulas",
)

# A scalar of one of these types adapts to the other operands (NEP 50).
PYTHON_NUMBERS = (float, int, complex)
NUMBERS = (*PYTHON_NUMBERS, np.generic)


def shared(data: Any) -> Expr:
    """An expression as it is, and another library's array as a tensor over the same memory."""
    if not isinstance(data, Expr):
        return _labelled(view_of(data), data)
    if type(data) is Shapeless:
        data.require_fresh()
    return data


def operand_of(data: Any) -> Expr:
    """As `shared`, but a number is passed to kernels as an argument."""
    return data if isinstance(data, Expr) else _adopted(data, shared)


def converted(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else x.astype(dtype)


def ramp(shape: Shape, steps: Sequence[int] | None = None) -> Expr:
    """The integers `sum(index * steps)`, which take no memory; by default row-major positions."""
    steps = Layout.packed(shape, BOOL, CPU).strides if steps is None else steps
    strides = tuple(step * (extent > 1) for extent, step in zip(shape, steps, strict=True))
    fits = sum(abs(step) * extent for extent, step in zip(shape, strides, strict=True)) < 2**31
    node = input_node(Layout(shape, strides, INT32 if fits else INT64, RAMP))
    return expression_of(node, (Ramp.of(0),), 0, LIVE)


def by_value(data: Any) -> Expr:
    """For code that may know nothing of laziness, and so may change the array next."""
    if is_on_gpu(data):
        view = Tensor(view_of(data)).eval().leaf
        exchange.hand_back(data)
    else:
        view = transfer.copy_of(host_array(data), CPU)
    view.origin = _BY_VALUE
    return _labelled(view, data)


def _labelled(view: View, data: Any) -> Tensor:
    if type(data) is not np.ndarray and (labels := axis_labels(data)):
        view.axis_labels, view.mask = labels, view.mask | LABELLED
    return Tensor(view)


def build(
    operation: Operation,
    operands: Sequence[Any],
    parameters: Parameters = (),
    adopt: Adopt = shared,
) -> Expr:
    """The expression of `operation` over these operands, with each of their leaves once."""
    nodes: list[Node | type] = []
    places: list[int] = []
    slots: dict[Leaf, int] = {}
    numbers: tuple[tuple[int, Leaf], ...] = ()
    mask, stale = 0, None
    for operand in operands:
        if not isinstance(operand, Expr):
            if type(operand) in PYTHON_NUMBERS:
                number = Scalar()
                number.argument, slots[number] = operand, len(slots)
                numbers += ((len(nodes), number),)
                nodes.append(type(operand))
                continue
            operand = _adopted(operand, adopt)
        node, others, bits, time = operand.parts
        if time < clock.now:
            if type(operand) is Shapeless:
                return _around_shapeless(operation, operands, parameters, adopt)
            operand.refresh()
            stale = operand if operand.time == STALE else stale
        for leaf in others:
            places.append(slots.setdefault(leaf, len(slots)))
        nodes.append(node)
        mask |= bits

    node = _composed(operation, parameters, tuple(nodes), tuple(places))
    if mask & LABELLED and operation.shape_rule is broadcast:
        check_labels(operation.name, [leaf.axis_labels for leaf in slots])
    for position, leaf in numbers:
        try:
            leaf.argument = _as_argument(leaf.argument, node.signature[position])
        except OverflowError as error:
            if node.dtype != BOOL:
                raise OverflowError(f"{operation.name}: {error}. Widen with astype().") from None
            # NumPy compares with any Python integer; one out of range acts as an infinity.
            replaced = list(operands)
            replaced[position] = np.float64(inf if leaf.argument > 0 else -inf)
            return build(operation, replaced, parameters, adopt)

    leaves = (*slots, Memo()) if operation.has_memo else tuple(slots)
    result = Expr()
    result.parts = node, leaves, mask, clock.now if stale is None else STALE
    if stale is not None:
        result.overwritten = stale.overwritten
    if node.operation_count > thresholds.GRAPH_OPERATIONS and operation is not GROUP:
        result = result.eval()
        result.leaf.origin = _OVERSIZED
    return result


@lru_cache(thresholds.CACHE_ENTRIES)
def _composed(
    operation: Operation,
    parameters: Parameters,
    operands: tuple[Node | type, ...],
    places: tuple[int, ...],
) -> Node:
    """`places` has the slots of all the operands in a row, which is quicker to make and to hash."""
    rest = iter(places)
    placements = [
        tuple(islice(rest, each.slot_count)) if isinstance(each, Node) else None
        for each in operands
    ]
    return compose(operation, operands, placements, parameters)


def _around_shapeless(
    operation: Operation, operands: Sequence[Any], parameters: Parameters, adopt: Adopt
) -> Expr:
    if operation.shape_rule is not broadcast or operation.expand:
        next(each for each in operands if type(each) is Shapeless).require_fresh()
    kinds = (Expr, *PYTHON_NUMBERS)
    ready = [each if isinstance(each, kinds) else _adopted(each, adopt) for each in operands]
    return with_shapeless(operation.name, ready, partial(build, operation, parameters=parameters))


def _adopted(data: Any, adopt: Adopt) -> Expr:
    return scalar(host_array(data)) if isinstance(data, NUMBERS) else adopt(data)


def _as_argument(number: Any, dtype: DType) -> complex:
    """Raises OverflowError if `dtype` cannot hold an integer. Kernels round floats themselves."""
    if type(number) is float and is_inexact(dtype):
        return number
    if dtype.kind == "c":
        return number if type(number) is complex else _as_argument(number, part_of(dtype))
    if dtype.kind == "f":
        return number if type(number) is int and abs(number) < 2**53 else float(number)
    return dtype.type(number).item()
