"""The declaration of an operation, from which everything else about it derives."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from etlpy.errors import ShapeError
from etlpy.graph.affine import Index
from etlpy.graph.dtypes import DType, is_inexact
from etlpy.graph.layout import Shape
from etlpy.graph.nest import Nest

# Python's `int`, `float` and `complex` stand for a scalar that adapts to other operands (NEP 50).
OperandType = DType | type
# The dtype that each operand is converted to, then the dtype of the result.
Signature = tuple[DType, ...]
Parameters = tuple[tuple[str, Any], ...]
# A node that is not zero where the data is bad, and the error for such an element of it.
Check = tuple[Any, Callable[[Any], Exception]]


def broadcast(*shapes: Shape, **_: Any) -> Shape:
    if len(set(shapes) - {()}) <= 1:
        return max(shapes)
    extents = [set(axis) - {1} for axis in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(axis) > 1 for axis in extents):
        raise ShapeError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast. Extents are compared "
            "from the last axis and must be equal or 1; x[:, None] adds an axis."
        )
    shape = tuple(max(axis, default=1) for axis in reversed(extents))
    if prod(shape) > sys.maxsize:
        raise ShapeError(f"the result would have shape {shape}, which is too large to index.")
    return shape


def like(ufunc: np.ufunc) -> Callable[..., Signature]:
    """The dtype rule of a NumPy ufunc."""
    return lambda *types, **_: ufunc.resolve_dtypes((*types, None))


def common_dtype(*types: OperandType) -> DType:
    # Arrays stand in, since NumPy promotes a bfloat16 array differently from the bare dtype.
    operands = (each(0) if isinstance(each, type) else np.empty(0, each) for each in types)
    return np.result_type(*operands)


def unchanged(dtype: DType, **_: Any) -> Signature:
    return dtype, dtype


@dataclass(frozen=True, eq=False)
class Fold:
    """How a reduction combines elements. The state has a value per operand, the result last."""

    identity: Callable[..., tuple[float, ...]]
    """The state of no elements, from the state's dtypes."""
    combine: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
    advance: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]] | None = None
    """A cheaper `combine`, for when the second state is known to come later in the array."""
    compensated: bool = False
    """It adds, and a long sum of floats carries its rounding errors along."""
    ordered: bool = False
    """It takes floats strictly in order: regrouping them could change more than the rounding."""

    def is_ordered_for(self, dtype: DType) -> bool:
        return self.ordered and is_inexact(dtype)


@dataclass(frozen=True, eq=False)
class Operation:
    """Rules and formulas get their operands in order, then the node's parameters by keyword."""

    name: str
    dtype_rule: Callable[..., Signature]
    shape_rule: Callable[..., Shape] = broadcast
    formula: Callable[..., Any] | None = None
    """Computes one element from one element of each operand. A view has none."""
    operand_index: Callable[..., tuple[Index, ...]] | None = None
    """From the operands' shapes, their indices at a position of the result, if not broadcast."""
    fold: Fold | None = None
    """For a reduction along `axes`, or a scan along `axis`."""
    nests: Callable[..., tuple[Nest, ...]] | None = None
    """For a contraction: from the operands' shapes, its loops over each box of the result. Its
    formula takes the total so far and an element of each operand."""
    identity: Callable[[DType], float] = lambda dtype: 0
    """The total that a contraction starts from, and what its padding holds."""
    addressed: Callable[..., int] = lambda **_: 0
    """How many of its first operands the formula gets as cursors, to load from where it likes."""
    expand: Callable[[Sequence[Any], Parameters, int], Any] | None = None
    """For a composite: its definition over these nodes, given a slot whose leaf holds 0."""
    checks: Callable[[Any], Sequence[Check]] = lambda node: ()
    """From a node, the tests of its data."""
    family: str = "elementwise"
    cost: int = 1
    """Roughly, vector instructions per element."""
    symbol: str | None = None
    """The Python operator that prints it."""
    widens: bool = True
    """Its formula gets a 16-bit float as a float32. Those that work on the bits turn this off."""
    takes_complex: bool = False
    """Its formula or its fold also works on complex numbers."""
    exact_shape: bool = False
    """At the root of an assignment it does not broadcast, as in ETL."""
    has_memo: bool = False
    """Each use of it gets a leaf in which the evaluator keeps notes."""
    is_hint: bool = False
    """It passes its operand through, and its parameters speak to the evaluator."""

    def __repr__(self) -> str:
        return self.name
