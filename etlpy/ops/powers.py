"""Powers and roots."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from etlpy.arrays.building import Adopt, binary_builder, shared
from etlpy.arrays.expression import Expr
from etlpy.codegen.maths import powers
from etlpy.codegen.value import Value, intrinsic
from etlpy.graph.dtypes import BOOL
from etlpy.graph.node import SCALAR, Node, apply
from etlpy.graph.operation import Operation
from etlpy.ops.declare import Function, elementwise

__all__ = ["power"]

# The scalar exponents that get code of their own, each with its cost.
_SHORTCUTS: dict[Any, tuple[Callable[[Value], Value], int]] = {
    -1: (lambda x: 1 / x, 6),
    0: (lambda x: x.constant(1), 0),
    0.5: (lambda x: intrinsic("sqrt", x), 8),
    1: (lambda x: x, 0),
    2: (lambda x: x * x, 1),
    3: (lambda x: x * x * x, 2),
    4: (lambda x: (x * x) * (x * x), 2),
}
_NUMBERS = (int, float, np.integer, np.floating)
_IS_NEGATIVE = Operation("is_negative", lambda dtype: (dtype, BOOL), formula=lambda x: x < 0)


def _negative_power() -> ValueError:
    return ValueError(
        "power: Integers to negative integer powers are not allowed. "
        "Make the base or the exponent a float."
    )


def _no_negative_exponent(node: Node) -> tuple[Node, Callable[[], Exception]] | None:
    exponent = node.operands[1]
    # A scalar was checked where it was written.
    if node.dtype.kind == exponent.dtype.kind == "i" and exponent.operation is not SCALAR:
        return apply(_IS_NEGATIVE, exponent), _negative_power
    return None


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
        if number < 0 and result.node.dtype.kind == "i":
            raise _negative_power()
        return result

    return build_power


@elementwise(
    np.power, symbol="**", cost=60, builder=_power_builder, precondition=_no_negative_exponent
)
def power(x: Value, y: Value, *, exponent: float | None = None) -> Value:
    """`x ** y`. A scalar exponent of -1, 0, 0.5, 1, 2, 3 or 4 is plain arithmetic."""
    if exponent is not None:
        return _SHORTCUTS[exponent][0](x)
    return powers.power(x, y) if x.dtype.kind == "f" else powers.integer_power(x, y)
