"""ETL's generators and dropout masks.

Each takes `shape=` and `dtype=`, or adopts them from the first operand or destination that it
meets, and `rng=`: a seed or a NumPy generator. It has one value, however often it is read.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import chain, count
from math import isfinite, prod

import numpy as np
from numpy.typing import DTypeLike

from etlpy import thresholds
from etlpy.arrays.building import build, converted, ramp
from etlpy.arrays.creation import ShapeLike
from etlpy.arrays.expression import LIVE, Expr, expression_of
from etlpy.arrays.shapeless import Shapeless
from etlpy.codegen import value as values
from etlpy.codegen.maths.floats import high_product
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    SIZELESS,
    UINT64,
    DType,
    arithmetic,
    is_float,
    native,
    supported,
)
from etlpy.graph.layout import Shape
from etlpy.graph.node import scalar_node
from etlpy.graph.operation import Operation
from etlpy.memory.leaves import Draw
from etlpy.ops.comparison import minimum
from etlpy.random.distributions import random
from etlpy.random.keys import Source, key_from

__all__ = [
    *("sequence_generator", "uniform_generator", "normal_generator", "truncated_normal_generator"),
    *("dropout_mask", "inverted_dropout_mask"),
]

Size = ShapeLike | None
Type = DTypeLike | None


def sequence_generator(start: float = 0, *, shape: Size = None, dtype: Type = None) -> Expr:
    """`start`, `start + 1`, ... in row-major order. A formula goes on where it last stopped."""

    def make(shape: Shape, dtype: DType) -> Expr:
        # Building takes the first 0, and a formula's first assignment the second.
        first = Draw.first(chain([0], count(0, prod(shape))).__next__)
        steps = ramp(shape) + expression_of(scalar_node(INT64), (first,), 0, LIVE)
        return (steps + start).astype(dtype)

    return _generator("sequence_generator", make, shape, dtype, takes_integers=True)


def uniform_generator(
    low: float = 0, high: float = 1, *, shape: Size = None, dtype: Type = None, rng: Source = None
) -> Expr:
    """Floats in `[low, high)`; or integers from `low` to `high`, both included as in ETL."""
    if not (isfinite(high - low) and low <= high):
        raise ValueError(f"uniform_generator: {low} to {high} is not a finite, rising range.")
    key = key_from(rng)

    def make(shape: Shape, dtype: DType) -> Expr:
        if not is_float(dtype):
            return _integers(key, low, high, shape, dtype)
        unit = random(key, "uniform", shape, arithmetic(dtype))
        if (low, high, dtype) == (0, 1, unit.dtype):
            return unit
        # Rounding could reach `high`, and the width could overflow.
        half = unit * float(high / 2 - low / 2)
        return minimum(converted(half + float(low) + half, dtype), _highest(low, high, dtype))

    return _generator("uniform_generator", make, shape, dtype, takes_integers=True)


def normal_generator(
    mean: float = 0,
    stddev: float = 1,
    *,
    shape: Size = None,
    dtype: Type = None,
    rng: Source = None,
) -> Expr:
    """Normal draws."""
    return _scaled("normal", mean, stddev, shape, dtype, rng)


def truncated_normal_generator(
    mean: float = 0,
    stddev: float = 1,
    *,
    shape: Size = None,
    dtype: Type = None,
    rng: Source = None,
) -> Expr:
    """Normal draws, given that they lie within two standard deviations of the mean."""
    return _scaled("truncated_normal", mean, stddev, shape, dtype, rng)


def dropout_mask(p: float, *, shape: Size = None, dtype: Type = None, rng: Source = None) -> Expr:
    """0 with probability `p`, and otherwise 1."""
    return _mask("dropout_mask", p, 1, shape, dtype, rng)


def inverted_dropout_mask(
    p: float, *, shape: Size = None, dtype: Type = None, rng: Source = None
) -> Expr:
    """0 with probability `p`, and otherwise `1 / (1 - p)`, which keeps a product's mean."""
    return _mask("inverted_dropout_mask", p, 1 / (1 - p) if p < 1 else 0.0, shape, dtype, rng)


def _generator(
    name: str,
    make: Callable[[Shape, DType], Expr],
    shape: Size,
    dtype: Type,
    takes_integers: bool = False,
) -> Expr:
    def suits(dtype: DType) -> bool:
        return is_float(dtype) or (takes_integers and dtype.kind in "iu")

    wanted = None if dtype is None else native(supported(dtype))
    if wanted is not None and not suits(wanted):
        raise TypeError(f"{name} cannot give {wanted}. Draw floats, and convert with astype().")
    if shape is not None:
        return make(np.empty(shape, SIZELESS).shape, FLOAT64 if wanted is None else wanted)

    def adopt(shape: Shape, met: DType) -> Expr:
        usual = met if suits(met) else FLOAT64
        return make(shape, usual if wanted is None else wanted)

    return Shapeless.of(f"{name}(...)", adopt)


def _scaled(kind: str, mean: float, stddev: float, shape: Size, dtype: Type, rng: Source) -> Expr:
    if not stddev >= 0:
        raise ValueError(f"{kind}_generator: the standard deviation {stddev} is not at least 0.")
    key = key_from(rng)

    def make(shape: Shape, dtype: DType) -> Expr:
        standard = random(key, kind, shape, arithmetic(dtype))
        return converted(standard * float(stddev) + float(mean), dtype)

    return _generator(f"{kind}_generator", make, shape, dtype)


def _mask(name: str, p: float, kept: float, shape: Size, dtype: Type, rng: Source) -> Expr:
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: the probability {p} is not from 0 to 1.")
    key = key_from(rng)

    def make(shape: Shape, dtype: DType) -> Expr:
        unit = random(key, "uniform", shape, FLOAT32)
        return converted((unit >= float(p)).astype(dtype) * kept, dtype)

    return _generator(name, make, shape, dtype, takes_integers=type(kept) is int)


@lru_cache(thresholds.CACHE_ENTRIES)
def _highest(low: float, high: float, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        first, last = np.array([low, high], float).astype(dtype)
    if not np.isfinite(first) or not np.isfinite(last):
        raise OverflowError(f"uniform_generator: {low} to {high} does not fit {dtype}.")
    return float(np.nextafter(last, first))


def _scaled_down(bits: Value, span: Value) -> Value:
    """The upper half of `bits * (span + 1)`, which is uneven by one part in `2**64 / span`."""
    return values.where(span + 1 == 0, bits, high_product(bits, span + 1))


_SCALE_DOWN = Operation("scale_down", lambda *_: (UINT64,) * 3, formula=_scaled_down, cost=12)


def _integers(key: Expr, low: float, high: float, shape: Shape, dtype: DType) -> Expr:
    if low != int(low) or high != int(high):
        raise ValueError(f"uniform_generator: {dtype} needs whole numbers, not {low} and {high}.")
    low, high = int(low), int(high)
    limits = np.iinfo(dtype)
    if low < limits.min or high > limits.max:
        raise OverflowError(f"uniform_generator: {low} to {high} does not fit {dtype}.")
    offsets = build(_SCALE_DOWN, (random(key, "bits", shape, UINT64), high - low))
    return offsets.astype(dtype) + low
