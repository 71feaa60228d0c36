"""Joins and orders the loops over some operands."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from etlpy.codegen.work import Work
from etlpy.graph.affine import combine, variable
from etlpy.graph.layout import Layout


def merge_axes(layouts: Sequence[Layout], axes: Sequence[int]) -> list[Layout]:
    """Loop over `axes` in that order, joining those that every layout steps through evenly."""
    shape: list[int] = []
    columns: list[list[int]] = []
    for axis in axes:
        extent, strides = layouts[0].shape[axis], [layout.strides[axis] for layout in layouts]
        if extent == 1:
            continue
        if columns and columns[-1] == [extent * stride for stride in strides]:
            extent *= shape.pop()
            columns.pop()
        shape.append(extent)
        columns.append(strides)
    return [
        replace(layout, shape=tuple(shape), strides=tuple(column[index] for column in columns))
        for index, layout in enumerate(layouts)
    ]


def merged_loops(layouts: Sequence[Layout], axes: Sequence[int]) -> list[Layout]:
    """The same over at least one loop."""
    merged = merge_axes(layouts, axes)
    return [each if each.shape else replace(each, shape=(1,), strides=(0,)) for each in merged]


def side_by_side(*parts: Layout) -> Layout:
    """One operand over the loops of each part in turn."""
    shape = tuple(extent for part in parts for extent in part.shape)
    strides = tuple(stride for part in parts for stride in part.strides)
    return replace(parts[0], shape=shape, strides=strides)


def backwards(layouts: Sequence[Layout], axes: Collection[int]) -> Sequence[Layout]:
    """With the loops over these axes running the other way."""
    if not axes:
        return layouts
    loops = dict(enumerate(layouts[0].shape))
    index = tuple(
        combine([(variable(axis), -1)], extent - 1) if axis in axes else variable(axis)
        for axis, extent in loops.items()
    )
    return [layout.seen_through(index, loops) for layout in layouts]


def in_memory_order(work: Work) -> list[Layout]:
    """The operands of an element-wise pass over the fewest loops, in its first output's order."""
    output = work.outputs[0]
    layouts = backwards(work.operands, [axis for axis, n in enumerate(output.strides) if n < 0])
    merged = merge_axes(layouts, output.axis_order)
    if merged[0].shape:
        return merged
    # A single element shares the kernel of a long contiguous row.
    return [replace(each, shape=(1,), strides=(each.dtype.itemsize,)) for each in merged]
