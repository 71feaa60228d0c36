"""Whole quotients and remainders. As in NumPy, an integer divided by zero gives zero."""

import numpy as np

from etlpy.codegen.maths import division
from etlpy.codegen.value import Value
from etlpy.ops.declare import elementwise

__all__ = ["floor_divide", "remainder"]


@elementwise(np.floor_divide, symbol="//", cost=36)
def floor_divide(x: Value, y: Value) -> Value:
    """`x // y`."""
    return division.floor_divide(x, y)


@elementwise(np.remainder, symbol="%", cost=24)
def remainder(x: Value, y: Value) -> Value:
    """`x % y`, which has the sign of `y`."""
    return division.remainder(x, y)
