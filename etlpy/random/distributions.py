"""From a key, an array of independent draws. Each depends only on its row-major position."""

from __future__ import annotations

from math import erf, pi, sqrt
from typing import Any

import numpy as np

from etlpy.arrays.building import build, ramp
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.codegen.maths import exponential, logarithm, philox, trigonometric
from etlpy.codegen.maths.floats import clamp
from etlpy.codegen.value import Value, intrinsic
from etlpy.graph.dtypes import FLOAT32, INT32, INT64, UINT32, UINT64, DType
from etlpy.graph.layout import Shape
from etlpy.graph.operation import Operation, Signature

# The share of normal draws that lie within two standard deviations.
_WITHIN_TWO = erf(sqrt(2))


def _types(position: DType, key: DType, dtype: DType) -> Signature:
    return position, key, dtype


def _unit(position: Value, key: Value, dtype: DType, stream: int = 0) -> Value:
    """In [0, 1), and a multiple of the spacing of floats just below 1."""
    digits = np.finfo(dtype).nmant + 1
    words, signed = (UINT32, INT32) if dtype == FLOAT32 else (UINT64, INT64)
    whole = philox.bits(position, key, stream, words) >> (8 * words.itemsize - digits)
    return whole.view(signed).astype(dtype) * 2.0**-digits


def _normal(position: Value, key: Value, dtype: DType) -> Value:
    """By the Box-Muller transform. Small floats are dense, so the tails use all but one bit."""
    words, signed = (UINT32, INT32) if dtype == FLOAT32 else (UINT64, INT64)
    whole = (philox.bits(position, key, 0, words) >> 1).view(signed).astype(dtype)
    uniform = (whole + 0.5) * 2.0 ** (1 - 8 * words.itemsize)
    radius = intrinsic("sqrt", abs(logarithm.log(uniform) * 2))
    return radius * trigonometric.cos(_unit(position, key, dtype, 1) * (2 * pi))


def _truncated_normal(position: Value, key: Value, dtype: DType) -> Value:
    """Solves `erf(x) = target` by Halley's method, which triples the right digits at each step."""
    target = (_unit(position, key, dtype) * 2 - 1) * _WITHIN_TWO
    x = target * (0.886 + 0.5 * target * target)
    for _ in range(2 if dtype == FLOAT32 else 3):
        step = (exponential.erf(x) - target) * exponential.exp(x * x) * (sqrt(pi) / 2)
        x -= step / (1 + x * step)
    return clamp(x * sqrt(2), -2, 2)


def _bits(position: Value, key: Value, dtype: DType) -> Value:
    return philox.bits(position, key, 0, dtype)


_KINDS = {
    name: Operation(name, _types, formula=formula, cost=cost)
    for name, formula, cost in [
        ("bits", _bits, 20),
        ("uniform", _unit, 22),
        ("normal", _normal, 90),
        ("truncated_normal", _truncated_normal, 130),
    ]
}


@composite(1)
def random(key: Any, kind: str, shape: Shape, dtype: DType) -> Expr:
    """Standard draws of a kind: floats of 32 or 64 bits, or for "bits" unsigned integers."""
    return build(_KINDS[kind], (ramp(shape), key), (("dtype", dtype),))
