"""The parts of complex numbers. Each function takes real numbers too, as NumPy's do."""

from collections.abc import Callable
from math import pi
from typing import Any

import numpy as np

from etlpy.arrays.builders import binary_builder, unary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.creation import zeros
from etlpy.arrays.expression import Expr
from etlpy.arrays.views import complex_part
from etlpy.codegen.complex import Complex
from etlpy.codegen.value import Value, where
from etlpy.graph.dtypes import DType, complex_of, part_of
from etlpy.graph.operation import Operation, Signature, like
from etlpy.ops.arithmetic import conjugate
from etlpy.ops.trigonometry import arctan2
from etlpy.ops.views import broadcast_to, matrix_transpose

__all__ = ["real", "imag", "angle", "conj_transpose", "ctrans"]


def _part_types(dtype: DType) -> Signature:
    return dtype, part_of(dtype)


def _joined_types(real: DType, imag: DType) -> Signature:
    return real, real, complex_of(real)


def _angle_types(dtype: DType) -> Signature:
    return like(np.arctan2)(int, dtype)[1:]


def _half_turn_if_negative(x: Value) -> Value:
    return where(x != x, x, where(x.bits < 0, x.constant(pi), 0))


def _declare(name: str, types: Callable[..., Signature], formula: Callable[..., Any]) -> Operation:
    return Operation(name, types, formula=formula, cost=0, takes_complex=True)


_real = unary_builder(_declare("real", _part_types, lambda z: z.real))
_imag = unary_builder(_declare("imag", _part_types, lambda z: z.imag))
_joined = binary_builder(_declare("complex", _joined_types, Complex))
_real_angle = unary_builder(
    Operation("angle", _angle_types, formula=_half_turn_if_negative, cost=4)
)


def real(x: Any) -> Expr:
    """The real part, as a view."""
    x = shared(x)
    return complex_part(x, 0, _real) if x.dtype.kind == "c" else x


def imag(x: Any) -> Expr:
    """The imaginary part, as a view. That of real numbers is read-only zeros."""
    x = shared(x)
    if x.dtype.kind == "c":
        return complex_part(x, 1, _imag)
    return broadcast_to(zeros((), x.dtype, device=x.device), x.shape)


def angle(z: Any, deg: bool = False) -> Expr:
    """The angle from the positive real axis, from -pi to pi, or in degrees."""
    z = shared(z)
    radians = arctan2(_imag(z), _real(z)) if z.dtype.kind == "c" else _real_angle(z)
    return radians * (180 / pi) if deg else radians


def conj_transpose(x: Any) -> Expr:
    """The conjugate with its last two axes swapped. As in ETL, a vector is only conjugated."""
    x = shared(x)
    return conjugate(matrix_transpose(x) if x.ndim > 1 else x)


def partwise(function: Callable[[Expr], Expr], z: Expr) -> Expr:
    """The complex numbers whose parts are `function` of those of `z`."""
    return _joined(function(_real(z)), function(_imag(z)))


def _set_real(x: Expr, value: Any) -> None:
    real(x)[...] = value


def _set_imag(x: Expr, value: Any) -> None:
    if x.dtype.kind != "c":
        raise TypeError(f"An array of {x.dtype} has no imaginary part to set.")
    imag(x)[...] = value


ctrans = conj_transpose
Expr.real = property(real, _set_real)  # type: ignore[assignment]
Expr.imag = property(imag, _set_imag)  # type: ignore[assignment]
Expr.conj = Expr.conjugate = conjugate
