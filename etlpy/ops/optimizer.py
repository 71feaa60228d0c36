"""`opt`, and ETL's equations. Some change values, so none applies unless it is asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.ops.rewriting import A, B, Equation, Rewriter, Term, X

__all__ = ["opt"]

# In the order in which they are tried.
_EQUATIONS: list[Equation] = []


def opt(expression: Any) -> Expr:
    """The expression simplified, with its shape and dtype kept.

    Rounding, NaN, infinities and the sign of zero may change.
    """
    value = shared(expression)
    return value if isinstance(value, Tensor) else Rewriter(value, _EQUATIONS).result()


def _rewrite(*patterns: Term) -> Callable[[Callable[..., Any]], None]:
    return lambda equation: _EQUATIONS.extend((pattern, equation) for pattern in patterns)


@_rewrite(A + B)
def constants_add(a: Any, b: Any) -> Any:
    return a + b


@_rewrite(A - B)
def constants_subtract(a: Any, b: Any) -> Any:
    return a - b


@_rewrite(A * B)
def constants_multiply(a: Any, b: Any) -> Any:
    return a * b


@_rewrite(A / B)
def constants_divide(a: Any, b: Any) -> Any:
    return a / b


@_rewrite(+X, 1 * X, X * 1, X / 1)
def one_is_neutral(x: Term) -> Term:
    return x


@_rewrite(0 + X, X + 0, X - 0)
def zero_is_neutral(x: Term) -> Term:
    """Keeps a -0.0 that the addition would have made 0.0."""
    return x


@_rewrite(0 * X, X * 0, 0 / X)
def zero_absorbs(x: Term) -> int:
    """Drops NaN, infinities and the sign."""
    return 0


@_rewrite(X / A)
def division_is_multiplication(x: Term, a: Any) -> Term | None:
    """Rounds twice. It declines where the reciprocal would overflow or lose digits."""
    reciprocal, limits = 1 / a, np.finfo(a.dtype)
    return x * reciprocal if limits.smallest_normal <= abs(reciprocal) <= limits.max else None
