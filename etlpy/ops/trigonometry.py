"""Circular and hyperbolic functions and their inverses, each within 4 ULP. Angles are radians."""

from math import pi
from typing import Any

import numpy as np

from etlpy.arrays.building import shared
from etlpy.arrays.dispatch import LAZY_UFUNCS
from etlpy.arrays.expression import Expr
from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import complexes, hyperbolic, trigonometric
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import FLOAT32, is_bfloat16
from etlpy.ops.declare import elementwise

__all__ = [
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "arctan2",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "deg2rad",
    "rad2deg",
    "radians",
    "degrees",
    "asin",
    "acos",
    "atan",
    "atan2",
    "asinh",
    "acosh",
    "atanh",
]


@elementwise(np.sin, cost=22, takes_complex=True)
def sin(x: Value) -> Value:
    """The sine."""
    return complexes.sin(x) if isinstance(x, Complex) else trigonometric.sin(x)


@elementwise(np.cos, cost=22, takes_complex=True)
def cos(x: Value) -> Value:
    """The cosine."""
    return complexes.cos(x) if isinstance(x, Complex) else trigonometric.cos(x)


@elementwise(np.tan, cost=26, takes_complex=True)
def tan(x: Value) -> Value:
    """The tangent."""
    return complexes.tan(x) if isinstance(x, Complex) else trigonometric.tan(x)


@elementwise(np.arcsin, cost=24, takes_complex=True)
def arcsin(x: Value) -> Value:
    """The inverse sine, from -pi/2 to pi/2."""
    return complexes.arcsin(x) if isinstance(x, Complex) else trigonometric.arcsin(x)


@elementwise(np.arccos, cost=26, takes_complex=True)
def arccos(x: Value) -> Value:
    """The inverse cosine, from 0 to pi."""
    return complexes.arccos(x) if isinstance(x, Complex) else trigonometric.arccos(x)


@elementwise(np.arctan, cost=22, takes_complex=True)
def arctan(x: Value) -> Value:
    """The inverse tangent, from -pi/2 to pi/2."""
    return complexes.arctan(x) if isinstance(x, Complex) else trigonometric.arctan(x)


@elementwise(np.arctan2, cost=30)
def arctan2(y: Value, x: Value) -> Value:
    """The angle of the point (x, y), from -pi to pi."""
    return trigonometric.arctan2(y, x)


@elementwise(np.sinh, cost=24, takes_complex=True)
def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    return complexes.sinh(x) if isinstance(x, Complex) else hyperbolic.sinh(x)


@elementwise(np.cosh, cost=24, takes_complex=True)
def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    return complexes.cosh(x) if isinstance(x, Complex) else hyperbolic.cosh(x)


@elementwise(np.tanh, cost=20, takes_complex=True)
def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    return complexes.tanh(x) if isinstance(x, Complex) else hyperbolic.tanh(x)


@elementwise(np.arcsinh, cost=50, takes_complex=True)
def arcsinh(x: Value) -> Value:
    """The inverse hyperbolic sine."""
    return complexes.arcsinh(x) if isinstance(x, Complex) else hyperbolic.arcsinh(x)


@elementwise(np.arccosh, cost=44, takes_complex=True)
def arccosh(x: Value) -> Value:
    """The inverse hyperbolic cosine."""
    return complexes.arccosh(x) if isinstance(x, Complex) else hyperbolic.arccosh(x)


@elementwise(np.arctanh, cost=38, takes_complex=True)
def arctanh(x: Value) -> Value:
    """The inverse hyperbolic tangent."""
    return complexes.arctanh(x) if isinstance(x, Complex) else hyperbolic.arctanh(x)


@elementwise(np.deg2rad)
def deg2rad(x: Value) -> Value:
    """Degrees as radians."""
    return x * (x.constant(pi) / 180)


@elementwise(np.rad2deg)
def rad2deg(x: Value) -> Value:
    """Radians as degrees."""
    return x * (180 / x.constant(pi))


def radians(x: Any, /) -> Expr:
    """As `deg2rad`."""
    return deg2rad(_without_bfloat16(x))


def degrees(x: Any, /) -> Expr:
    """As `rad2deg`."""
    return rad2deg(_without_bfloat16(x))


def _without_bfloat16(x: Any) -> Any:
    """`ml_dtypes` has no loops for these two names, so NumPy widens it."""
    x = shared(x)
    return x.astype(FLOAT32) if is_bfloat16(x.dtype) else x


asin, acos, atan, atan2 = arcsin, arccos, arctan, arctan2
asinh, acosh, atanh = arcsinh, arccosh, arctanh
LAZY_UFUNCS.update({np.radians: radians, np.degrees: degrees})
