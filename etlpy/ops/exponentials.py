"""Exponentials, logarithms and hyperbolic functions, each within 4 ULP."""

import numpy as np

from etlpy.codegen.maths import exponential, logarithm
from etlpy.codegen.value import Value
from etlpy.ops.declare import elementwise

__all__ = ["exp", "log", "tanh"]


@elementwise(np.exp, cost=14)
def exp(x: Value) -> Value:
    """`e ** x`."""
    return exponential.exp(x)


@elementwise(np.log, cost=18)
def log(x: Value) -> Value:
    """The natural logarithm."""
    return logarithm.log(x)


@elementwise(np.tanh, cost=20)
def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    return exponential.tanh(x)
