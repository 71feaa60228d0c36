"""Softmax and the normalising layers. Each reads a row once, and 16-bit floats work in float32."""

from __future__ import annotations

from typing import Any

from etlpy.arrays.building import converted
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.graph.dtypes import DType, inexact, working
from etlpy.graph.operation import common_dtype
from etlpy.ops.channels import along_axes, along_channels, other_axes
from etlpy.ops.exponentials import exp, log
from etlpy.ops.powers import invsqrt
from etlpy.ops.reductions import Axis, peak

__all__ = ["softmax", "stable_softmax", "log_softmax", "layer_norm", "rms_norm", "batch_norm"]


@composite(1, family="softmax")
def softmax(x: Any, axis: Axis = -1) -> Expr:
    """`exp(x) / sum(exp(x))` along some axes, without overflow."""
    weights = exp(_below_peak(x, axis))
    return converted(weights * (1 / weights.sum(axis, keepdims=True)), inexact(x.dtype))


@composite(1, family="softmax")
def stable_softmax(x: Any) -> Expr:
    """ETL's `softmax`: of a whole vector, or else over all axes but the first together."""
    return softmax(x, tuple(range(1 if x.ndim > 1 else 0, x.ndim)))


@composite(1, family="softmax")
def log_softmax(x: Any, axis: Axis = -1) -> Expr:
    """`log(softmax(x))`, without overflow or underflow."""
    shifted = _below_peak(x, axis)
    return converted(shifted - log(exp(shifted).sum(axis, keepdims=True)), inexact(x.dtype))


@composite(3)
def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, axis: Axis = -1
) -> Expr:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with statistics along some axes."""
    centred = _widened(x) - _widened(x).mean(axis, keepdims=True)
    weight, bias = along_axes(x, axis, weight=weight, bias=bias)
    result = _rescaled(_of_unit_power(centred, axis, eps), weight, bias)
    return converted(result, _result_dtype(x, weight, bias))


@composite(2)
def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, axis: Axis = -1) -> Expr:
    """`x / sqrt(mean(x * x) + eps) * weight`, with the mean along some axes."""
    result = _of_unit_power(_widened(x), axis, eps)
    (weight,) = along_axes(x, axis, weight=weight)
    return converted(_rescaled(result, weight, None), _result_dtype(x, weight))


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
    # Joined to the scale, the weight costs a product for each channel rather than each element.
    scale = _rescaled(invsqrt(_widened(variance) + float(eps)), weight, None)
    return converted(_rescaled(centred, scale, bias), _result_dtype(x, bias, weight))


def _widened(x: Expr) -> Expr:
    if x.dtype.kind == "c":
        raise TypeError("it does not take complex numbers. Apply it to abs(z), z.real or z.imag.")
    return converted(x, working(x.dtype))


def _below_peak(x: Expr, axis: Axis) -> Expr:
    return _widened(x) - peak(_widened(x), axis)


def _of_unit_power(x: Expr, axis: Axis, eps: float) -> Expr:
    return x * invsqrt((x * x).mean(axis, keepdims=True) + float(eps))


def _rescaled(x: Expr, weight: Expr | None, bias: Expr | None) -> Expr:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _result_dtype(x: Expr, *others: Expr | None) -> DType:
    return common_dtype(inexact(x.dtype), *(each.dtype for each in others if each is not None))
