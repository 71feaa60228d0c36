"""Softmax, norms over rows, losses, embeddings and an Adam step."""

from collections.abc import Iterator
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np

from bench.case import Array, Case, Formula, Shape, uniform

case = partial(uniform, "layer", dtype="float32", ulps=32)

# A fast decay and a large rate, so that a wrong moment shows in the parameters within two steps.
RATE, MEAN_DECAY, SQUARE_DECAY, EPSILON, STEP = 0.01, 0.9, 0.99, 1e-8, 100
STEP_SIZE = RATE / (1 - MEAN_DECAY**STEP)
ROOT_CORRECTION = 1 / sqrt(1 - SQUARE_DECAY**STEP)


def softmax(xp: Any, x: Array) -> Array:
    return xp.softmax(x)


def log_softmax(xp: Any, x: Array) -> Array:
    return xp.log_softmax(x)


def layer_norm(xp: Any, x: Array, weight: Array, bias: Array) -> Array:
    return xp.layer_norm(x, weight, bias)


def rms_norm(xp: Any, x: Array, weight: Array) -> Array:
    return xp.rms_norm(x, weight)


def cce_loss(xp: Any, output: Array, labels: Array) -> Array:
    return xp.ml.cce_loss(output, labels, -1 / output.shape[0])


def bce_loss(xp: Any, output: Array, labels: Array) -> Array:
    return xp.ml.bce_loss(output, labels, -1 / output.shape[0])


def mse_loss(xp: Any, output: Array, labels: Array) -> Array:
    return xp.ml.mse_loss(output, labels, 1 / output.shape[0])


def embedding_lookup(xp: Any, indices: Array, vocabulary: Array) -> Array:
    return xp.embedding_lookup(indices, vocabulary)


def embedding_gradients(xp: Any, indices: Array, errors: Array, vocabulary: Array) -> Array:
    return xp.embedding_gradients(indices, errors, vocabulary)


def adam(xp: Any, parameters: Array, mean: Array, square: Array, gradient: Array) -> Array:
    mean = MEAN_DECAY * mean + (1 - MEAN_DECAY) * gradient
    square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient * gradient
    change = STEP_SIZE * mean / (xp.sqrt(square) * ROOT_CORRECTION + EPSILON)
    return parameters - change, mean, square


def as_probabilities(*operands: np.ndarray) -> list[np.ndarray]:
    return [1 / (1 + np.exp(-operand)) for operand in operands]


def with_indices(indices: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    words = len(others[-1])
    return [np.random.default_rng(0).integers(words, size=indices.shape), *others]


def norm(formula: Formula, shape: Shape) -> Case:
    vectors = [shape[-1:]] * (formula.__code__.co_argcount - 2)
    return Case("layer", formula, (shape, *vectors), shape, "float32", ulps=32)


def loss(formula: Formula, shape: Shape) -> Case:
    return case(formula, shape, result=(), derive=as_probabilities)


def embeddings(tokens: int, words: int, width: int) -> Iterator[Case]:
    indices, rows, table = (tokens,), (tokens, width), (words, width)
    indexed = partial(Case, "layer", dtype="float32", derive=with_indices)
    yield indexed(embedding_lookup, (indices, table), rows, unread=prod(table) - prod(rows))
    yield indexed(embedding_gradients, (indices, rows, table), table, unread=prod(table))


def adam_step(size: int) -> Case:
    return case(adam, size, in_place=True, outputs=3, positive=True, ulps=8)


def cpu() -> Iterator[Case]:
    yield case(softmax, (128, 10))
    yield case(softmax, (12, 197, 197))
    yield case(log_softmax, (32, 50_257))
    yield norm(layer_norm, (512, 768))
    yield norm(rms_norm, (77, 2048))
    yield loss(cce_loss, (256, 1000))
    yield loss(bce_loss, (1001, 37))
    yield loss(mse_loss, (128, 784))
    yield from embeddings(2048, 10_007, 256)
    yield adam_step(100_480)
    yield adam_step(4_000_037)


def cuda() -> Iterator[Case]:
    yield case(softmax, (1024, 32_000))
    yield norm(layer_norm, (2**15, 1024))
    yield adam_step(2**25)
