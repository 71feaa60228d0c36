"""Element-wise chains and bias + relu, from 16 elements to far beyond the cache."""

from collections.abc import Iterator
from math import prod
from typing import Any

from bench.case import BEYOND_CACHE_BYTES, FLOATS, Array, Case, Shape, elements_in, uniform


def arithmetic(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * b + c * 2.5


def polynomial(xp: Any, x: Array) -> Array:
    return (((0.25 * x - 0.5) * x + 1.5) * x - 2.0) * x + 3.0


def selection(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return xp.where(a > b, xp.maximum(a, c), b * 0.5)


def gelu(xp: Any, x: Array) -> Array:
    return 0.5 * x * (1.0 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def gate(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * xp.sigmoid(b + c)


def exp_log(xp: Any, a: Array, b: Array) -> Array:
    return xp.log(xp.exp(a) + xp.exp(b))


def distance(xp: Any, a: Array, b: Array) -> Array:
    return xp.sqrt(a * a + b * b)


def bias_relu_2d(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_2d(x, b))


def bias_relu_4d(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_4d(x, b))


def bias_relu_in_place(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add(x, b))


CHAINS = (arithmetic, polynomial, selection, gelu, gate, exp_log, distance)


def biases(group: str, images: Shape, dtype: str) -> Iterator[Case]:
    """Each bias + relu, on as many elements as a batch of `images` has."""
    rows = (prod(images[:2]), prod(images[2:]))
    yield Case(group, bias_relu_2d, (rows, rows[1:]), rows, dtype)
    yield Case(group, bias_relu_4d, (images, images[1:2]), images, dtype)
    yield Case(group, bias_relu_in_place, (rows, rows[1:]), rows, dtype, in_place=True)
    if dtype == "float32":
        rows = (2 * rows[0], rows[1]) if group == "bandwidth" else rows  # to stay beyond the cache
        yield Case(group, bias_relu_in_place, (rows, rows[1:]), rows, "float16", in_place=True)


def beyond_cache(dtype: str) -> Iterator[Case]:
    size = elements_in(BEYOND_CACHE_BYTES, dtype)
    for formula in (arithmetic, selection, gelu, exp_log):
        yield uniform("bandwidth", formula, size, dtype)
    yield from biases("bandwidth", (size // (256 * 56 * 56), 256, 56, 56), dtype)


def cpu() -> Iterator[Case]:
    for dtype in FLOATS:
        yield from beyond_cache(dtype)
        yield uniform("tiny", arithmetic, 16, dtype)
        for size in (4096, 30_011, 262_144, 1_000_003):
            yield from (uniform("elementwise", formula, size, dtype) for formula in CHAINS)
        for images in ((4, 16, 8, 8), (5, 131, 7, 7), (16, 16, 32, 32), (5, 64, 56, 56)):
            yield from biases("elementwise", images, dtype)


def cuda() -> Iterator[Case]:
    for dtype in FLOATS:
        yield from beyond_cache(dtype)
        yield from (uniform("tiny", arithmetic, size, dtype) for size in (16, 4096))
