"""The geometry of a window that slides along some axes, as the loops of a contraction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import gcd, prod
from operator import index
from typing import Any, NamedTuple

from etlpy import thresholds
from etlpy.errors import ShapeError
from etlpy.graph.affine import Affine, Index, combine
from etlpy.graph.layout import Shape
from etlpy.graph.nest import Nest, loop_variables

# A whole number, or one for each axis.
PerAxis = int | Sequence[int]


class Slide(NamedTuple):
    """Loops along one axis. Each index is a start, its step per position and its step per tap."""

    positions: int
    taps: int
    result: tuple[int, int, int]
    image: tuple[int, int, int]
    kernel: tuple[int, int, int]


class Spatial(NamedTuple):
    """The indices along the last axes."""

    result: Index
    image: Index
    kernel: Index


class Window(NamedTuple):
    """Along one axis."""

    taps: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def positions(self, length: int) -> int:
        return (length + 2 * self.padding - self.span) // self.stride + 1

    def covered(self, positions: int) -> int:
        """The shortest length that has so many positions."""
        return (positions - 1) * self.stride + self.span - 2 * self.padding

    def gathering(self, positions: int, reverses: bool = False) -> list[Slide]:
        """Each position takes in its window of the image."""
        image = -self.padding, self.stride, self.dilation
        return [Slide(positions, self.taps, (0, 1, 0), image, self._kernel(0, 1, reverses))]

    def spreading(self, length: int, reverses: bool = False) -> list[Slide]:
        """The transpose: each cell takes in the positions whose windows hold it.

        Cells that lie a stride apart meet the same taps, so each such phase is a plain window.
        """
        step, slides = self.stride // gcd(self.stride, self.dilation), []
        for phase in range(min(self.stride, length)):
            reach = phase + self.padding
            fitting = (t for t in range(step) if (reach - t * self.dilation) % self.stride == 0)
            first = next(fitting, self.taps)
            image = (
                (reach - first * self.dilation) // self.stride,
                1,
                -step * self.dilation // self.stride,
            )
            counts = len(range(phase, length, self.stride)), len(range(first, self.taps, step))
            kernel = self._kernel(first, step, reverses)
            slides.append(Slide(*counts, (phase, self.stride, 0), image, kernel))
        return slides

    def _kernel(self, first: int, step: int, reverses: bool) -> tuple[int, int, int]:
        return (self.taps - 1 - first, 0, -step) if reverses else (first, 0, step)


def per_axis(name: str, value: Any, rank: int, least: int) -> Shape:
    try:
        numbers = tuple(map(index, value if isinstance(value, Iterable) else [value] * rank))
    except TypeError:
        raise TypeError(f"{name} must be an integer or {rank} of them, not {value!r}.") from None
    if len(numbers) != rank or min(numbers) < least:
        raise ValueError(
            f"{name} must be an integer of at least {least}, or {rank} of them, not {value!r}."
        )
    return numbers


def windows_of(
    taps: Shape, stride: PerAxis, padding: PerAxis, dilation: PerAxis = 1
) -> list[Window]:
    if not all(taps):
        raise ShapeError(f"the kernel of shape {taps} is empty.")
    settings = ("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1)
    columns = (per_axis(name, value, len(taps), least) for name, value, least in settings)
    return [Window(*each) for each in zip(taps, *columns, strict=True)]


def positions_in(lengths: Shape, windows: Sequence[Window]) -> Shape:
    positions = tuple(map(Window.positions, windows, lengths))
    if min(positions) < 1 or not all(lengths):
        padded = tuple(n + 2 * each.padding for n, each in zip(lengths, windows, strict=True))
        raise ShapeError(
            f"a window of {tuple(each.span for each in windows)} does not fit in an input of "
            f"{lengths}, which is {padded} with its padding."
        )
    return positions


def lengths_behind(positions: Shape, windows: Sequence[Window], wanted: PerAxis | None) -> Shape:
    """The input's size in a forward pass that had so many positions; by default the least."""
    least = tuple(map(Window.covered, windows, positions))
    lengths = least if wanted is None else per_axis("input_size", wanted, len(positions), 1)
    if min(*lengths, *positions) < 1:
        raise ShapeError(f"{positions} positions and this padding leave a result of {lengths}.")
    if tuple(map(Window.positions, windows, lengths)) != positions:
        most = tuple(n + each.stride - 1 for n, each in zip(least, windows, strict=True))
        raise ShapeError(
            f"an input of {lengths} does not give {positions} positions. Those from {least} to "
            f"{most} do."
        )
    return lengths


def window_nests(
    outer: Shape,
    inner: Shape,
    slides: Sequence[Sequence[Slide]],
    indices: Callable[[Index, Index, Spatial], Sequence[Index]],
) -> tuple[Nest, ...]:
    """`indices` gives the result's and the operands', from the variables of these other loops."""
    if (phases := prod(map(len, slides))) > thresholds.WINDOW_PHASES:
        raise ValueError(
            f"the strides multiply to {phases:,}, and the limit is {thresholds.WINDOW_PHASES:,}."
        )
    nests = []
    for box in product(*slides):
        positions, taps = tuple(each.positions for each in box), tuple(each.taps for each in box)
        leading, moving, folded, tapping = loop_variables(outer, positions, inner, taps)
        triples = zip(*map(_indices, box, moving, tapping), strict=True)
        result, *operands = indices(leading, folded, Spatial(*triples))
        nests.append(Nest(outer + positions, inner + taps, result, tuple(operands)))
    return tuple(nests)


def _indices(slide: Slide, position: Affine, tap: Affine) -> list[Affine]:
    return [combine([(position, step), (tap, other)], start) for start, step, other in slide[2:]]
