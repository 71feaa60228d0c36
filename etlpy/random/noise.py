"""ETL's random functions of an array. Each takes `rng=`, as the generators do."""

from __future__ import annotations

from typing import Any

from etlpy.arrays.building import converted, shared
from etlpy.arrays.expression import Expr
from etlpy.graph.dtypes import inexact, working
from etlpy.ops.activations import sigmoid
from etlpy.ops.comparison import where
from etlpy.random.distributions import random
from etlpy.random.keys import Source, key_from

__all__ = [
    *("bernoulli", "r_bernoulli"),
    *("uniform_noise", "normal_noise", "logistic_noise", "ranged_noise"),
]


def bernoulli(x: Any, *, rng: Source = None) -> Expr:
    """1 with probability `x`, and otherwise 0, in the dtype of `x`."""
    source = shared(x)
    return (source > _draws("uniform", source, rng)).astype(source.dtype)


def r_bernoulli(x: Any, *, rng: Source = None) -> Expr:
    """0 with probability `x`, and otherwise 1."""
    source = shared(x)
    return (~(source > _draws("uniform", source, rng))).astype(source.dtype)


def uniform_noise(x: Any, *, rng: Source = None) -> Expr:
    """`x` plus a draw from [0, 1)."""
    source = shared(x)
    return _added(source, _draws("uniform", source, rng))


def normal_noise(x: Any, *, rng: Source = None) -> Expr:
    """`x` plus a standard normal draw."""
    source = shared(x)
    return _added(source, _draws("normal", source, rng))


def logistic_noise(x: Any, *, rng: Source = None) -> Expr:
    """`x` plus a normal draw whose standard deviation is `sigmoid(x)`."""
    source = shared(x)
    draws = _draws("normal", source, rng)
    return _added(source, sigmoid(converted(source, draws.dtype)) * draws)


def ranged_noise(x: Any, value: Any, *, rng: Source = None) -> Expr:
    """`x` where it is 0 or `value`, and elsewhere `normal_noise(x)`."""
    source = shared(x)
    return where((source == 0) | (source == value), source, normal_noise(source, rng=rng))


def _draws(kind: str, x: Expr, rng: Source) -> Expr:
    if x.dtype.kind == "c":
        raise TypeError(
            f"Random functions take real numbers, not {x.dtype}. Use z.real and z.imag."
        )
    return random(key_from(rng), kind, x.shape, working(x.dtype))


def _added(x: Expr, noise: Expr) -> Expr:
    return converted(x + noise, inexact(x.dtype))
