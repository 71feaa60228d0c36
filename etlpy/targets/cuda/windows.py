"""Pooling and convolution: each thread takes a few rows, and its neighbours the next columns."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen import taps
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import Kernel, Number
from etlpy.codegen.value import Value
from etlpy.codegen.windows import Windows
from etlpy.codegen.work import Work
from etlpy.integers import ceil_divide, even_share
from etlpy.targets.cuda.indexing import NARROW_INDICES, Extent, access_along, extents, locate
from etlpy.targets.cuda.routine import CudaRoutine

_MOST_ROWS = 8


class Design(NamedTuple):
    tile: taps.Design
    narrow: bool


class Sizes(NamedTuple, Generic[Number]):
    tile_count: Number
    tiles: tuple[Extent[Number], ...]
    tile: taps.Sizes[Number]


def lower(work: Work) -> CudaRoutine:
    windows = Windows.of(work)
    *leading, height, width = windows.shape
    rows = even_share(height, _MOST_ROWS)
    tiles = (*leading, ceil_divide(height, rows), width)
    tile, tile_sizes = windows.design(rows, 1, 1, partial(access_along, axis=-1, lanes=1))
    design = Design(tile, prod(tiles) < NARROW_INDICES)
    kernel = Kernel(_emit, design, Sizes(prod(tiles), extents(tiles), tile_sizes), work.operands)
    summary = f"windows of {windows.contraction.depth}, {rows} for each thread"
    return CudaRoutine(summary, kernel, prod(tiles))


def _emit(code: Emitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    with code.tasks() as thread, code.when(thread < sizes.tile_count):
        *leading, row, column = locate(thread, sizes.tiles, design.narrow)
        corner = [*leading, row * design.tile.rows, column]
        taps.emit_tile(code, design.tile, sizes.tile, operands, corner)
