"""Arranges the loops of a contraction that is computed directly, and decides what is unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.contraction import Contraction
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.taps import Axis, AxisSizes, Design, Sizes, Source
from etlpy.codegen.work import Work
from etlpy.graph.affine import Affine
from etlpy.graph.layout import Layout, Shape

# The most inner steps that are unrolled, and the most steps in the code of a whole tile.
_UNROLLED_WINDOW, _UNROLLED_STEPS = 32, 256
# In place of a loop that the result lacks.
_NO_LOOP = -1


@dataclass(frozen=True)
class Windows:
    work: Work
    contraction: Contraction
    order: list[int]
    """The outer loops in the order of the result's memory. The last two are rows and columns."""

    @classmethod
    def of(cls, work: Work) -> Windows:
        assert work.contraction is not None
        order = [axis for axis in work.outputs[0].axis_order if work.shape[axis] > 1]
        return cls(work, work.contraction, [_NO_LOOP] * (2 - len(order)) + order)

    @property
    def shape(self) -> Shape:
        return self._in_order(self.work.shape, 1)

    def design(
        self, rows: int, vectors: int, lanes: int, access: Callable[[Layout], Access]
    ) -> tuple[Design, Sizes[int]]:
        """For a tile of this shape."""
        work, contraction, extents = self.work, self.contraction, self.contraction.nest.extents
        rolled = [loop for loop in list(extents)[len(work.shape) :] if extents[loop] != 1]
        window: list[int] = []
        most = min(_UNROLLED_WINDOW, _UNROLLED_STEPS // (rows * vectors))
        while rolled and prod(extents[loop] for loop in (rolled[-1], *window)) <= most:
            window.insert(0, rolled.pop())
        counts = dict(zip(self.order[-2:], (rows, vectors * lanes), strict=True))
        tile = _Tile(self, [*self.order, *rolled], window, counts, lanes)

        operands = zip(contraction.layouts, contraction.nest.operands, strict=True)
        sources, source_sizes = zip(*(tile.source(*each) for each in operands), strict=True)
        mapped = [
            replace(layout, shape=self.shape, strides=self._in_order(layout.strides, 0))
            for layout in (*work.outputs, *work.inputs)
        ]
        design = Design(
            Mapping.of(work, list(map(access, mapped))),
            contraction.operation,
            contraction.signature,
            sources,
            *(rows, vectors, lanes, tuple(extents[loop] for loop in window)),
            ragged=self.shape[-1] % (vectors * lanes) > 0,
            stores_once=work.in_place and self.shape[-2] % rows > 0,
        )
        strides = tuple(layout.strides for layout in mapped)
        return design, Sizes(self.shape, tuple(extents[n] for n in rolled), strides, source_sizes)

    def _in_order(self, numbers: Sequence[int], default: int) -> Shape:
        return tuple(default if loop == _NO_LOOP else numbers[loop] for loop in self.order)


@dataclass
class _Tile:
    windows: Windows
    rolled: list[int]
    window: list[int]
    counts: dict[int, int]
    """The steps of the row and the column loop that one tile takes."""
    lanes: int

    def source(
        self, layout: Layout, index: Sequence[Affine]
    ) -> tuple[Source, tuple[AxisSizes[int], ...]]:
        axes, sizes = [], []
        for position, extent, stride in zip(index, layout.shape, layout.strides, strict=True):
            terms = dict(position.terms)
            moving = tuple(number for number, loop in enumerate(self.rolled) if loop in terms)
            across = (terms.get(n, 0) * (self.counts[n] > 1) for n in self.windows.order[-2:])
            steps = (*across, *(terms.get(loop, 0) for loop in self.window))
            safe = self._safe_shifts(position, extent, steps[1])
            farthest = max(
                extent, *map(abs, position.extremes(self.windows.contraction.nest.extents))
            )
            is_narrow = farthest + abs(steps[1]) * self.counts[self.windows.order[-1]] < 2**31
            axes.append(Axis(moving, steps, safe, stride == layout.dtype.itemsize, is_narrow))
            coefficients = tuple(terms[self.rolled[number]] for number in moving)
            sizes.append(AxisSizes(extent, stride, position.constant, coefficients))
        element = Access(Pattern.CONTIGUOUS, layout.dtype, layout.element_alignment)
        return Source(element, tuple(axes)), tuple(sizes)

    def _safe_shifts(self, position: Affine, extent: int, column_step: int) -> range | None:
        contraction, (row, column) = self.windows.contraction, self.windows.order[-2:]
        is_padded = contraction.is_padded(position, extent)
        if column_step:
            is_ragged = self.windows.shape[-1] % self.counts[column] > 0
            overshoots = is_ragged or (self.lanes > 1 and column_step != 1)
            return range(0) if is_padded or overshoots else None
        if not is_padded:
            return None
        extents = contraction.nest.extents
        corners = extents | dict.fromkeys(self.window, 1)
        corners[row] = self.windows.shape[-2] - self.counts[row] + 1
        within = dict.fromkeys(extents, 1) | {n: extents[n] for n in self.window}
        least, greatest = position.extremes(corners)
        low, high = position._replace(constant=0).extremes(within | {row: self.counts[row]})
        return range(max(-least, low), min(extent - greatest, high + 1))
