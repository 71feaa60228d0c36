"""Applies operations to expressions, arrays and scalars.

`build` does it in general. `unary_builder` and `binary_builder` make functions that do the same
with one cached look-up in the usual cases, because for small arrays this is most of the time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays import transfer
from etlpy.arrays.expression import STALE, Expr, Tensor, scalar
from etlpy.arrays.foreign import host_array
from etlpy.graph.dtypes import BOOL, DType
from etlpy.graph.layout import CPU
from etlpy.graph.node import GROUP, Node, compose
from etlpy.graph.operation import Operation, Parameters
from etlpy.memory import sharing
from etlpy.memory.history import clock
from etlpy.memory.leaves import Leaf, Memo, Origin

# Turns an array of another library into an expression.
Adopt = Callable[[Any], Expr]

_BY_VALUE = Origin("is an array that was taken by value", "wrap it with asarray()")
_OVERSIZED = Origin(
    f"was computed when the graph passed {thresholds.GRAPH_OPERATIONS} operations",
    "split it into several formulas",
)

_compose = lru_cache(thresholds.CACHE_ENTRIES)(compose)


def shared(data: Any) -> Expr:
    return data if isinstance(data, Expr) else Tensor(sharing.wrap(host_array(data)))


def by_value(data: Any) -> Expr:
    """For code that may know nothing of laziness, and so may change the array next."""
    view = transfer.copy_of(host_array(data), CPU)
    view.origin = _BY_VALUE
    return Tensor(view)


def build(
    operation: Operation,
    operands: Sequence[Any],
    parameters: Parameters = (),
    adopt: Adopt = shared,
) -> Expr:
    nodes: list[Node | type] = []
    placements: list[tuple[int, ...] | None] = []
    leaves: tuple[Leaf, ...] = ()
    mask, stale = 0, None
    for operand in operands:
        placement = None
        if type(operand) is float or type(operand) is int:
            nodes.append(type(operand))
            leaves += (Leaf(operand),)
        else:
            expression = operand if isinstance(operand, Expr) else _adopted(operand, adopt)
            if expression.time < clock.now:
                expression.refresh()
                stale = expression if expression.time == STALE else stale
            if mask & expression.mask:
                leaves, placement = _merge(leaves, expression.leaves)
            else:
                leaves += expression.leaves
            nodes.append(expression.node)
            mask |= expression.mask
        placements.append(placement)

    node = _compose(operation, tuple(nodes), tuple(placements), parameters)
    for position, kind in enumerate(nodes):
        if isinstance(kind, type):
            slot = node.operands[position].slot or 0
            try:
                leaves[slot].argument = _converted(operands[position], node.signature[position])
            except OverflowError as error:
                if node.dtype != BOOL:
                    raise OverflowError(
                        f"{operation.name}: {error}. Widen it with astype()."
                    ) from None
                # NumPy compares with any Python integer; one out of range acts as an infinity.
                beyond = np.float64(inf if operands[position] > 0 else -inf)
                replaced = [*operands[:position], beyond, *operands[position + 1 :]]
                return build(operation, replaced, parameters, adopt)

    result = Expr(node, (*leaves, Memo()) if operation.has_memo else leaves, mask, clock.now)
    if stale is not None:
        result.read_as(stale)
    if node.operation_count > thresholds.GRAPH_OPERATIONS and operation is not GROUP:
        result = result.eval()
        result.view.origin = _OVERSIZED
    return result


def unary_builder(operation: Operation, parameters: Parameters = ()) -> Callable[[Any], Expr]:
    join = _joiner(operation, parameters)

    def unary(operand: Any) -> Expr:
        now = clock.now
        if isinstance(operand, Expr) and operand.time >= now and (node := join(None, operand.node)):
            return Expr(node, operand.leaves, operand.mask, now)
        return build(operation, (operand,), parameters)

    return unary


def binary_builder(
    operation: Operation, parameters: Parameters = (), adopt: Adopt = shared
) -> Callable[[Any, Any], Expr]:
    join = _joiner(operation, parameters)

    def binary(left: Any, right: Any) -> Expr:
        now = clock.now
        if isinstance(left, Expr):
            if left.time < now:
                pass
            elif not isinstance(right, Expr):
                # Integers from 0 to 127 fit every dtype, so they need no range check.
                kind = type(right)
                if (kind is float or (kind is int and 0 <= right < 128)) and (
                    node := join(None, left.node, kind)
                ):
                    return Expr(node, left.leaves + (Leaf(right),), left.mask, now)
            elif right.time >= now:
                if left.mask & right.mask:
                    leaves, placement = _merge(left.leaves, right.leaves)
                else:
                    leaves, placement = left.leaves + right.leaves, None
                if node := join(placement, left.node, right.node):
                    return Expr(node, leaves, left.mask | right.mask, now)
        elif isinstance(right, Expr) and right.time >= now:
            kind = type(left)
            if (kind is float or (kind is int and 0 <= left < 128)) and (
                node := join(None, kind, right.node)
            ):
                return Expr(node, (Leaf(left),) + right.leaves, right.mask, now)
        return build(operation, (left, right), parameters, adopt)

    return binary


def _joiner(operation: Operation, parameters: Parameters) -> Callable[..., Node | None]:
    @lru_cache(thresholds.CACHE_ENTRIES)
    def join(last_placement: tuple[int, ...] | None, *operands: Node | type) -> Node | None:
        """The node, or None where `build` has more to do."""
        placements = (None,) * (len(operands) - 1) + (last_placement,)
        node = _compose(operation, operands, placements, parameters)
        pairs = zip(operands, node.signature, strict=False)
        converts = any(operand is float and dtype.kind != "f" for operand, dtype in pairs)
        oversized = node.operation_count > thresholds.GRAPH_OPERATIONS
        return None if converts or oversized or operation.has_memo else node

    return join


def _merge(
    leaves: tuple[Leaf, ...], others: tuple[Leaf, ...]
) -> tuple[tuple[Leaf, ...], tuple[int, ...]]:
    """The leaves of both, each once, and where `others` are among them."""
    placement: tuple[int, ...] = ()
    for leaf in others:
        if leaf not in leaves:
            leaves += (leaf,)
        placement += (leaves.index(leaf),)
    return leaves, placement


def _adopted(data: Any, adopt: Adopt) -> Expr:
    if isinstance(data, int | float | np.generic):
        return scalar(host_array(data))
    return adopt(data)


def _converted(number: float, dtype: DType) -> float:
    """Raises OverflowError if `dtype` cannot hold an integer. Kernels round floats themselves."""
    if dtype.kind == "f":
        return number if abs(number) < 2**53 else float(number)
    return dtype.type(number).item()
