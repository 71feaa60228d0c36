"""Softmax and the normalising layers. Each reads a row once, and 16-bit floats work in float32."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from etlpy.arrays.building import converted
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import arithmetic
from etlpy.graph.operation import common_dtype
from etlpy.ops.channels import along_channels, other_axes
from etlpy.ops.exponentials import exp, log
from etlpy.ops.powers import invsqrt
from etlpy.ops.reductions import Axis, peak
from etlpy.ops.statistics import floating

__all__ = ["softmax", "stable_softmax", "log_softmax", "layer_norm", "rms_norm", "batch_norm"]


@composite(1, family="softmax")
def softmax(x: Any, axis: Axis = -1) -> Expr:
    """`exp(x) / sum(exp(x))` along some axes, without overflow."""
    weights = exp(_below_peak(x, axis))
    return converted(weights * (1 / weights.sum(axis, keepdims=True)), floating(x))


@composite(1, family="softmax")
def stable_softmax(x: Any) -> Expr:
    """ETL's `softmax`: of a whole vector, or else over all axes but the first together."""
    return softmax(x, tuple(range(x.ndim > 1, x.ndim)))


@composite(1, family="softmax")
def log_softmax(x: Any, axis: Axis = -1) -> Expr:
    """`log(softmax(x))`, without overflow or underflow."""
    shifted = _below_peak(x, axis)
    return converted(shifted - log(exp(shifted).sum(axis, keepdims=True)), floating(x))


@composite(3)
def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, axis: Axis = -1
) -> Expr:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with statistics along some axes."""
    centred = _widened(x) - _widened(x).mean(axis, keepdims=True)
    return _rescaled(
        _of_unit_power(centred, axis, eps), x, *_along(x, axis, weight=weight, bias=bias)
    )


@composite(2)
def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, axis: Axis = -1) -> Expr:
    """`x / sqrt(mean(x * x) + eps) * weight`, with the mean along some axes."""
    return _rescaled(_of_unit_power(_widened(x), axis, eps), x, *_along(x, axis, weight=weight))


@composite(5)
def batch_norm(
    x: Any,
    mean: Any = None,
    variance: Any = None,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Expr:
    """`layer_norm` for each channel of axis 1. Statistics that are None come from the batch."""
    mean, variance, weight, bias = along_channels(
        x, mean=mean, variance=variance, weight=weight, bias=bias
    )
    wide, axes = _widened(x), other_axes(x)
    centred = wide - (wide.mean(axes, keepdims=True) if mean is None else mean)
    if variance is None:
        variance = (centred * centred).mean(axes, keepdims=True)
    scale = invsqrt(_widened(variance) + float(eps))
    result = centred * (scale if weight is None else scale * weight)
    return _rescaled(result, x, None, bias, weight)


def _widened(x: Expr) -> Expr:
    if x.dtype.kind == "c":
        raise TypeError("it does not take complex numbers. Apply it to abs(z), z.real or z.imag.")
    return converted(x, arithmetic(floating(x)))


def _below_peak(x: Expr, axis: Axis) -> Expr:
    return _widened(x) - peak(_widened(x), axis)


def _of_unit_power(x: Expr, axis: Axis, eps: float) -> Expr:
    return x * invsqrt((x * x).mean(axis, keepdims=True) + float(eps))


def _along(x: Expr, axis: Axis, **operands: Expr | None) -> list[Expr | None]:
    """Operands with the shape of these axes of `x`, lined up with them."""
    axes = range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim))
    shape = tuple(x.shape[each] for each in axes)
    for name, operand in operands.items():
        if operand is not None and operand.shape != shape:
            raise ShapeError(
                f"{name} has shape {operand.shape}, but axis {axis} of x, of shape {x.shape}, "
                f"needs shape {shape}."
            )
    key = tuple(slice(None) if each in axes else None for each in range(x.ndim))
    return [None if operand is None else operand[key] for operand in operands.values()]


def _rescaled(
    result: Expr, x: Expr, weight: Expr | None, bias: Expr | None = None, *applied: Expr | None
) -> Expr:
    given = [each.dtype for each in (weight, bias, *applied) if each is not None]
    result = result if weight is None else result * weight
    return converted(result if bias is None else result + bias, common_dtype(floating(x), *given))
