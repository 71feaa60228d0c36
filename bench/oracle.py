"""Operands that are the same in every process, and NumPy's verdict on a result."""

from math import prod

import numpy as np

from bench.cases import Case, Shape
from bench.namespace import namespace

# Relative to the largest expected value. TF32, or float32 in place of float64, exceeds it.
TOLERANCE = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}
ALIGNMENT = 64
PERIOD = 100_003  # a prime, so that an index that is off by whole rows still reads other values


class WrongResult(Exception):
    """A result is not NumPy's."""


def aligned(shape: Shape, dtype: str) -> np.ndarray:
    """An empty array on a cache line, so that no peer's speed depends on malloc's luck."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def random_operands(case: Case) -> list[np.ndarray]:
    """Normal values, repeated because drawing them all would take longer than the benchmark."""
    generator = np.random.default_rng(0)
    operands = [aligned(shape, case.dtype) for shape in case.operand_shapes]
    for operand in operands:
        values = generator.standard_normal(PERIOD).astype(case.dtype)
        for block in np.split(operand.reshape(-1), range(PERIOD, operand.size, PERIOD)):
            block[...] = values[: block.size]
    return operands


def check(case: Case, result: np.ndarray, calls: int) -> None:
    """Raise unless `result` is what NumPy gives after so many `calls` on fresh operands."""
    xp = namespace(np)
    expected, *others = random_operands(case)
    for _ in range(calls if case.in_place else 1):
        expected = case.formula(xp, expected, *others)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        raise WrongResult(f"{result.dtype} {result.shape}, not {expected.dtype} {expected.shape}")
    error = float(np.abs(result - expected).max() / np.abs(expected).max())
    if not error <= TOLERANCE[case.dtype]:  # NaN fails too
        raise WrongResult(f"differs from NumPy by {error:.2g} of the largest value")
