"""The loops of a contraction: a matrix product, a convolution, a pooling window."""

from __future__ import annotations

from typing import NamedTuple

from etlpy.graph.affine import Affine, Index, variable
from etlpy.graph.layout import Shape


class Nest(NamedTuple):
    """For each position of the outer loops, the inner ones fold elements into one of the result.

    The variables number the outer loops and then the inner. An index may leave its operand, and
    then reads padding.
    """

    outer: Shape
    inner: Shape
    result: Index
    operands: tuple[Index, ...]

    @property
    def extents(self) -> dict[int, int]:
        return dict(enumerate(self.outer + self.inner))


def loop_variables(*shapes: Shape) -> list[tuple[Affine, ...]]:
    """A variable for each extent, numbered through all the shapes in turn."""
    numbers = iter(range(sum(map(len, shapes))))
    return [tuple(variable(next(numbers), extent) for extent in shape) for shape in shapes]
