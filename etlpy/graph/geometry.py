"""A convolution in the terms that a library asks for, which its loops no longer show."""

from __future__ import annotations

from typing import NamedTuple

from etlpy.graph.layout import Shape


class Geometry(NamedTuple):
    axes: tuple[tuple[str, ...], ...]
    """For the images, the kernels and the result: the letters of each leading axis."""
    extents: tuple[tuple[str, int], ...]
    """Of each letter."""
    stride: Shape
    padding: Shape
    dilation: Shape
    reverses: bool
    """Whether the kernels are read backwards."""
    spreads: bool
    """Whether it is the transpose of a convolution, as in the gradient at an input."""
