"""The sign, class, fields and neighbours of floats."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np

from etlpy.arrays.assignment import assign
from etlpy.arrays.builders import unary_builder
from etlpy.arrays.building import shared
from etlpy.arrays.dispatch import LAZY_UFUNCS
from etlpy.arrays.expression import Expr
from etlpy.arrays.remembering import remembered_formula
from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import complexes, floats
from etlpy.codegen.value import Value, intrinsic, matched, where
from etlpy.graph.dtypes import BOOL, FLOAT16, INT32, arithmetic, is_bfloat16, is_inexact
from etlpy.graph.operation import OperandType, Operation, Signature, like
from etlpy.ops import comparison
from etlpy.ops.arithmetic import astype
from etlpy.ops.complexes import partwise
from etlpy.ops.declare import Function, elementwise

__all__ = [
    "sign",
    "signbit",
    "copysign",
    "fabs",
    "heaviside",
    "isnan",
    "isinf",
    "isfinite",
    "nan_to_num",
    "nextafter",
    "spacing",
    "ldexp",
    "frexp",
    "modf",
]


@elementwise(np.sign, widens=False, cost=5, takes_complex=True)
def sign(x: Value) -> Value:
    """-1, 0 or 1, or NaN for NaN. That of a complex number is `x / abs(x)`."""
    if isinstance(x, Complex):
        return complexes.sign(x)
    wide = _widened(x)
    unit = (wide > 0).astype(wide.dtype) - (wide < 0).astype(wide.dtype)
    # In bfloat16 alone a zero keeps its sign.
    kept = (wide != wide) | (wide == 0) if is_bfloat16(x.dtype) else wide != wide
    return where(kept, wide, unit)


@elementwise(np.signbit, widens=False)
def signbit(x: Value) -> Value:
    """Whether the sign bit is set, as it is for -0.0."""
    return x.bits < 0


@elementwise(np.copysign, widens=False)
def copysign(x: Value, y: Value) -> Value:
    """The magnitude of `x` with the sign of `y`."""
    return floats.copysign(x, y)


@elementwise(np.fabs)
def fabs(x: Value) -> Value:
    """The absolute value, as a float."""
    return abs(x)


@elementwise(np.heaviside, cost=5)
def heaviside(x: Value, at_zero: Value) -> Value:
    """0 below zero, 1 above it, and `at_zero` at it."""
    return where(x == 0, at_zero, where(x != x, x, (x > 0).astype(x.dtype)))


@elementwise(np.isnan, takes_complex=True)
def isnan(x: Value) -> Value:
    """Whether `x` is NaN."""
    return x != x


@elementwise(np.isinf, cost=2, takes_complex=True)
def isinf(x: Value) -> Value:
    """Whether `x` is infinite."""
    if isinstance(x, Complex):
        return x.is_infinite()
    return abs(x) == inf if x.dtype.kind == "f" else x.code.constant(False, BOOL, x.lanes)


@elementwise(np.isfinite, cost=2, takes_complex=True)
def isfinite(x: Value) -> Value:
    """Whether `x` is neither infinite nor NaN."""
    if isinstance(x, Complex):
        return (abs(x.real) < inf) & (abs(x.imag) < inf)
    return abs(x) < inf if x.dtype.kind == "f" else x.code.constant(True, BOOL, x.lanes)


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Expr:
    """`x` with NaN replaced, and infinities too: by default, with the largest finite numbers."""
    x = shared(x)
    if not is_inexact(x.dtype):
        return x.astype(x.dtype) if copy else x
    result = _finite(x, nan, posinf, neginf)
    if copy:
        return result
    assign(x, result)
    return x


@remembered_formula(1)
def _finite(x: Expr, nan: Any, posinf: Any, neginf: Any) -> Expr:
    if x.dtype.kind == "c":
        return partwise(lambda part: _finite(part, nan, posinf, neginf), x)
    largest = np.nextafter(x.dtype.type(inf), x.dtype.type(0))
    result = x
    for found, replacement in (
        (isnan(x), nan),
        (x == inf, largest if posinf is None else posinf),
        (x == -inf, -largest if neginf is None else neginf),
    ):
        result = comparison.where(found, astype(replacement, x.dtype), result)
    return result


@elementwise(np.nextafter, widens=False, cost=12)
def nextafter(x: Value, y: Value) -> Value:
    """The float next to `x` in the direction of `y`."""
    x, y = matched(x, y)
    start, goal = _widened(x), _widened(y)
    # Floats of one sign are ordered as their bits are.
    neighbour = x.bits + where((start < goal) ^ (start < 0), x.bits.constant(1), -1)
    smallest = floats.copysign(x.bits.constant(1).view(x.dtype), y)
    result = where(start == 0, smallest, neighbour.view(x.dtype))
    # Between zeros of opposite signs a float moves, except a float16 before NumPy 2.5.
    moves = np.signbit(np.nextafter(*np.array([0.0, -0.0], x.dtype)))
    result = where(start == goal, y if moves else x, result)
    return where((start != start) | (goal != goal), nan, result)


@elementwise(np.spacing, widens=False, cost=7)
def spacing(x: Value) -> Value:
    """The step from `x` to the next float away from zero."""
    start = _widened(x)
    # NumPy's float16 alone looks upwards.
    step = where(start < 0, x.bits.constant(-1), 1) if x.dtype == FLOAT16 else 1
    # Only bfloat16 steps downwards from -0.0.
    bits = x.bits if is_bfloat16(x.dtype) else where(start == 0, 0, x.bits)
    neighbour = (bits + step).view(x.dtype)
    return where(abs(start) < inf, _widened(neighbour) - start, nan)


def _widened(x: Value) -> Value:
    return x.astype(arithmetic(x.dtype))


@elementwise(np.ldexp, cost=12)
def ldexp(x: Value, n: Value) -> Value:
    """`x * 2**n`, rounded once."""
    return floats.ldexp(x, n.astype(x.dtype))


def _fields(x: Value) -> tuple[Value, Value]:
    significand, exponent = floats.decompose(abs(x))
    regular, large = abs(exponent) < inf, significand >= 1
    mantissa = floats.copysign(where(large, significand * 0.5, significand), x)
    return where(regular, mantissa, x), where(regular, where(large, exponent + 1, exponent), 0)


def _fraction(x: Value) -> Value:
    return floats.copysign(where(abs(x) == inf, 0, x - intrinsic("trunc", x)), x)


def _exponent_types(x: OperandType) -> Signature:
    return _to_float(x)[0], INT32


def _part(name: str, types: Any, formula: Callable[[Value], Value]) -> Function:
    return unary_builder(Operation(name, types, formula=formula, cost=6))


_to_float = like(np.fabs)
_mantissa = _part("frexp_mantissa", _to_float, lambda x: _fields(x)[0])
_exponent = _part("frexp_exponent", _exponent_types, lambda x: _fields(x)[1])
_fractional_part = _part("modf_fraction", _to_float, _fraction)
_whole_part = _part("modf_whole", _to_float, lambda x: intrinsic("trunc", x))


def frexp(x: Any) -> tuple[Expr, Expr]:
    """The mantissa, from 0.5 up to 1, and the exponent for which `x = mantissa * 2**exponent`."""
    x = shared(x)
    return _mantissa(x), _exponent(x)


def modf(x: Any) -> tuple[Expr, Expr]:
    """The fractional and the whole part, each with the sign of `x`."""
    x = shared(x)
    return _fractional_part(x), _whole_part(x)


LAZY_UFUNCS.update({np.frexp: frexp, np.modf: modf})
