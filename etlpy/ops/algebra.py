"""Linear algebra. What runs on LAPACK takes a matrix, or a batch along the leading axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.builders import binary_builder, unary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.composites import composite
from etlpy.arrays.creation import asarray
from etlpy.arrays.expression import Expr, at_once
from etlpy.arrays.tensor import Tensor
from etlpy.codegen.calls import Call, Function, copying
from etlpy.errors import ShapeError, optional_module
from etlpy.graph.affine import Affine, Index
from etlpy.graph.dtypes import working
from etlpy.graph.layout import Shape
from etlpy.graph.operation import OperandType, Signature, broadcast
from etlpy.memory.addresses import Array
from etlpy.memory.leaves import Total
from etlpy.ops import reductions
from etlpy.ops.declare import method
from etlpy.ops.joining import stack
from etlpy.ops.reductions import lazily, reduction
from etlpy.ops.views import moveaxis

__all__ = ["inv", "determinant", "solve", "lu", "qr", "trace", "cross"]

_QR_MODES = ("reduced", "complete", "r")


def _types(*types: OperandType) -> Signature:
    return (np.result_type(*(working(np.dtype(each)) for each in types)),) * (len(types) + 1)


def _square(a: Shape) -> Shape:
    if len(a) < 2 or a[-1] != a[-2]:
        raise ShapeError(f"a has shape {a}, but must be a square matrix or a batch of them.")
    return a


def _solution_shape(a: Shape, b: Shape) -> Shape:
    side = _square(a)[-1]
    if b[-2:][:1] != (side,):
        raise ShapeError(f"a has shape {a}, so b needs {side} rows, but it has shape {b}.")
    return broadcast(a[:-2], b[:-2]) + b[-2:]


def _unrelated(*shapes: Shape) -> tuple[Index, ...]:
    """No axis of the result follows an operand's, so it is row-major."""
    return tuple((Affine(),) * len(shape) for shape in shapes)


def _declare(
    name: str, shape_rule: Callable[..., Shape], function: Callable[..., Any], may_fail: bool = True
) -> Call:
    library = Function(f"numpy.linalg.{function.__name__}", copying(function))
    return Call(
        name,
        _types,
        shape_rule,
        operand_index=_unrelated,
        family="linalg",
        function_for=lambda work: library,
        may_fail=may_fail,
    )


_quiet_det = np.errstate(all="ignore")(np.linalg.det)
_inv = unary_builder(_declare("inv", _square, np.linalg.inv))
_solve = binary_builder(_declare("solve", _solution_shape, np.linalg.solve))
_determinant = unary_builder(
    _declare("determinant", lambda a: _square(a)[:-2], _quiet_det, may_fail=False)
)


def inv(a: Any) -> Expr:
    """The inverse. Assigning it raises `numpy.linalg.LinAlgError` if `a` is singular."""
    return _inv(a)


def solve(a: Any, b: Any) -> Expr:
    """The `x` for which `a @ x` is `b`. Assigning it raises `LinAlgError` if `a` is singular."""
    return _solve(a, b)


def determinant(a: Any) -> Expr:
    """The determinant. That of one matrix is a scalar, and so is computed at once."""
    result = _determinant(a)
    return result if result.parts[0].shape else at_once(result, Total)


def lu(a: Any) -> tuple[Tensor, ...]:
    """`L, U, P` with `P @ a == L @ U` and ones on L's diagonal, at once. It needs SciPy."""
    factorise = optional_module("scipy.linalg", "sparse").lu
    matrix, device = _on_host("lu", a)
    permutation, lower, upper = factorise(matrix, check_finite=False)
    return _tensors((lower, upper, permutation.mT), device)


def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q, R` with `a == Q @ R`, at once. Mode "complete" gives a square Q, and "r" only R."""
    if mode not in _QR_MODES:
        raise ValueError(f"qr: no mode is called {mode!r}. Use one of {', '.join(_QR_MODES)}.")
    matrix, device = _on_host("qr", a)
    factors: Any = np.linalg.qr(matrix, mode)  # type: ignore[call-overload]
    return asarray(factors, device=device) if mode == "r" else _tensors(factors, device)


def _on_host(name: str, a: Any) -> tuple[Array, str]:
    """The elements in a dtype of LAPACK's, and the device that they came from."""
    source = shared(a)
    if source.ndim < 2:
        raise ShapeError(f"{name}: a has shape {source.shape}, but must have at least 2 axes.")
    matrix = source.peek().astype(working(source.dtype), copy=False)
    return matrix, source.device


def _tensors(arrays: Iterable[Array], device: str) -> tuple[Tensor, ...]:
    return tuple(asarray(array, device=device) for array in arrays)


@method
@reduction
def trace(
    x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Expr:
    """The sum along a diagonal of two axes."""
    if x.ndim < 2:
        raise ShapeError(f"trace: x has shape {x.shape}, but must have at least 2 axes.")
    return lazily(reductions.sum)(x.diagonal(offset, axis1, axis2), -1, dtype)


@composite(2)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Expr:
    """The cross products of vectors of length 3. The other axes broadcast."""
    if axis is not None:
        axisa = axisb = axisc = axis
    if not (a.ndim and b.ndim):
        raise ShapeError(f"shapes {a.shape} and {b.shape} must both have an axis of length 3.")
    left, right = moveaxis(a, axisa, 0), moveaxis(b, axisb, 0)
    if len(left) != 3 or len(right) != 3:
        raise ShapeError(f"the vectors have lengths {len(left)} and {len(right)}, but need 3.")
    pairs = ((1, 2), (2, 0), (0, 1))
    parts = [left[i, ...] * right[j, ...] - left[j, ...] * right[i, ...] for i, j in pairs]
    return stack(parts, axisc)
