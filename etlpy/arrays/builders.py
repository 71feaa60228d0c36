"""Functions that do what `build` does for one operation, with one look-up in the usual cases.

For small arrays, building is most of the time, so these are written for few bytecodes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from etlpy import thresholds
from etlpy.arrays.building import Adopt, build, shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.shapeless import Shapeless
from etlpy.arrays.tensor import Tensor
from etlpy.graph.dtypes import is_inexact
from etlpy.graph.node import Node, compose
from etlpy.graph.operation import Operation, Parameters
from etlpy.memory.history import clock
from etlpy.memory.leaves import LABELLED, Leaf, Memo, Scalar


def builder_of(
    operation: Operation, parameters: Parameters = (), adopt: Adopt = shared, *, arity: int
) -> Callable[..., Expr]:
    """The quickest builder for so many operands."""
    if arity == 1:
        return unary_builder(operation, parameters)
    if arity == 2:
        return binary_builder(operation, parameters, adopt)

    def general(*operands: Any) -> Expr:
        if len(operands) != arity:
            raise TypeError(f"{operation.name} takes {arity} operands, not {len(operands)}.")
        return build(operation, operands, parameters, adopt)

    return general


def unary_builder(operation: Operation, parameters: Parameters = ()) -> Callable[[Any], Expr]:
    node_for = _node_cache(operation, parameters)
    has_memo = operation.has_memo

    def unary(operand: Any) -> Expr:
        if isinstance(operand, Expr):
            node, leaves, mask, time = operand.parts
            now = clock.now
            if time >= now and (root := node_for(node)):
                result = Expr()
                result.parts = root, leaves + (Memo(),) if has_memo else leaves, mask, now
                return result
        return build(operation, (operand,), parameters)

    return unary


def binary_builder(
    operation: Operation, parameters: Parameters = (), adopt: Adopt = shared
) -> Callable[[Any, Any], Expr]:
    node_for = _node_cache(operation, parameters)
    has_memo = operation.has_memo
    # `node_for` of operands that share no leaf, in half the time.
    known: dict[Node | type, dict[Node | type, Node | None]] = {}

    def learn(*operands: Any) -> None:
        first, second = (each.node if isinstance(each, Expr) else type(each) for each in operands)
        if len(known) + len(known.get(first, ())) > thresholds.SMALL_CACHE_ENTRIES:
            known.clear()
        known.setdefault(first, {})[second] = node_for(first, second)

    def binary(left: Any, right: Any) -> Expr:
        root = None
        try:
            if not isinstance(left, Expr):
                kind = type(left)
                if (kind is float or kind is int) and isinstance(right, Expr):
                    second, leaves, mask, time = right.parts
                    root = known[kind][second]
                    if kind is int and root and left not in root.integers:
                        root = None
                    leaf = Scalar()
                    leaf.argument = left
                    leaves = (leaf,) + leaves
            elif (kind := type(right)) is float or kind is int:
                first, leaves, mask, time = left.parts
                root = known[first][kind]
                if kind is int and root and right not in root.integers:
                    root = None
                leaf = Scalar()
                leaf.argument = right
                leaves += (leaf,)
            elif kind is Tensor or kind is Expr:
                first, leaves, mask, time = left.parts
                second, others, bits, other_time = right.parts
                if not mask & bits:
                    root = known[first][second]
                    leaves += others
                elif kind is Tensor and others[0] in leaves:
                    root = node_for(first, second, (leaves.index(others[0]),))
                elif not mask & bits & LABELLED:
                    leaves, placement = _merge(leaves, others)
                    root = node_for(first, second, placement)
                mask |= bits
                if other_time < time:
                    time = other_time
        except KeyError:
            if Shapeless not in (type(left), type(right)):
                learn(left, right)

        now = clock.now
        if root is None or time < now:
            return build(operation, (left, right), parameters, adopt)
        result = Expr()
        result.parts = root, leaves + (Memo(),) if has_memo else leaves, mask, now
        return result

    return binary


def _node_cache(operation: Operation, parameters: Parameters) -> Callable[..., Node | None]:
    return lru_cache(thresholds.CACHE_ENTRIES)(partial(_plain_node, operation, parameters))


def _plain_node(
    operation: Operation,
    parameters: Parameters,
    first: Node | type,
    second: Node | type | None = None,
    placement: tuple[int, ...] | None = None,
) -> Node | None:
    """The node, or None where `build` has more to do."""
    operands = (first,) if second is None else (first, second)
    node = compose(operation, operands, (None, placement), parameters)
    pairs = zip(operands, node.signature, strict=False)
    converts = any(operand is float and not is_inexact(dtype) for operand, dtype in pairs)
    oversized = node.operation_count > thresholds.GRAPH_OPERATIONS
    return None if converts or oversized else node


def _merge(
    leaves: tuple[Leaf, ...], others: tuple[Leaf, ...]
) -> tuple[tuple[Leaf, ...], tuple[int, ...]]:
    """The leaves of both, each once, and where `others` are among them."""
    placement: tuple[int, ...] = ()
    for leaf in others:
        if leaf in leaves:
            placement += (leaves.index(leaf),)
        else:
            placement += (len(leaves),)
            leaves += (leaf,)
    return leaves, placement
