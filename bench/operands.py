"""Operands that are the same in every process."""

from math import prod

import numpy as np
from ml_dtypes import finfo

from bench.case import Case, Operand, Shape, is_inexact

ALIGNMENT = 64
PERIOD = 100_003  # a prime, so that an index that is off by whole rows still reads other values


def aligned(shape: Shape, dtype: str) -> np.ndarray:
    """An empty array on a cache line, so that no peer's speed depends on malloc's luck."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape, array.dtype.name)
    copy[...] = array
    return copy


def draw(generator: np.random.Generator, operand: Operand, count: int) -> np.ndarray:
    dtype = np.dtype(operand.dtype)
    if dtype.kind == "b":
        return generator.random(count) < 0.5
    if not is_inexact(dtype):
        limits = np.iinfo(dtype)
        low, high = map(int, operand.interval or (limits.min, limits.max))
        return generator.integers(max(low, limits.min), high, count, dtype, endpoint=True)
    shape = (2 if dtype.kind == "c" else 1, count)
    parts = (
        generator.uniform(*operand.interval, shape)
        if operand.interval
        else generator.standard_normal(shape)
    )
    if operand.special == "denormal":
        parts[:, generator.random(count) < 1 / 8] *= float(finfo(dtype).smallest_normal) / 8
    if operand.special == "NaN":
        parts[:, generator.random(count) < 1 / 256] = np.nan
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def random_operands(case: Case) -> list[np.ndarray]:
    """As they are stored. The values repeat, since drawing them all would take too long."""
    generator = np.random.default_rng(0)
    operands = [aligned(each.stored_shape, each.dtype) for each in case.operands]
    for operand, described in zip(operands, case.operands, strict=True):
        values = draw(generator, described, min(PERIOD, operand.size))
        if case.positive:
            values = np.abs(values) + 0.01
        for block in np.split(operand.reshape(-1), range(PERIOD, operand.size, PERIOD)):
            block[...] = values[: block.size]
    if case.derive:
        return [aligned_copy(operand) for operand in case.derive(*operands, **case.settings)]
    return operands
