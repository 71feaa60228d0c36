"""Bias addition: ETL's, along axis 1, and Marian's, along the last axis."""

from collections.abc import Callable
from functools import cache, partial
from operator import index
from typing import Any

import numpy as np

from etlpy.arrays.builders import binary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.graph.affine import aligned
from etlpy.graph.layout import Shape
from etlpy.graph.operation import Operation, like

__all__ = ["bias_add", "bias_add_2d", "bias_add_4d"]


def _shape(x: Shape, b: Shape, axis: int = 1, rank: int | None = None) -> Shape:
    if rank is not None and len(x) != rank:
        raise ShapeError(
            f"x has shape {x}, but must have {rank} axes. For any rank, use bias_add(x, b, axis)."
        )
    if not -len(x) <= axis < len(x):
        raise ShapeError(f"x has shape {x}, and so no axis {axis} to add the bias along.")
    if b != (x[axis],):
        raise ShapeError(
            f"b has shape {b}, but axis {axis} of x, of shape {x}, needs shape ({x[axis]},). "
            "To add along another axis, use bias_add(x, b, axis)."
        )
    return x


def _declare(name: str, rank: int | None = None) -> Operation:
    return Operation(
        name,
        like(np.add),
        partial(_shape, rank=rank),
        formula=lambda x, b, **_: x + b,
        operand_index=lambda x, b, axis=1: (aligned(x, range(len(x))), aligned(b, [axis % len(x)])),
        family="bias_add",
        takes_complex=True,
        exact_shape=True,
    )


_BIAS_ADD = _declare("bias_add")
_build_2d = binary_builder(_declare("bias_add_2d", rank=2))
_build_4d = binary_builder(_declare("bias_add_4d", rank=4))


def bias_add_2d(x: Any, b: Any) -> Expr:
    """`x[n, k] + b[k]`."""
    return _build_2d(x, b)


def bias_add_4d(x: Any, b: Any) -> Expr:
    """`x[n, k, h, w] + b[k]`."""
    return _build_4d(x, b)


def bias_add(x: Any, b: Any, axis: int = -1) -> Expr:
    """`b` added along one axis of `x`. As in Marian, only the size of `b` matters."""
    bias = b if isinstance(b, Expr) else shared(b)
    vector = bias if len(bias.parts[0].shape) == 1 else bias.reshape(-1)
    return _builder_along(index(axis))(x, vector)


@cache
def _builder_along(axis: int) -> Callable[[Any, Any], Expr]:
    return binary_builder(_BIAS_ADD, (("axis", axis),))
