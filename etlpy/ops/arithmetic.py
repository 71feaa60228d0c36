"""Arithmetic that is exact, or rounded once."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.builders import unary_builder
from etlpy.arrays.expression import Expr
from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import complexes, powers
from etlpy.codegen.value import Value, intrinsic
from etlpy.graph.dtypes import DType, native, supported
from etlpy.graph.structural import CAST
from etlpy.ops.declare import elementwise

__all__ = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "positive",
    "abs",
    "sqrt",
    "astype",
    "conjugate",
    "absolute",
    "true_divide",
    "conj",
    "scale",
]


@elementwise(np.add, symbol="+", takes_complex=True)
def add(x: Value, y: Value) -> Value:
    """`x + y`."""
    return x + y


@elementwise(np.subtract, symbol="-", takes_complex=True)
def subtract(x: Value, y: Value) -> Value:
    """`x - y`."""
    return x - y


@elementwise(np.multiply, symbol="*", takes_complex=True)
def multiply(x: Value, y: Value) -> Value:
    """`x * y`, element by element."""
    return x * y


@elementwise(np.divide, symbol="/", cost=6, takes_complex=True)
def divide(x: Value, y: Value) -> Value:
    """`x / y`."""
    return x / y


@elementwise(np.negative, symbol="-", takes_complex=True)
def negative(x: Value) -> Value:
    """`-x`."""
    return -x


@elementwise(np.positive, symbol="+", cost=0, takes_complex=True)
def positive(x: Value) -> Value:
    """`+x`."""
    return x


@elementwise(np.absolute, takes_complex=True)
def abs(x: Value) -> Value:
    """The absolute value."""
    return powers.hypot(x.real, x.imag) if isinstance(x, Complex) else x.__abs__()


@elementwise(np.sqrt, cost=8, takes_complex=True)
def sqrt(x: Value) -> Value:
    """The square root. That of a real number is correctly rounded."""
    return complexes.sqrt(x) if isinstance(x, Complex) else intrinsic("sqrt", x)


@elementwise(np.conjugate, cost=0, takes_complex=True)
def conjugate(x: Value) -> Value:
    """The complex conjugate, which for a real number is itself."""
    return x.conjugate() if isinstance(x, Complex) else x


def astype(x: object, dtype: DTypeLike, *, copy: bool = True) -> Expr:
    """`x` converted to `dtype`, lazily. Without `copy`, `x` itself if it has that dtype."""
    if not copy and isinstance(x, Expr) and x.dtype == dtype:
        return x
    return _converter(np.dtype(dtype))(x)


@cache
def _converter(dtype: DType) -> Callable[[Any], Expr]:
    return unary_builder(CAST, (("dtype", native(supported(dtype))),))


absolute, true_divide, conj, scale = abs, divide, conjugate, multiply
Expr.__abs__ = abs
Expr.astype = astype
