"""Programs that reduce each row and then use the result on it, as a user would write them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.case import Array, Case, Shape, uniform

case = partial(uniform, "rowwise", ulps=32)


def standardise(xp: Any, x: Array) -> Array:
    return (x - x.mean(axis=-1, keepdims=True)) / xp.std(x, axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.var(x, axis=-1, keepdims=True) + 1e-5) * gain + bias


def softmax(xp: Any, x: Array) -> Array:
    weights = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_softmax(xp: Any, x: Array) -> Array:
    shifted = x - xp.max(x, axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def unit_rows(xp: Any, x: Array) -> Array:
    return x / xp.sqrt((x * x).sum(axis=-1, keepdims=True))


def normalised_layer(shape: Shape) -> Case:
    return Case("rowwise", layer_norm, (shape, shape[1:], shape[1:]), shape, "float32", ulps=32)


def cpu() -> Iterator[Case]:
    yield case(standardise, (32, 128), "float32")
    yield case(standardise, (10_007, 10), "float64")
    yield case(standardise, (4096, 768), "float32")
    yield normalised_layer((197, 384))
    yield case(softmax, (410, 10), "float32")
    yield case(softmax, (60_000, 10), "float32")
    yield case(softmax, (512, 1001), "float64")
    yield case(softmax, (64, 32_000), "float32")
    yield case(log_softmax, (256, 1000), "float32")
    yield case(unit_rows, (100_003, 3), "float32")
    yield case(unit_rows, (1000, 300), "float64")


def cuda() -> Iterator[Case]:
    yield case(standardise, (2**15, 1024), "float32")
    yield case(softmax, (2**15, 1001), "float32")
    yield case(softmax, (3_000_000, 10), "float32")
    yield case(unit_rows, (10_000_019, 3), "float32")
