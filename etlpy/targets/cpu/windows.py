"""Pooling and thin convolutions: tiles of a few rows, with vectors along the result's last axis."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import prod
from typing import Generic, NamedTuple

from etlpy.codegen import taps
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import widest_element
from etlpy.codegen.value import Value
from etlpy.codegen.windows import Windows
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.layout import Layout, Shape
from etlpy.integers import ceil_divide, ceil_power_of_two, even_share
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, bounds, tile
from etlpy.targets.cpu.stepping import access_along

# Enough totals to hide the latency of each step.
_TOTALS = 8
# The code of the epilogue is repeated for each total, up to this cost in all.
_EPILOGUES_COST = 96
_STAGED_BYTES = 128 << 10
# Each task stages for itself, so tasks are longer by this many nanoseconds for each element.
_STAGING_SHARE = 1 / 500


class Design(NamedTuple):
    tile: taps.Design
    staged: bool
    """Whether the last operand is read from a copy that is contiguous along the vectors."""


class Sizes(NamedTuple, Generic[Number]):
    tiling: Tiling[Number]
    tile: taps.Sizes[Number]
    copy: tuple[tuple[Number, ...], ...]
    """The staged operand's shape, its strides and those of its copy, in the order of the copy."""


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    windows = Windows.of(work)
    contraction, shape = windows.contraction, windows.shape
    rows = vectors = lanes = 1
    if vectorised:
        widest = widest_element(work, *map(arithmetic, contraction.signature))
        lanes = min(host.processor().vector_bytes // widest, ceil_power_of_two(shape[-1]))
        totals = max(min(_TOTALS, _EPILOGUES_COST // max(work.program.cost, 1)), 2)
        rows = even_share(shape[-2], totals)
        vectors = even_share(ceil_divide(shape[-1], lanes), totals // rows)

    *others, kernels = contraction.layouts
    order = _staging_order(windows) if lanes > 1 else None
    copy: tuple[Shape, ...] = ()
    if order:
        staged = Layout.packed(kernels.shape, kernels.dtype, kernels.device, order)
        windows = replace(windows, contraction=replace(contraction, layouts=(*others, staged)))
        source, target = kernels.permuted(order), staged.permuted(order)
        copy = source.shape, source.strides, target.strides

    vector_count = prod(shape[:-1]) * ceil_divide(shape[-1], lanes)
    nanoseconds = vector_count * (2 * contraction.depth + 8 + work.program.cost) / 5
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    granules = (*[1] * (len(shape) - 2), rows, vectors * lanes)
    slowdown = 1 + kernels.size * _STAGING_SHARE * bool(order)
    tiling = tile(shape, granules, thread_count, nanoseconds / slowdown)
    design, sizes = windows.design(rows, vectors, lanes, partial(access_along, axis=-1))
    kernel = Kernel(_emit, Design(design, bool(order)), Sizes(tiling, sizes, copy), work.operands)
    summary = f"windows of {contraction.depth} into tiles of {rows} x {vectors * lanes}"
    return CpuRoutine.tiled(summary, kernel, tiling, thread_count, nanoseconds)


def _staging_order(windows: Windows) -> list[int] | None:
    """For small kernels whose channels, along which the vectors run, are not contiguous."""
    kernels, index = windows.contraction.layouts[-1], windows.contraction.nest.operands[-1]
    for axis, position in enumerate(index):
        if windows.order[-1] in dict(position.terms):
            is_small = kernels.nbytes <= _STAGED_BYTES and 4 * kernels.size <= windows.work.size
            if is_small and kernels.strides[axis] != kernels.dtype.itemsize:
                return sorted(range(len(index)), key=lambda each: each == axis)
    return None


def _emit(code: CpuEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    tile = design.tile
    if design.staged:
        operands[-1] = _staged(operands[-1], tile.sources[-1].access.stored, *sizes.copy)
    steps = (*[1] * (len(sizes.tile.shape) - 2), tile.rows, tile.vectors * tile.lanes)
    with code.tasks() as task:
        starts, stops = bounds(sizes.tiling, task)
        with code.loops(stops, starts, steps) as corner:
            taps.emit_tile(code, tile, sizes.tile, operands, corner)


def _staged(source: Value, dtype: DType, *copy: tuple[Value, ...]) -> Value:
    code, (shape, source_strides, target_strides) = source.code, copy
    target = code.scratch(_STAGED_BYTES)
    with code.loops(shape) as position:
        element = code.load(advanced(source, position, source_strides), 0, dtype)
        code.store(advanced(target, position, target_strides), 0, element)
    return target
