"""ETL's activation functions, and their derivatives with respect to the input."""

from math import pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.builders import unary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.creation import eye
from etlpy.arrays.expression import Expr, scalar
from etlpy.codegen.maths import exponential, logarithm
from etlpy.codegen.maths.floats import clamp, copysign
from etlpy.codegen.value import Value, greater, multiply_add, where
from etlpy.graph.operation import OperandType, Operation, Signature, common_dtype, like, unchanged
from etlpy.ops.declare import Function, elementwise

__all__ = [
    "relu",
    "sigmoid",
    "softplus",
    "silu",
    "gelu",
    "hard_sigmoid",
    "fast_sigmoid",
    "identity",
    "relu_derivative",
    "sigmoid_derivative",
    "tanh_derivative",
    "identity_derivative",
    "softmax_derivative",
]

_to_float = like(np.exp)


def _beside_zero(x: OperandType) -> Signature:
    return (common_dtype(x, int),) * 2


@elementwise(_beside_zero)
def relu(x: Value) -> Value:
    """`maximum(x, 0)`, which keeps NaN."""
    return greater(x.constant(0), x)


@elementwise(_to_float, cost=20)
def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`, accurate in both tails."""
    return exponential.sigmoid(x)


@elementwise(_to_float, cost=44)
def softplus(x: Value) -> Value:
    """`log(1 + exp(x))`, without overflow."""
    return greater(x, 0) + logarithm.log1p(exponential.exp(-abs(x)))


@elementwise(_to_float, cost=4)
def hard_sigmoid(x: Value) -> Value:
    """`clip(0.2 * x + 0.5, 0, 1)`."""
    return clamp(x * 0.2 + 0.5, 0, 1)


@elementwise(_to_float, cost=20)
def fast_sigmoid(x: Value) -> Value:
    """ETL's piecewise approximation of `sigmoid`, within 0.03 of it."""
    t = abs(x) * 0.5
    outer = where(t >= 3, 0.99505475368673, 0.935409070603099 + 0.0458812946797165 * (t - 1.7))
    return (1 + copysign(where(t < 1.7, 1.5 * t / (1 + t), outer), x)) * 0.5


@elementwise(_to_float, cost=22)
def silu(x: Value) -> Value:
    """`x * sigmoid(x)`."""
    return _gated(x, exponential.sigmoid(x))


def _gelu_builder(operation: Operation) -> Function:
    builders = {
        "none": unary_builder(operation),
        "tanh": unary_builder(operation, (("approximate", "tanh"),)),
    }

    def build_gelu(x: Any, approximate: str = "none") -> Expr:
        if approximate not in builders:
            raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")
        return builders[approximate](x)

    return build_gelu


@elementwise(_to_float, cost=30, builder=_gelu_builder)
def gelu(x: Value, *, approximate: str = "none") -> Value:
    """`x` times the normal distribution's `cdf(x)`; `approximate="tanh"` is GPT-2's form."""
    if approximate == "none":
        return _gated(x, multiply_add(exponential.erf(x * sqrt(0.5)), 0.5, 0.5))
    # Half of 1 + tanh(u) is sigmoid(2 * u), which does not cancel on the left.
    slope = sqrt(8 / pi)
    return _gated(x, exponential.sigmoid(x * multiply_add(x * x, 0.044715 * slope, slope)))


def _gated(x: Value, gate: Value) -> Value:
    """At minus infinity the gate shuts faster than `x` grows."""
    return greater(x.constant(np.finfo(x.dtype).min), x) * gate


def identity(x: Any, dtype: DTypeLike | None = None) -> Expr:
    """`x`, as an activation. For an integer `n`, NumPy's identity matrix of that size."""
    if isinstance(x, int | np.integer):
        return eye(x, dtype=dtype)
    source = shared(x)
    return source.astype(source.dtype if dtype is None else dtype)


@elementwise(unchanged, cost=2)
def relu_derivative(x: Value) -> Value:
    """1 where `x` is positive, and 0 elsewhere."""
    return x > 0


@elementwise(_to_float, cost=22)
def sigmoid_derivative(x: Value) -> Value:
    """`sigmoid(x) * (1 - sigmoid(x))`, accurate in both tails."""
    return _sigmoid_slope(x)


@elementwise(_to_float, cost=24)
def tanh_derivative(x: Value) -> Value:
    """`1 - tanh(x)**2`, accurate in both tails."""
    return _sigmoid_slope(x + x) * 4


def _sigmoid_slope(x: Value) -> Value:
    # The slope is even, and on the left nothing cancels.
    lower = exponential.sigmoid(-abs(x))
    return multiply_add(lower, -lower, lower)


def identity_derivative(x: Any) -> Expr:
    """The scalar 1, in the dtype of `x`."""
    return scalar(np.ones((), shared(x).dtype))


def softmax_derivative(x: Any) -> Expr:
    """The scalar 1, as in ETL, where the cross-entropy's gradient already includes the softmax."""
    return identity_derivative(x)
