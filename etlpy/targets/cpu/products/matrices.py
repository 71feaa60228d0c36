"""Sees a contraction of two operands as a stack of matrix products.

Rows, columns and depth may each be several loops. So a convolution is a product whose matrix of
patches exists only as index arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen.contraction import Contraction
from etlpy.codegen.kernel import Number
from etlpy.codegen.loops import merged_loops, side_by_side
from etlpy.codegen.work import Work
from etlpy.graph.layout import Layout, Shape

_TILE_COLUMNS = 64
# Storing a vector by way of the stack takes as long as so many steps of the inner axis.
_DETOUR_STEPS = 12


class Track(NamedTuple, Generic[Number]):
    """How an address, or an index that must stay below `extent`, moves with each loop."""

    start: Number
    extent: Number
    batch: tuple[Number, ...]
    lines: tuple[Number, ...]
    depth: tuple[Number, ...]


class Matrix(NamedTuple, Generic[Number]):
    """A factor, over the fewest loops. Lines are the left's rows, or the right's columns."""

    lines: tuple[Number, ...]
    depth: tuple[Number, ...]
    tracks: tuple[Track[Number], ...]
    """Its address, then each index that can reach padding."""

    @property
    def is_plain(self) -> bool:
        return len(self.lines) == len(self.depth) == len(self.tracks) == 1


@dataclass(frozen=True)
class Matrices:
    """The columns are the loops of one factor that the result's memory runs along."""

    contraction: Contraction
    batch: Shape
    columns: Shape
    left: Matrix[int]
    right: Matrix[int]
    mapped: list[Layout]
    """The epilogue's operands, over the loops of the batch, the rows and the columns."""
    swapped: bool
    """Whether the left factor is the second operand."""
    is_across_batch: bool
    """Whether the result's memory runs along a loop of both factors instead."""

    @classmethod
    def of(cls, work: Work) -> Matrices:
        contraction, mapped = work.contraction, [*work.outputs, *work.inputs]
        assert contraction is not None
        bounds = [contraction.bounds(number) for number in (0, 1)]
        sides = [
            [factor, *(bound.position for bound in own)]
            for factor, own in zip(contraction.factors, bounds, strict=True)
        ]
        order = [axis for axis in mapped[0].axis_order if work.shape[axis] > 1]
        moving = [{a for a in order if any(each.strides[a] for each in side)} for side in sides]
        single = [axis for axis in order if axis not in moving[0] & moving[1]]
        swapped = bool(single) and single[-1] in moving[0]
        left, right = (1, 0) if swapped else (0, 1)

        columns = [axis for axis in order if axis not in moving[left]]
        columns = _worth_joining(columns, mapped, contraction.depth)
        rows = [axis for axis in order if axis in moving[left] - moving[right]]
        batch = [axis for axis in order if axis not in rows + columns]
        inner = [axis for axis in sides[0][0].axis_order if axis >= len(work.shape)]

        # The left factor shares its rows with the epilogue. The right is packed on its own.
        split, end = len(mapped), len(mapped) + len(sides[left])
        batches = _merged([*mapped, *sides[left], *sides[right]], batch)
        by_rows, by_columns = _merged([*mapped, *sides[left]], rows), _merged(mapped, columns)
        lines = {left: by_rows[split:], right: _merged(sides[right], columns)}

        def matrix(number: int, own_batches: Sequence[Layout]) -> Matrix[int]:
            depths = _merged(sides[number], inner)
            limits = [(0, 0), *((each.position.offset, each.extent) for each in bounds[number])]
            loops = zip(limits, own_batches, lines[number], depths, strict=True)
            tracks = (Track(*limit, *(each.strides for each in rest)) for limit, *rest in loops)
            return Matrix(lines[number][0].shape, depths[0].shape, tuple(tracks))

        return cls(
            contraction,
            batches[0].shape,
            by_columns[0].shape,
            matrix(left, batches[split:end]),
            matrix(right, batches[end:]),
            [side_by_side(*parts) for parts in zip(batches, by_rows, by_columns, strict=False)],
            swapped,
            is_across_batch=order[-1:] != single[-1:],
        )

    @property
    def shape(self) -> Shape:
        return (*self.batch, prod(self.left.lines), prod(self.columns))

    @property
    def factors(self) -> list[Layout]:
        """The left and the right."""
        return self.contraction.factors[:: -1 if self.swapped else 1]


def _worth_joining(columns: list[int], mapped: Sequence[Layout], depth: int) -> list[int]:
    """Tiles that span rows of the result waste no lanes, but are not stored from the registers."""
    shape, run = mapped[0].shape, _merged(mapped, columns)[0].shape[-1]
    if -run % _TILE_COLUMNS * (depth + _DETOUR_STEPS) > run * _DETOUR_STEPS:
        return columns
    return [axis for n, axis in enumerate(columns) if prod(shape[a] for a in columns[n:]) <= run]


def _merged(layouts: Sequence[Layout], axes: Sequence[int]) -> list[Layout]:
    """Over at least one loop, and just one if it is empty."""
    merged = merged_loops(layouts, axes)
    return [each if each.size else replace(each, shape=(0,), strides=(0,)) for each in merged]
