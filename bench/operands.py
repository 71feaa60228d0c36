"""Operands that are the same in every process."""

from math import prod

import numpy as np

from bench.case import Case, Shape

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


def draw(generator: np.random.Generator, case: Case) -> np.ndarray:
    if np.issubdtype(case.dtype, np.integer):
        limits = np.iinfo(case.dtype)
        return generator.integers(limits.min, limits.max, PERIOD, limits.dtype, endpoint=True)
    values = generator.standard_normal(PERIOD)
    return (np.abs(values) + 0.01 if case.positive else values).astype(case.dtype)


def random_operands(case: Case) -> list[np.ndarray]:
    """Random values, repeated because drawing them all would take longer than the benchmark."""
    generator = np.random.default_rng(0)
    operands = [aligned(shape, case.dtype) for shape in case.operand_shapes]
    for operand in operands:
        values = draw(generator, case)
        for block in np.split(operand.reshape(-1), range(PERIOD, operand.size, PERIOD)):
            block[...] = values[: block.size]
    if case.derive:
        return [aligned_copy(operand) for operand in case.derive(*operands, **case.settings)]
    return operands
