"""Pooling and convolution: each thread takes a few rows, and its neighbours the next columns."""

from __future__ import annotations

from functools import partial
from math import prod

from etlpy.codegen import window
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.kernel import ceil_divide, even_share
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.targets.cuda.indexing import NARROW_INDICES, Extent, access_along, extents, locate
from etlpy.targets.cuda.routine import CudaRoutine

_MOST_ROWS = 8


def lower(work: Work) -> CudaRoutine:
    windows = window.Windows.of(work)
    *leading, height, width = windows.shape
    rows = even_share(height, _MOST_ROWS)
    tiles = (*leading, ceil_divide(height, rows), width)
    body = _emit_narrow if prod(tiles) < NARROW_INDICES else _emit_wide
    access = partial(access_along, axis=-1, lanes=1)
    kernel = windows.kernel(body, (prod(tiles), extents(tiles)), (rows, 1, 1), access)
    summary = f"windows of {windows.contraction.depth}, {rows} for each thread"
    return CudaRoutine(summary, kernel, prod(tiles))


def _emit(
    code: Emitter,
    design: window.Design,
    all_sizes: tuple[tuple[Value, tuple[Extent[Value], ...]], window.Sizes[Value]],
    operands: list[Value],
    narrow: bool,
) -> None:
    (tile_count, tiles), sizes = all_sizes
    with code.tasks() as thread, code.when(thread < tile_count):
        *leading, row, column = locate(thread, tiles, narrow)
        window.emit_tile(code, design, sizes, operands, [*leading, row * design.rows, column])


_emit_narrow, _emit_wide = partial(_emit, narrow=True), partial(_emit, narrow=False)
