"""Adds rows into the rows of the result that an index names.

Each task owns a box of the result and scans all of the index, so no two write one element, and
repeated rows add up in order at any number of threads.
"""

from __future__ import annotations

from typing import NamedTuple

from etlpy.codegen.access import Access, Place
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import INT64, DType


class Design(NamedTuple):
    """The loops are the result's rows and columns, then the index."""

    result: Access
    indices: Access
    values: Access
    dtype: DType
    lanes: int
    ragged: bool


def emit_box(
    code: Emitter,
    design: Design,
    strides: tuple[tuple[Value, ...], ...],
    length: Value,
    operands: list[Value],
    starts: list[Value],
    stops: list[Value],
) -> None:
    result, index, values, _ = operands
    result_strides, index_strides, value_strides, _ = strides
    lanes, dtype = design.lanes, design.dtype

    def target(row: Value, column: Value) -> tuple[Place, Value | None]:
        place = Place(result + row * result_strides[0], column, result_strides[1])
        return place, stops[1] - column if design.ragged else None

    with code.loop(starts[0], stops[0]) as row, code.loop(starts[1], stops[1], lanes) as column:
        place, count = target(row, column)
        design.result.store(place, lanes, code.constant(0, dtype), count)
    with code.loop(0, length) as step:
        row = design.indices.load(Place(index, step, index_strides[2]), 1).astype(INT64)
        is_mine = (row >= starts[0]) & (row < stops[0])
        with code.when(is_mine), code.loop(starts[1], stops[1], lanes) as column:
            place, count = target(row, column)
            source = Place(values + step * value_strides[2], column, value_strides[1])
            added = design.values.load(source, lanes, count).astype(dtype)
            design.result.store(
                place, lanes, design.result.load(place, lanes, count) + added, count
            )
