"""Powers and roots."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import index
from typing import Any

import numpy as np

from etlpy.arrays.builders import binary_builder
from etlpy.arrays.building import Adopt, shared
from etlpy.arrays.expression import Expr
from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import complexes, powers
from etlpy.codegen.value import Value, intrinsic, where
from etlpy.graph.dtypes import BOOL
from etlpy.graph.node import SCALAR, Node, apply
from etlpy.graph.operation import Check, Operation, like
from etlpy.ops.declare import Function, elementwise

__all__ = [
    "power",
    "float_power",
    "square",
    "reciprocal",
    "cbrt",
    "hypot",
    "invsqrt",
    "invcbrt",
    "pow_int",
    "pow",
    "pow_precise",
]

# The scalar exponents that get code of their own, each with its cost.
_SHORTCUTS: dict[Any, tuple[Callable[[Value], Value], int]] = {
    -1: (lambda x: x.reciprocal() if isinstance(x, Complex) else 1 / x, 6),
    0: (lambda x: x.constant(1), 0),
    0.5: (lambda x: complexes.sqrt(x) if isinstance(x, Complex) else intrinsic("sqrt", x), 8),
    1: (lambda x: x, 0),
    2: (lambda x: x * x, 1),
    3: (lambda x: x * x * x, 2),
    4: (lambda x: (x * x) * (x * x), 2),
}
_POWERS: dict[str, Callable[..., Value]] = {"f": powers.power, "c": complexes.power}
_NUMBERS = (int, float, np.integer, np.floating)
_IS_NEGATIVE = Operation("is_negative", lambda dtype: (dtype, BOOL), formula=lambda x: x < 0)


def _negative_power(_: object = None) -> ValueError:
    return ValueError(
        "power: Integers to negative integer powers are not allowed. "
        "Make the base or the exponent a float."
    )


def _no_negative_exponent(node: Node) -> list[Check]:
    exponent = node.operands[1]
    # A scalar was checked where it was written.
    if node.dtype.kind == exponent.dtype.kind == "i" and exponent.operation is not SCALAR:
        return [(apply(_IS_NEGATIVE, exponent), _negative_power)]
    return []


@cache
def _specialised(operation: Operation, exponent: float) -> Operation:
    """The same operation, priced as its shortcut so that threading and fusion judge it fairly."""
    return replace(operation, cost=_SHORTCUTS[exponent][1])


def _power_builder(operation: Operation, adopt: Adopt = shared) -> Function:
    general = binary_builder(operation, (), adopt)
    shortcuts = {
        exponent: binary_builder(
            _specialised(operation, exponent), (("exponent", exponent),), adopt
        )
        for exponent in _SHORTCUTS
    }

    def build_power(x: Any, y: Any) -> Expr:
        if isinstance(y, _NUMBERS):
            number, result = y, shortcuts.get(y, general)(x, y)
        else:
            is_scalar = isinstance(y, Expr) and y.node.operation is SCALAR
            number, result = y.leaves[0].argument if is_scalar else 0, general(x, y)
        if result.node.dtype.kind == "i" and number < 0:
            raise _negative_power()
        return result

    return build_power


@elementwise(
    np.power,
    symbol="**",
    cost=60,
    builder=_power_builder,
    checks=_no_negative_exponent,
    takes_complex=True,
)
def power(x: Value, y: Value, *, exponent: float | None = None) -> Value:
    """`x ** y`. A scalar exponent of -1, 0, 0.5, 1, 2, 3 or 4 is plain arithmetic."""
    if exponent is not None:
        return _SHORTCUTS[exponent][0](x)
    return _POWERS.get(x.dtype.kind, powers.integer_power)(x, y)


@elementwise(np.float_power, cost=60, takes_complex=True)
def float_power(x: Value, y: Value) -> Value:
    """`x ** y` in double precision."""
    return _POWERS[x.dtype.kind](x, y)


@elementwise(np.square, takes_complex=True)
def square(x: Value) -> Value:
    """`x * x`."""
    return x * x


@elementwise(np.reciprocal, cost=6, takes_complex=True)
def reciprocal(x: Value) -> Value:
    """`1 / x` in the dtype of `x`, so truncated for integers."""
    if isinstance(x, Complex):
        return x.reciprocal()
    if x.dtype.kind == "f":
        return 1 / x
    if x.dtype.kind == "u":
        return x == 1
    # For 0, NumPy converts an infinity, and this is what x86 makes of that.
    infinite = np.iinfo(x.dtype).min if x.dtype.itemsize >= 4 else 0
    return where(x == 0, infinite, where(abs(x) == 1, x, 0))


@elementwise(np.cbrt, cost=30)
def cbrt(x: Value) -> Value:
    """The real cube root."""
    return powers.cbrt(x)


@elementwise(np.hypot, cost=14)
def hypot(x: Value, y: Value) -> Value:
    """`sqrt(x*x + y*y)`, without overflow or underflow on the way."""
    return powers.hypot(x, y)


@elementwise(like(np.sqrt), cost=14)
def invsqrt(x: Value) -> Value:
    """`1 / sqrt(x)`."""
    return 1 / intrinsic("sqrt", x)


@elementwise(like(np.cbrt), cost=36)
def invcbrt(x: Value) -> Value:
    """`1 / cbrt(x)`."""
    return 1 / powers.cbrt(x)


def pow_int(x: Any, n: int) -> Expr:
    """`x ** n`, for a whole `n` of at least 0."""
    if index(n) < 0:
        raise ValueError(f"pow_int: the exponent {n} is negative. Use x ** {float(n)}.")
    return power(x, index(n))


def squaring_booleans(operator: Callable[[Any, Any], Any], square: Callable[[Any], Any]) -> Any:
    """NumPy's `x ** 2` is its `square`, which gives booleans another dtype than `power` does."""

    def raised(x: Any, y: Any) -> Any:
        return square(x) if type(y) is int and y == 2 and x.dtype.kind == "b" else operator(x, y)

    return raised


pow = pow_precise = power
Expr.__pow__ = squaring_booleans(Expr.__pow__, square)
