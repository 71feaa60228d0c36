"""Exponentials, logarithms and the error function, each within 4 ULP."""

import numpy as np

from etlpy.codegen.complex import Complex
from etlpy.codegen.maths import complexes, exponential, logarithm
from etlpy.codegen.maths.floats import LN2
from etlpy.codegen.value import Value, greater, where
from etlpy.graph.operation import like
from etlpy.ops.declare import elementwise

__all__ = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "logaddexp",
    "logaddexp2",
    "erf",
]


@elementwise(np.exp, cost=14, takes_complex=True)
def exp(x: Value) -> Value:
    """`e ** x`."""
    return complexes.exp(x) if isinstance(x, Complex) else exponential.exp(x)


@elementwise(np.exp2, cost=14, takes_complex=True)
def exp2(x: Value) -> Value:
    """`2 ** x`."""
    return complexes.exp2(x) if isinstance(x, Complex) else exponential.exp2(x)


@elementwise(np.expm1, cost=20, takes_complex=True)
def expm1(x: Value) -> Value:
    """`exp(x) - 1`, accurate near 0."""
    return complexes.expm1(x) if isinstance(x, Complex) else exponential.expm1(x)


@elementwise(np.log, cost=18, takes_complex=True)
def log(x: Value) -> Value:
    """The natural logarithm."""
    return complexes.log(x) if isinstance(x, Complex) else logarithm.log(x)


@elementwise(np.log2, cost=18, takes_complex=True)
def log2(x: Value) -> Value:
    """The logarithm to base 2."""
    return complexes.log2(x) if isinstance(x, Complex) else logarithm.log2(x)


@elementwise(np.log10, cost=20, takes_complex=True)
def log10(x: Value) -> Value:
    """The logarithm to base 10."""
    return complexes.log10(x) if isinstance(x, Complex) else logarithm.log10(x)


@elementwise(np.log1p, cost=28, takes_complex=True)
def log1p(x: Value) -> Value:
    """`log(1 + x)`, accurate near 0."""
    return complexes.log1p(x) if isinstance(x, Complex) else logarithm.log1p(x)


@elementwise(np.logaddexp, cost=46)
def logaddexp(x: Value, y: Value) -> Value:
    """`log(exp(x) + exp(y))`, without overflow. As in NumPy, a result near 0 may cancel."""
    return greater(x, y) + logarithm.log1p(exponential.exp(_gap(x, y)))


@elementwise(np.logaddexp2, cost=46)
def logaddexp2(x: Value, y: Value) -> Value:
    """`log2(2**x + 2**y)`, likewise."""
    return greater(x, y) + logarithm.log1p(exponential.exp2(_gap(x, y))) * (1 / LN2)


def _gap(x: Value, y: Value) -> Value:
    # Equal infinities have no difference.
    return where(x == y, 0, -abs(x - y))


@elementwise(like(np.exp), cost=28)
def erf(x: Value) -> Value:
    """The error function."""
    return exponential.erf(x)
