"""While a product multiplies one block of a large right factor, the next comes from memory.

The hardware does not foresee these reads: a block is a short piece of each of many rows.
"""

from __future__ import annotations

from typing import Generic, NamedTuple

from etlpy.codegen.kernel import Number
from etlpy.codegen.value import Value, lesser
from etlpy.graph.layout import CACHE_LINE_BYTES
from etlpy.integers import ceil_divide
from etlpy.targets.cpu.products.matrices import Track


class Lookahead(NamedTuple, Generic[Number]):
    """A block's cache lines, in some strips that each have one line for every step of the depth.

    A group of steps is as many as a line has elements. These are the distances in bytes.
    """

    step: Number
    group: Number
    strip: Number
    strips: Number


def lookahead_for(memory: Track[int], size: int, width: int) -> Lookahead[int]:
    (column,), (row,), group = memory.lines, memory.depth, CACHE_LINE_BYTES // size
    if column == size:
        return Lookahead(row, row * group, CACHE_LINE_BYTES, ceil_divide(width, group))
    return Lookahead(column, CACHE_LINE_BYTES, column * group, ceil_divide(width, group))


def strip_start(plan: Lookahead[Value], block: Value, number: Value) -> Value:
    return block + lesser(number, plan.strips - 1) * plan.strip


def line_offset(plan: Lookahead[Value], size: int, step: Value) -> Value:
    group = CACHE_LINE_BYTES // size
    return (step & group - 1) * plan.step + (step >> group.bit_length() - 1) * plan.group
