"""Applies equations to an expression.

They act when it is built rather than when it is planned, because they depend on the values of
scalars, which are in its leaves and not in its graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from etlpy.arrays.expression import Expr, scalar
from etlpy.arrays.views import view_parameters
from etlpy.graph.node import SCALAR, Node, apply, rewrite, scalar_node
from etlpy.graph.structural import CAST, VIEW
from etlpy.ops.declare import ELEMENTWISE


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    return lambda self, other: Term(name, (other, self) if reflected else (self, other))


@dataclass(frozen=True)
class Term:
    """A variable, or an operation on variables and numbers."""

    name: str
    operands: tuple[Any, ...] = ()

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __sub__ = _operator("subtract")

    def __pos__(self) -> Term:
        return Term("positive", (self,))


# X stands for any operand, and A and B for constants.
X, A, B = Term("x"), Term("a"), Term("b")

# The left side, and a function from its variables to the right side, or to None if it declines.
Equation = tuple[Term, Callable[..., Any]]


class Rewriter:
    def __init__(self, expression: Expr, equations: Sequence[Equation]) -> None:
        self._expression = expression
        self._equations = equations
        self._leaves = list(expression.leaves)

    def result(self) -> Expr:
        with np.errstate(all="ignore"):
            root = rewrite(self._expression.node, self._simplified)
        return self._expression.derived(root, self._leaves)

    def _simplified(self, old: Node, operands: list[Node]) -> Node:
        node = old.with_operands(operands, old.slot)
        for pattern, equation in self._equations:
            bound = self._match(pattern, node)
            if bound is None:
                continue
            right = equation(**{v.name: X if v is X else value for v, value in bound.items()})
            if right is not None:
                return _shaped_like(self._node(right, bound, node), node)
        return node

    def _match(self, pattern: Term, node: Node) -> dict[Term, Any] | None:
        if node.operation is not ELEMENTWISE[pattern.name][0]:
            return None
        bound: dict[Term, Any] = {}
        for wanted, operand in zip(pattern.operands, node.operands, strict=True):
            value = self._constant(operand)
            if wanted is X:
                bound[X] = operand
            elif value is not None and isinstance(wanted, Term):
                bound[wanted] = value.astype(node.dtype)
            elif value is None or value != wanted:
                return None
        return bound

    def _constant(self, node: Node) -> np.generic | None:
        """The value of a scalar, broadcast or not, unless it was read from a tensor."""
        while node.operation is VIEW:
            node = node.operands[0]
        if node.operation is not SCALAR or node.slot is None or self._leaves[node.slot].origin:
            return None
        return node.dtype.type(self._leaves[node.slot].argument)

    def _node(self, term: Any, bound: dict[Term, Any], replaced: Node) -> Node:
        if term is X:
            operand, parameters = bound[X], (("dtype", replaced.dtype),)
            is_cast = operand.dtype != replaced.dtype
            return apply(CAST, operand, parameters=parameters) if is_cast else operand
        if isinstance(term, Term):
            operands = (self._node(each, bound, replaced) for each in term.operands)
            return apply(ELEMENTWISE[term.name][0], *operands)
        self._leaves += scalar(np.array(term, replaced.dtype)).leaves
        return scalar_node(replaced.dtype, len(self._leaves) - 1)


def _shaped_like(node: Node, model: Node) -> Node:
    if node.shape == model.shape:
        return node
    return apply(
        VIEW, node, parameters=view_parameters(node.shape, np.broadcast_to, (model.shape,))
    )
