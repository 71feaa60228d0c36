"""Single calls, where there is nothing to fuse and the peers run their hand-tuned loops."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import GPU_BYTES, Array, Case, elements_in, uniform

case = partial(uniform, "lone", ulps=4)
scalar = partial(case, result=(), positive=True)
# Each running sum inherits the rounding of all those before it.
scan = partial(case, ulps=1024)


def exp(xp: Any, x: Array) -> Array:
    return xp.exp(x)


def log(xp: Any, x: Array) -> Array:
    return xp.log(x)


def tanh(xp: Any, x: Array) -> Array:
    return xp.tanh(x)


def sin(xp: Any, x: Array) -> Array:
    return xp.sin(x)


def power(xp: Any, x: Array, y: Array) -> Array:
    return xp.power(x, y)


def cumsum(xp: Any, x: Array) -> Array:
    return xp.cumsum(x, axis=0)


def total(xp: Any, x: Array) -> Array:
    return x.sum()


def peak(xp: Any, x: Array) -> Array:
    return x.max()


def argmax(xp: Any, x: Array) -> Array:
    return x.argmax()


def cpu() -> Iterator[Case]:
    yield case(exp, 4096, "float32")
    yield case(exp, 1_000_003, "float64")
    yield case(log, 65_536, "float32", positive=True)
    yield case(tanh, 262_144, "float32")
    yield case(sin, 30_011, "float32")
    yield case(sin, 262_144, "float64")
    yield case(power, 65_537, "float32", positive=True)
    yield case(power, 16_384, "float64", positive=True)
    yield scan(cumsum, 262_144, "float64")
    yield scalar(total, 4096, "float64")
    yield scalar(total, 4_000_037, "float32")
    yield scalar(peak, 30_011, "float32")
    yield scalar(peak, 2**20, "float64")
    yield scalar(argmax, 262_144, "float32", gives="int64")


def cuda() -> Iterator[Case]:
    size = elements_in(GPU_BYTES, "float32")
    yield case(exp, size, "float32")
    yield scalar(total, size, "float32")
    yield scalar(peak, size, "float32")
    yield case(cumsum, size // 2, "float64", ulps=2**15)
