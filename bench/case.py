"""A case: a formula over an array namespace `xp`, and the operands that it is given.

Formulas are named functions, not lambdas, so that a case can be sent to another process.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np

Array = Any  # of whichever library is being timed
Formula = Callable[..., Array]
Shape = tuple[int, ...]

FLOATS = ("float32", "float64")
BEYOND_CACHE_BYTES = 2**28  # of each operand
GPU_BYTES = 2**27  # of an operand: beyond a GPU's cache, and still quick to check
MEMORY_FORMATS = ("NCHW", "NHWC")  # the order of an image's axes in memory; its shape is NCHW
TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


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
    flops: int = 0  # counted for products, convolutions and attention
    in_place: bool = False  # the destination is the first operand
    outputs: int = 1  # if more, the formula gives a tuple that replaces the first operands
    positive: bool = False  # operands for a logarithm, or for a sum that must not cancel
    ulps: int = 16  # the error allowed
    settings: dict[str, Any] = field(default_factory=dict)  # the formula's keywords
    memory_format: str | None = None  # of the four-dimensional arrays, if they are images
    derive: Callable[..., list[np.ndarray]] | None = None  # meaningful operands from random ones
    unread: int = 0  # elements of the operands that the result does not depend on

    @property
    def name(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, shape)) for shape in self.operand_shapes)
        settings = (f"{name}={value}".replace(" ", "") for name, value in self.settings.items())
        words = self.formula.__name__, ",".join(shapes), *settings, self.memory_format, self.dtype
        return " ".join(filter(None, words))

    @property
    def compute(self) -> Formula:
        """The formula with its settings."""
        return partial(self.formula, **self.settings) if self.settings else self.formula

    def channels_last(self, shape: Shape) -> bool:
        """Whether an operand or a result of this shape has its channels last in memory."""
        return self.memory_format == "NHWC" and len(shape) == 4

    @property
    def result_dtype(self) -> str:
        return self.gives or self.dtype

    @property
    def traffic(self) -> int:
        """The fewest bytes that can be moved: each operand read once, the result written once."""
        read = (sum(map(prod, self.operand_shapes)) - self.unread) * np.dtype(self.dtype).itemsize
        return read + self.outputs * prod(self.shape) * np.dtype(self.result_dtype).itemsize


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
