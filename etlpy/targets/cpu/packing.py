"""Copies a block of a product's right factor into a panel on the stack, padding included."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.kernel import advanced, ceil_power_of_two
from etlpy.codegen.panel import Panel
from etlpy.codegen.value import Value, lesser, where
from etlpy.codegen.window import is_inside
from etlpy.graph.dtypes import DType, native
from etlpy.graph.layout import Layout
from etlpy.targets.cpu.counting import combs, runs
from etlpy.targets.cpu.matrices import Matrix, Track
from etlpy.targets.cpu.stepping import access_along


class Packing(NamedTuple):
    """Vectors run along the columns, or along the depth and are then transposed."""

    access: Access
    transposes: bool
    lanes: int
    steps: tuple[int, ...]
    """How far each index that can reach padding moves from lane to lane."""
    by_combs: bool
    """Whether the first of the other loops is the one that never meets padding, not the last."""

    @classmethod
    def of(cls, matrix: Matrix[int], dtype: DType, width: int) -> Packing:
        def access(extents: Sequence[int], strides: Sequence[int]) -> Access:
            line = Layout((extents[-1],), (strides[-1],), dtype, "cpu")
            return access_along(line, 0)

        def speed(access: Access, extent: int) -> int:
            is_fast = access.pattern is Pattern.CONTIGUOUS or access.step > 0
            return is_fast * min(extent, width)

        memory, *bounds = matrix.tracks
        along, down = access(matrix.lines, memory.lines), access(matrix.depth, memory.depth)
        transposes = speed(down, matrix.depth[-1]) > 2 * speed(along, matrix.lines[-1])
        oriented = _transposed(matrix) if transposes else matrix
        chosen, (_, *bounds) = down if transposes else along, oriented.tracks
        # Element by element is quicker than the processor's gathers.
        lanes = ceil_power_of_two(speed(chosen, oriented.lines[-1]))
        steps = tuple(bound.lines[-1] * (lanes > 1) for bound in bounds)
        by_combs = any(bound.depth[-1] for bound in bounds)
        return cls(chosen, transposes, min(lanes, 1 << width.bit_length() - 1), steps, by_combs)

    def suited(self, matrix: Matrix[int]) -> Matrix[int]:
        """With its vectors along the lines, and a loop of one step if all others meet padding."""
        matrix = _transposed(matrix) if self.transposes else matrix
        if self.by_combs and any(bound.depth[0] for bound in matrix.tracks[1:]):
            tracks = tuple(each._replace(depth=(0, *each.depth)) for each in matrix.tracks)
            return Matrix(matrix.lines, (1, *matrix.depth), tracks)
        return matrix

    @property
    def panel_access(self) -> Access:
        return Access(Pattern.CONTIGUOUS, self.access.dtype)


def pack(
    packing: Packing,
    matrix: Matrix[Value],
    origins: Sequence[Value],
    panel: Panel,
    columns: tuple[Value, Value],
    depths: tuple[Value, Value],
    side: int,
) -> None:
    """`matrix` is the suited one, and `origins` are where its tracks start in this batch."""
    code, (first, last), (top, bottom) = origins[0].code, columns, depths
    if not packing.transposes:
        # The lanes past the last column are computed too, and garbage in them could be slow.
        with code.when(last - first < panel.columns), code.loop(0, bottom - top) as row:
            panel.store(row, 0, code.constant(0, panel.dtype, panel.columns))
        _copy(packing, matrix, origins, panel, columns, depths)
    elif matrix.is_plain and not packing.access.step:
        memory = matrix.tracks[0]
        corner = origins[0] + first * memory.depth[0] + top * memory.lines[0]
        panel.fill(corner, memory.depth[0], bottom - top, last - first, side)
    else:
        # One more vector in a row keeps the rows out of each other's sets in the cache.
        staged = Panel(code, panel.dtype, panel.columns, panel.rows + side)
        _copy(packing, matrix, origins, staged, depths, columns)
        panel.fill_from(staged, bottom - top, last - first, side)


def _copy(
    packing: Packing,
    matrix: Matrix[Value],
    origins: Sequence[Value],
    panel: Panel,
    lines: tuple[Value, Value],
    depths: tuple[Value, Value],
) -> None:
    """Each mask is made once for a whole run of rows."""
    code, lanes, (memory, *bounds) = origins[0].code, packing.lanes, matrix.tracks
    with (
        runs(matrix.lines, *lines) as run,
        code.loop(0, run.length, lanes) as done,
        (combs if packing.by_combs else runs)(matrix.depth, *depths) as rows,
    ):
        position = [*run.position[:-1], run.position[-1] + done]
        address, *indices = (
            advanced(advanced(origin, position, track.lines), rows.position, track.depth)
            for origin, track in zip(origins, matrix.tracks, strict=True)
        )
        wanted = code.mask(lanes, lesser(run.length - done, lanes))
        tests = zip(indices, (bound.extent for bound in bounds), packing.steps, strict=True)
        mask = reduce(and_, (is_inside(*test, lanes) for test in tests), wanted)
        # Bits are only moved, so neither byte order nor truth values need decoding.
        access = packing.access._replace(dtype=native(packing.access.stored))
        stride = memory.depth[0 if packing.by_combs else -1]
        with code.loop(0, rows.length) as row:
            target = panel.address(rows.done + row * rows.spacing, run.done + done)
            source = address + row * stride
            safe = where(mask, source, target) if lanes == 1 else source
            value = access.load(Place(safe, code.constant(0), memory.lines[-1]), lanes, mask)
            code.store(target, 0, where(mask, value, 0), 1, wanted)


def _transposed(matrix: Matrix[int]) -> Matrix[int]:
    tracks = (Track(*each[:3], each.depth, each.lines) for each in matrix.tracks)
    return Matrix(matrix.depth, matrix.lines, tuple(tracks))
