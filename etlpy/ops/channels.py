"""ETL's statistics and scalings for each channel. A channel is a position along axis 1."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from etlpy.arrays.building import shared
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.errors import ShapeError
from etlpy.ops.reductions import Axis

__all__ = [
    *("bias_batch_sum_2d", "bias_batch_mean_2d", "bias_batch_var_2d"),
    *("bias_batch_sum_4d", "bias_batch_mean_4d", "bias_batch_var_4d"),
    *("batch_k_scale", "batch_k_scale_plus", "batch_k_minus_scale", "batch_hint"),
]


def along_axes(x: Expr, axis: Axis, **operands: Expr | None) -> list[Any]:
    """Operands with the shape of these axes of `x`, lined up with them. None stays None."""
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


def along_channels(x: Expr, **vectors: Any) -> list[Any]:
    """Each vector lined up with axis 1 of `x`."""
    if x.ndim < 2:
        raise ShapeError(f"x has shape {x.shape}, and so no axis 1 for the channels.")
    return along_axes(x, 1, **vectors)


def other_axes(x: Expr, rank: int | None = None) -> tuple[int, ...]:
    if rank not in (None, x.ndim):
        raise ShapeError(f"x has shape {x.shape}, but must have {rank} axes.")
    return (0, *range(2, x.ndim))


def _variance(x: Expr, mean: Expr, rank: int) -> Expr:
    axes = other_axes(x, rank)
    deviation = x - along_channels(x, mean=mean)[0]
    return (deviation * deviation).mean(axes)


@composite(1)
def bias_batch_sum_2d(x: Any) -> Expr:
    """The sum of each column: the gradient of `bias_add_2d` at the bias."""
    return x.sum(other_axes(x, 2))


@composite(1)
def bias_batch_sum_4d(x: Any) -> Expr:
    """The sum of each channel: the gradient of `bias_add_4d` at the bias."""
    return x.sum(other_axes(x, 4))


@composite(1)
def bias_batch_mean_2d(x: Any) -> Expr:
    """The mean of each column."""
    return x.mean(other_axes(x, 2))


@composite(1)
def bias_batch_mean_4d(x: Any) -> Expr:
    """The mean of each channel."""
    return x.mean(other_axes(x, 4))


@composite(2)
def bias_batch_var_2d(x: Any, mean: Any) -> Expr:
    """The mean of `(x - mean[k]) ** 2` in each column."""
    return _variance(x, mean, 2)


@composite(2)
def bias_batch_var_4d(x: Any, mean: Any) -> Expr:
    """The mean of `(x - mean[k]) ** 2` in each channel."""
    return _variance(x, mean, 4)


@composite(2)
def batch_k_scale(gamma: Any, x: Any) -> Expr:
    """`gamma[k] * x`."""
    return along_channels(x, gamma=gamma)[0] * x


@composite(3)
def batch_k_scale_plus(gamma: Any, x: Any, beta: Any) -> Expr:
    """`gamma[k] * x + beta[k]`."""
    gamma, beta = along_channels(x, gamma=gamma, beta=beta)
    return gamma * x + beta


@composite(3)
def batch_k_minus_scale(gamma: Any, x: Any, mean: Any) -> Expr:
    """`gamma[k] * (x - mean[k])`."""
    gamma, mean = along_channels(x, gamma=gamma, mean=mean)
    return gamma * (x - mean)


def batch_hint(expression: Any) -> Expr:
    """`g * x`, `g * x + v` or `g * (x - v)` with its vectors along axis 1; anything else as it is.

    The expression is written under NumPy's broadcasting, so for a 4-D `x` that is wider or
    narrower than it has channels, call the `batch_k_` function itself.
    """
    value = shared(expression)
    if (added := _split(value, "add_expr", 1)) and (scaled := _split(added[1], "multiply_expr", 0)):
        return batch_k_scale_plus(*scaled, added[0])
    if scaled := _split(value, "multiply_expr", 0):
        centred = _split(scaled[1], "subtract_expr", 1)
        return batch_k_minus_scale(scaled[0], *centred[::-1]) if centred else batch_k_scale(*scaled)
    return value


def _split(value: Expr, kind: str, position: int) -> tuple[Expr, Expr] | None:
    """The vector at `position` and the batch, if the root is such an operation on the two."""
    if value.kind != kind or not all(isinstance(each, Expr) for each in value.operands):
        return None
    vector, batch = value.operands[position], value.operands[1 - position]
    return (vector, batch) if batch.ndim in (2, 4) and vector.shape == batch.shape[1:2] else None
