"""Whole quotients and remainders. As in NumPy, an integer divided by zero gives zero."""

from typing import Any

import numpy as np

from etlpy.arrays.dispatch import LAZY_UFUNCS
from etlpy.arrays.expression import Expr
from etlpy.codegen.maths import division
from etlpy.codegen.maths.floats import unsigned
from etlpy.codegen.value import Value
from etlpy.ops.declare import elementwise

__all__ = ["floor_divide", "remainder", "fmod", "divmod", "gcd", "lcm", "mod"]


@elementwise(np.floor_divide, symbol="//", cost=36)
def floor_divide(x: Value, y: Value) -> Value:
    """`x // y`."""
    return division.floor_divide(x, y)


@elementwise(np.remainder, symbol="%", cost=24)
def remainder(x: Value, y: Value) -> Value:
    """`x % y`, which has the sign of `y`."""
    return division.remainder(x, y)


@elementwise(np.fmod, cost=20)
def fmod(x: Value, y: Value) -> Value:
    """The remainder with the sign of `x`, as C's and ETL's `%` give it."""
    return division.fmod(x, y)


def divmod(x: Any, y: Any) -> tuple[Expr, Expr]:
    """`x // y` and `x % y`. Evaluated together, they share a pass."""
    return floor_divide(x, y), remainder(x, y)


@elementwise(np.gcd, cost=200)
def gcd(x: Value, y: Value) -> Value:
    """The greatest common divisor of `abs(x)` and `abs(y)`."""
    return division.gcd(x, y).view(x.dtype)


@elementwise(np.lcm, cost=220)
def lcm(x: Value, y: Value) -> Value:
    """The least common multiple of `abs(x)` and `abs(y)`."""
    return division.floor_divide(unsigned(abs(x)), division.gcd(x, y)).view(x.dtype) * abs(y)


mod = remainder
LAZY_UFUNCS[np.divmod] = divmod
Expr.__divmod__ = lambda x, y: (x // y, x % y)
Expr.__rdivmod__ = lambda y, x: (y.__rfloordiv__(x), y.__rmod__(x))
