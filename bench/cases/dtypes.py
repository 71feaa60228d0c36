"""Work on integers, which wrap around, and on float16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import GPU_BYTES, Array, Case, elements_in, uniform
from bench.cases.chains import arithmetic, distance, gate

case = partial(uniform, "dtypes")
half = partial(case, dtype="float16", ulps=4)


def hash_mix(xp: Any, x: Array) -> Array:
    mixed = (x ^ (x >> 15)) * 73244475
    return mixed ^ (mixed >> 13)


def digits(xp: Any, x: Array) -> Array:
    return x // 1000 % 10 + x % 7


def blend(xp: Any, a: Array, b: Array) -> Array:
    return xp.astype((xp.astype(a, "int32") * 77 + xp.astype(b, "int32") * 179) >> 8, "uint8")


def difference(xp: Any, a: Array, b: Array) -> Array:
    return xp.maximum(a, b) - xp.minimum(a, b)


def saturating_add(xp: Any, a: Array, b: Array) -> Array:
    return xp.astype(xp.clip(xp.astype(a, "int32") + b, -32768, 32767), "int16")


def dequantise(xp: Any, x: Array) -> Array:
    return xp.astype(x, "float16") * 0.05 + 1.5


def cpu() -> Iterator[Case]:
    yield case(hash_mix, 4096, "int32")
    yield case(hash_mix, 1_000_003, "int64")
    yield case(digits, 262_144, "int32")
    yield case(digits, 30_011, "int64")
    yield case(blend, (1080, 1920), "uint8")
    yield case(difference, 65_537, "uint8")
    yield case(saturating_add, 480_000, "int16")
    yield case(dequantise, 2**20, "int8", gives="float16", ulps=4)
    yield half(arithmetic, 4099)
    yield half(arithmetic, 2**21)
    yield half(gate, 262_144)
    yield half(distance, 30_011)


def cuda() -> Iterator[Case]:
    yield case(hash_mix, elements_in(GPU_BYTES, "int32"), "int32")
    yield case(digits, elements_in(GPU_BYTES, "int32"), "int32")
    yield case(blend, GPU_BYTES // 2, "uint8")
    yield half(arithmetic, elements_in(GPU_BYTES // 2, "float16"))
