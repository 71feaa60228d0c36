"""Pooling over the last two or three axes, its derivatives and its backward passes.

`window`, `stride` and `padding` are an integer or one per axis; the stride defaults to the window.
Backwards, `x` is the input, `y` the pooled output and `error` the gradient at `y`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from etlpy.arrays.building import converted, ramp
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import assigned_value
from etlpy.codegen import value as values
from etlpy.codegen.value import Value
from etlpy.errors import ShapeError
from etlpy.graph.affine import Index
from etlpy.graph.dtypes import BOOL, DType, inexact, working
from etlpy.graph.layout import Shape
from etlpy.graph.operation import Operation
from etlpy.graph.ordering import memory_order
from etlpy.ops.activations import sigmoid, softplus
from etlpy.ops.comparison import where
from etlpy.ops.contraction import GIVEN_RULES, contract
from etlpy.ops.exponentials import exp
from etlpy.ops.joining import repeat
from etlpy.ops.reductions import extreme
from etlpy.ops.statistics import logsumexp
from etlpy.ops.views import broadcast_to
from etlpy.ops.windows import (
    PerAxis,
    Spatial,
    lengths_behind,
    per_axis,
    positions_in,
    window_nests,
    windows_of,
)

__all__ = [
    *("max_pool_2d", "max_pool_3d", "avg_pool_2d", "avg_pool_3d", "upsample_2d", "upsample_3d"),
    *("max_pool_derivative_2d", "max_pool_derivative_3d"),
    *("avg_pool_derivative_2d", "avg_pool_derivative_3d"),
    *("max_pool_upsample_2d", "max_pool_upsample_3d"),
    *("avg_pool_upsample_2d", "avg_pool_upsample_3d"),
    *("p_max_pool_h", "p_max_pool_p"),
]

Function = Callable[..., Expr]


def _greatest(best: Value, x: Value) -> Value:
    return values.unless_nan(x, values.greater(x, best))


def _is_peak(x: Value, y: Value) -> Value:
    return (x == y) | (x != x)


def _add_at_peak(total: Value, x: Value, y: Value, error: Value) -> Value:
    return values.where(_is_peak(x, y), total + error, total)


def _first_peak(first: Value, x: Value, y: Value, position: Value) -> Value:
    return values.where(_is_peak(x, y), values.lesser(position, first), first)


_declare: Callable[..., Operation] = partial(Operation, family="pool", **GIVEN_RULES)
_MAX = _declare("window_max", formula=_greatest, identity=partial(extreme, sign=1))
_SUM = _declare("window_sum", formula=lambda total, x: total + x, takes_complex=True)
_PEAK_SUM = _declare("window_peak_sum", formula=_add_at_peak)
_FIRST_PEAK = _declare("window_argmax", formula=_first_peak, identity=partial(extreme, sign=-1))


class Pooling:
    """The windows over the last `rank` axes."""

    def __init__(
        self, rank: int, window: PerAxis, stride: PerAxis | None, padding: PerAxis
    ) -> None:
        self._rank, taps = rank, per_axis("window", window, rank, 1)
        self._windows = windows_of(taps, taps if stride is None else stride, padding)
        self._size = prod(taps)

    def maximum(self, x: Expr) -> Expr:
        if any(each.padding >= each.taps for each in self._windows):
            raise ValueError(
                f"a padding of {tuple(each.padding for each in self._windows)} leaves windows of "
                f"{tuple(each.taps for each in self._windows)} with nothing but padding in them."
            )
        return self._fold(_MAX, (x.dtype,) * 2, self._pooled(x), x)

    def average(self, x: Expr) -> Expr:
        wide = working(x.dtype)
        total = self._fold(_SUM, (wide,) * 2, self._pooled(x), x)
        return converted(total / self._size, inexact(x.dtype))

    def upsampled(self, x: Expr) -> Expr:
        batch, positions = self._split(x)
        shape = batch + lengths_behind(positions, self._windows, None)
        if any(each.stride != each.taps or each.padding for each in self._windows):
            return self._fold(_SUM, (x.dtype,) * 2, shape, x, spreads=True)
        for axis, each in enumerate(self._windows, -self._rank):
            x = repeat(x, each.taps, axis)
        return x

    def maximum_backward(self, x: Expr, y: Expr, error: Expr) -> Expr:
        self._check(x, y=y, error=error)
        if self._are_tiles(x) and memory_order(x.node)[-1] == x.ndim - 1:
            # One pass in the order of memory, rather than a strided one for each cell of a window.
            is_peak = (x == self.upsampled(y)) | (x != x)
            return where(is_peak, self.upsampled(error), error.dtype.type(0))
        compared = np.result_type(x.dtype, y.dtype)
        types = compared, compared, error.dtype, error.dtype
        return self._fold(_PEAK_SUM, types, x.shape, x, y, error, spreads=True, fixed=0)

    def average_backward(self, x: Expr, y: Expr, error: Expr) -> Expr:
        self._check(x, y=y, error=error)
        wide = working(error.dtype)
        total = self._fold(_SUM, (wide,) * 2, x.shape, error, spreads=True)
        return converted(total / self._size, inexact(error.dtype))

    def maximum_derivative(self, x: Expr, y: Expr) -> Expr:
        self._check(x, y=y)
        dtype = x.dtype
        if self._rank == 2:
            # Comparing positions instead of values marks only the first of equal peaks.
            positions = ramp(x.shape[-2:], (x.shape[-1], 1))
            cells = broadcast_to(positions.astype(positions.dtype), x.shape)
            types = *(np.result_type(x.dtype, y.dtype),) * 2, cells.dtype, cells.dtype
            x, y = cells, self._fold(_FIRST_PEAK, types, y.shape, x, y, cells, fixed=1)
        return self.maximum_backward(x, y, self._everywhere(y)).astype(dtype)

    def average_derivative(self, x: Expr, y: Expr) -> Expr:
        self._check(x, y=y)
        covered = self._fold(_SUM, (BOOL, BOOL), x.shape, self._everywhere(y), spreads=True)
        return covered.astype(inexact(x.dtype)) / self._size

    @staticmethod
    def _everywhere(y: Expr) -> Expr:
        return broadcast_to(assigned_value(True, BOOL).astype(BOOL), y.shape)

    def _are_tiles(self, x: Expr) -> bool:
        """Whether each cell lies in exactly one window."""
        pairs = zip(self._windows, self._split(x)[1], strict=True)
        return all(w.stride == w.taps and not w.padding and n % w.taps == 0 for w, n in pairs)

    def _split(self, x: Expr) -> tuple[Shape, Shape]:
        if x.ndim < self._rank:
            raise ShapeError(f"x has shape {x.shape}, but must have at least {self._rank} axes.")
        return x.shape[: -self._rank], x.shape[-self._rank :]

    def _pooled(self, x: Expr) -> Shape:
        batch, lengths = self._split(x)
        return batch + positions_in(lengths, self._windows)

    def _check(self, x: Expr, **pooled: Expr) -> None:
        for name, operand in pooled.items():
            if operand.shape != self._pooled(x):
                raise ShapeError(
                    f"{name} has shape {operand.shape}, but these windows pool x, of shape "
                    f"{x.shape}, to {self._pooled(x)}."
                )

    def _fold(
        self,
        operation: Operation,
        signature: Sequence[DType],
        shape: Shape,
        *operands: Expr,
        spreads: bool = False,
        fixed: int | None = None,
    ) -> Expr:
        """Operand number `fixed` lies like the result, and the window moves over the others."""
        pairs = zip(self._windows, shape[-self._rank :], strict=True)
        slides = [(each.spreading if spreads else each.gathering)(n) for each, n in pairs]

        def indices(batch: Index, _: Index, spatial: Spatial) -> list[Index]:
            is_fixed = [True, *(number == fixed for number in range(len(operands)))]
            return [batch + (spatial.result if each else spatial.image) for each in is_fixed]

        nests = window_nests(shape[: -self._rank], (), slides, indices)
        return contract(operation, operands, signature, shape, nests)


def _forward(name: str, method: Function, rank: int, summary: str) -> Function:
    def definition(
        x: Any, window: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0
    ) -> Expr:
        return method(Pooling(rank, window, stride, padding), x)

    return composite(1, name=name, summary=summary)(definition)


def _derivative(name: str, method: Function, rank: int, summary: str) -> Function:
    def definition(
        x: Any, y: Any, window: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0
    ) -> Expr:
        return method(Pooling(rank, window, stride, padding), x, y)

    return composite(2, name=name, summary=summary)(definition)


def _backward(name: str, method: Function, rank: int, summary: str) -> Function:
    def definition(
        x: Any,
        y: Any,
        error: Any,
        window: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
    ) -> Expr:
        return method(Pooling(rank, window, stride, padding), x, y, error)

    return composite(3, "pool", name=name, summary=summary)(definition)


def _both(
    declare: Callable[..., Function], name: str, method: Function, summary: str
) -> list[Function]:
    return [declare(f"{name}_{rank}d", method, rank, summary) for rank in (2, 3)]


max_pool_2d, max_pool_3d = _both(
    _forward, "max_pool", Pooling.maximum, "The maximum of each window. Padding never wins."
)
avg_pool_2d, avg_pool_3d = _both(
    _forward, "avg_pool", Pooling.average, "The mean of each window, in which padding counts as 0."
)
upsample_2d, upsample_3d = _both(
    _forward, "upsample", Pooling.upsampled, "Each element added to all the cells of its window."
)
max_pool_derivative_2d, max_pool_derivative_3d = _both(
    *(_derivative, "max_pool_derivative", Pooling.maximum_derivative),
    "1 at each window's maximum, and 0 elsewhere. Of ties, 2-D marks the first and 3-D all.",
)
avg_pool_derivative_2d, avg_pool_derivative_3d = _both(
    *(_derivative, "avg_pool_derivative", Pooling.average_derivative),
    "One over the window's size at each cell that some window holds, and 0 elsewhere.",
)
max_pool_upsample_2d, max_pool_upsample_3d = _both(
    *(_backward, "max_pool_upsample", Pooling.maximum_backward),
    "The gradient at `x`: each window adds its error to every cell that equals its maximum.",
)
avg_pool_upsample_2d, avg_pool_upsample_3d = _both(
    *(_backward, "avg_pool_upsample", Pooling.average_backward),
    "The gradient at `x`: each window shares its error out among its cells.",
)


@composite(1)
def p_max_pool_h(x: Any, window: PerAxis) -> Expr:
    """The probability that each unit is on: `exp(x) / (1 + sum(exp(x)))` over its block."""
    blocks = _blocks(x, window)
    if blocks.size != x.size:
        raise ShapeError(f"blocks of {window} do not divide the last two axes of {x.shape}.")
    on = exp(blocks - softplus(logsumexp(blocks, (-3, -1), keepdims=True)))
    return converted(on, inexact(x.dtype)).reshape(x.shape)


@composite(1)
def p_max_pool_p(x: Any, window: PerAxis) -> Expr:
    """The probability that each block is off: `1 / (1 + sum(exp(x)))` over it."""
    return converted(sigmoid(-logsumexp(_blocks(x, window), (-3, -1))), inexact(x.dtype))


def _blocks(x: Expr, window: PerAxis) -> Expr:
    *batch, rows, columns = Pooling(2, window, None, 0).average(x).shape
    height, width = per_axis("window", window, 2, 1)
    whole = converted(x, working(x.dtype))[..., : rows * height, : columns * width]
    return whole.reshape(*batch, rows, height, columns, width)
