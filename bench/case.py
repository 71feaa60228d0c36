"""A case: a formula over an array namespace `xp`, and the operands that it is given.

Formulas are named functions, not lambdas, so that a case can be sent to another process.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from operator import iadd
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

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


def is_inexact(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "fc" or np.dtype(dtype) == bfloat16


@dataclass(frozen=True)
class Operand:
    """An array that is a view, in some `layout`, of one that is stored in row-major order."""

    shape: Shape
    dtype: str
    layout: str = "C"
    interval: tuple[float, float] | None = None  # of its values, if they are uniform
    special: str | None = None  # what some of them are: "denormal" or "NaN"

    @property
    def stored_shape(self) -> Shape:
        if self.layout == "strided":
            return (*self.shape[:-1], 2 * self.shape[-1])
        others = {"Fortran": self.shape[::-1], "misaligned": (prod(self.shape) + 1,)}
        return others.get(self.layout, self.shape)

    def view(self, stored: Array) -> Array:
        match self.layout:
            case "Fortran":
                outer = stored.swapaxes(0, -1)
                return outer.swapaxes(1, 2) if stored.ndim == 4 else outer  # the most there are
            case "strided":
                return stored[..., ::2]
            case "reversed":
                return stored[..., ::-1]
            case "misaligned":
                return stored[1:].reshape(self.shape)
        return stored


@dataclass(frozen=True)
class Source:
    """A generated formula, as text. If it has a parameter `y`, the text is added to that."""

    number: int
    text: str
    parameters: tuple[str, ...]
    operation: str
    layout: str

    @property
    def __name__(self) -> str:
        return f"#{self.number} {'y += ' * ('y' in self.parameters)}{self.text.replace('xp.', '')};"

    def compile(self) -> Formula:
        body = f"iadd(y, {self.text})" if "y" in self.parameters else self.text
        return eval(f"lambda xp, {', '.join(self.parameters)}: {body}", {"iadd": iadd})


@dataclass(frozen=True)
class Case:
    group: str
    formula: Formula | Source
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
    listed_under: str | None = None  # in the report and the targets, if not under its group
    # The rest are for generated cases.
    described: tuple[Operand, ...] = ()
    order: str = "C"  # the destination's layout
    interface: str = "assign"  # or "eval", "compound", "record" or "fuse"
    calls: int = 0  # that NumPy makes

    @property
    def heading(self) -> str:
        return self.listed_under or self.group

    @property
    def is_generated(self) -> bool:
        return isinstance(self.formula, Source)

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.described or tuple(Operand(shape, self.dtype) for shape in self.operand_shapes)

    @property
    def size(self) -> int:
        return max(map(prod, (self.shape, *self.operand_shapes)))

    @property
    def name(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, shape)) for shape in self.operand_shapes)
        settings = (f"{name}={value}".replace(" ", "") for name, value in self.settings.items())
        words = self.formula.__name__, ",".join(shapes), *settings, self.memory_format, self.dtype
        if self.is_generated:
            words += self.formula.layout, self.operands[self.in_place].special, self.interface
        return " ".join(filter(None, words))

    @property
    def compute(self) -> Formula:
        """The formula with its settings."""
        if self.is_generated:
            return self.formula.compile()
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
        read = sum(prod(each.shape) * np.dtype(each.dtype).itemsize for each in self.operands)
        read -= self.unread * np.dtype(self.dtype).itemsize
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
