"""From a thread's number to its position in the loops, and the widest access that is aligned."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.kernel import Number
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import INT64, UINT32, UINT64
from etlpy.graph.layout import FULL_ALIGNMENT, Layout

# Indices below this divide by a multiplication and a shift; the GPU has no integer divider.
NARROW_INDICES = 2**31
_MOST_LANES = 8


class Extent(NamedTuple, Generic[Number]):
    size: Number
    multiplier: Number
    shift: Number


def extents(shape: Sequence[int]) -> tuple[Extent[int], ...]:
    shifts = [31 + (size - 1).bit_length() for size in shape]
    return tuple(
        Extent(size, (1 << shift) // size + 1, shift)
        for size, shift in zip(shape, shifts, strict=True)
    )


def locate(index: Value, shape: Sequence[Extent[Value]], narrow: bool) -> list[Value]:
    """The position of flat `index` in row-major `shape`."""
    dtype = UINT32 if narrow else UINT64
    index, position = index.astype(dtype), []
    for size, multiplier, shift in shape[:0:-1]:
        if narrow:
            product = index.astype(UINT64) * multiplier.astype(UINT32).astype(UINT64)
            quotient = (product >> shift.astype(UINT64)).astype(UINT32)
        else:
            quotient = index // size.astype(dtype)
        position.append(index - quotient * size.astype(dtype))
        index = quotient
    return [each.astype(INT64) for each in (index, *reversed(position))]


def lanes_of(layouts: Sequence[Layout]) -> int:
    """How many elements of the widest operand one access moves."""
    widest = max((layout.dtype.itemsize for layout in layouts if layout.in_memory), default=4)
    return min(FULL_ALIGNMENT // widest, _MOST_LANES)


def access_along(layout: Layout, axis: int, lanes: int) -> Access:
    """For vectors that start at multiples of `lanes` along `axis`."""
    access = Access.along(layout, axis)
    if access.pattern is not Pattern.CONTIGUOUS:
        return access._replace(alignment=layout.element_alignment)
    others = list(layout.strides)
    others[axis] = lanes * layout.dtype.itemsize
    return access._replace(alignment=gcd(layout.alignment, *others))
