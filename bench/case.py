"""A case: a formula over an array namespace `xp`, and the operands that it is given.

Formulas are named functions, not lambdas, so that a case can be sent to another process.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

Array = Any  # of whichever library is being timed
Formula = Callable[..., Array]
Shape = tuple[int, ...]

FLOATS = ("float32", "float64")
BEYOND_CACHE_BYTES = 2**28  # of each operand
GPU_BYTES = 2**27  # of an operand: beyond a GPU's cache, and still quick to check


class Unsupported(Exception):
    """A peer cannot express a case."""


@dataclass(frozen=True)
class Case:
    group: str
    formula: Formula
    operand_shapes: tuple[Shape, ...]
    shape: Shape
    dtype: str
    gives: str | None = None  # the result's dtype, if it is not the operands'
    flops: int = 0  # counted for matrix products only
    in_place: bool = False  # the destination is the first operand
    positive: bool = False  # operands for a logarithm, or for a sum that must not cancel
    ulps: int = 16  # the error allowed

    @property
    def name(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, shape)) for shape in self.operand_shapes)
        return f"{self.formula.__name__} {','.join(shapes)} {self.dtype}"

    @property
    def result_dtype(self) -> str:
        return self.gives or self.dtype

    @property
    def traffic(self) -> int:
        """The fewest bytes that can be moved: each operand read once, the result written once."""
        read = sum(map(prod, self.operand_shapes)) * np.dtype(self.dtype).itemsize
        return read + prod(self.shape) * np.dtype(self.result_dtype).itemsize


def uniform(
    group: str,
    formula: Formula,
    shape: int | Shape,
    dtype: str,
    result: Shape | None = None,
    **options: Any,
) -> Case:
    """A case whose operands all have one shape, which by default is the result's too."""
    shape = (shape,) if isinstance(shape, int) else shape
    operands = (shape,) * (formula.__code__.co_argcount - 1)
    return Case(group, formula, operands, shape if result is None else result, dtype, **options)


def elements_in(size: int, dtype: str) -> int:
    return size // np.dtype(dtype).itemsize
