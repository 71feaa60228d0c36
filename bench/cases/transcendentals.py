"""Chains whose time goes into exponentials, logarithms, powers and trigonometry."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import GPU_BYTES, Array, Case, elements_in, uniform

case = partial(uniform, "transcendental")


def damped_wave(xp: Any, t: Array) -> Array:
    return xp.exp(-0.5 * t * t) * xp.cos(6.0 * t + 0.25)


def mish(xp: Any, x: Array) -> Array:
    return x * xp.tanh(xp.log1p(xp.exp(x)))


def box_muller(xp: Any, u: Array, v: Array) -> Array:
    return xp.sqrt(2.0 * xp.log1p(u)) * xp.sin(6.2831853 * v)


def bearing(xp: Any, a: Array, b: Array) -> Array:
    return xp.arctan2(xp.sin(a) * xp.cos(b), 2.0 + xp.sin(b))


def weibull(xp: Any, x: Array, k: Array) -> Array:
    return -xp.expm1(-xp.power(x, k))


def log_normal(xp: Any, x: Array) -> Array:
    z = xp.log(x) - 0.25
    return xp.exp(-0.5 * z * z) / (2.5066283 * x)


def cpu() -> Iterator[Case]:
    yield case(damped_wave, 4096, "float32")
    yield case(damped_wave, 1_000_003, "float64")
    yield case(mish, 2**21, "float32")
    yield case(mish, 30_011, "float64")
    yield case(box_muller, 262_144, "float32", positive=True, ulps=32)
    yield case(box_muller, 4099, "float64", positive=True, ulps=32)
    yield case(bearing, 30_011, "float32")
    yield case(bearing, 262_144, "float64")
    yield case(weibull, 1_000_003, "float32", positive=True)
    yield case(weibull, 65_536, "float64", positive=True)
    yield case(log_normal, 65_536, "float32", positive=True)
    yield case(log_normal, 2**19, "float64", positive=True)


def cuda() -> Iterator[Case]:
    size = elements_in(GPU_BYTES, "float32")
    yield case(damped_wave, size, "float32")
    yield case(mish, size, "float32")
    yield case(weibull, size, "float32", positive=True)
    yield case(log_normal, size // 4, "float64", positive=True)
