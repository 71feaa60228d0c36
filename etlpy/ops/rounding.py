"""Rounding to whole numbers and to decimals."""

from math import prod
from operator import index
from typing import Any

import numpy as np

from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr
from etlpy.codegen.value import Value, intrinsic
from etlpy.ops.complexes import partwise
from etlpy.ops.declare import elementwise

__all__ = ["floor", "ceil", "trunc", "rint", "round", "around"]

# Ten to this is already infinite.
_MOST_DECIMALS = 309


def _rounded(direction: str, x: Value) -> Value:
    # Unless it is fenced off, LLVM rounds a widened float16 as a float16, one lane at a time.
    return intrinsic(direction, x.code.merged(x)) if x.dtype.kind == "f" else x


@elementwise(np.floor)
def floor(x: Value) -> Value:
    """The nearest whole number at or below `x`."""
    return _rounded("floor", x)


@elementwise(np.ceil)
def ceil(x: Value) -> Value:
    """The nearest whole number at or above `x`."""
    return _rounded("ceil", x)


@elementwise(np.trunc)
def trunc(x: Value) -> Value:
    """The nearest whole number towards zero."""
    return _rounded("trunc", x)


@elementwise(np.rint, takes_complex=True)
def rint(x: Value) -> Value:
    """The nearest whole number, and the even one in a tie."""
    return x.partwise(lambda part: _rounded("rint", part))


def round(x: Any, decimals: int = 0) -> Expr:
    """`x` scaled by a power of ten, rounded with `rint` and scaled back, as in NumPy."""
    x, decimals = shared(x), index(decimals)
    if x.dtype.kind == "c":
        return partwise(lambda part: round(part, decimals), x)
    is_integer = x.dtype.kind in "iu"
    if decimals >= 0 and is_integer:
        return +x
    if decimals == 0:
        return rint(x)
    if x.dtype.kind == "b":
        raise TypeError("round: a bool has no decimals. Convert it with astype().")
    # NumPy's repeated product, which past 1e22 is not the nearest float to the power.
    factor = prod([10.0] * min(abs(decimals), _MOST_DECIMALS))
    rounded = rint(x * factor) / factor if decimals > 0 else rint(x / factor) * factor
    return rounded.astype(x.dtype) if is_integer else rounded


around = round
Expr.round = round
