"""Views that a kernel reads in place, from the memory of the node beneath them."""

from __future__ import annotations

from dataclasses import replace

from etlpy.graph.layout import Layout, Shape
from etlpy.graph.node import TENSOR, Node
from etlpy.graph.structural import RESHAPE, VIEW
from etlpy.memory.addresses import skeleton


def beneath_views(node: Node) -> Node:
    """What must be in memory for `node` to be: itself, unless it is a view of something whole."""
    base = node
    while base.operation in (VIEW, RESHAPE):
        base = base.operands[0]
    if base.operation is TENSOR and layout_of(node, base, base.layout):
        return base
    base = node
    while base.operation is VIEW:
        base = base.operands[0]
    # Storing all of an expression would be a waste if the view takes only a part.
    return base if base.operands and (base.size <= node.size or base.operation.nests) else node


def layout_of(view: Node, base: Node, layout: Layout) -> Layout | None:
    """Where a view's elements lie, given those of its base; None if a reshape has to copy."""
    if view is base:
        return layout
    inner = layout_of(view.operands[0], base, layout)
    if inner and view.operation is VIEW:
        return inner.seen_through(view.operand_indices[0], dict(enumerate(view.shape)))
    return inner and _reshaped(inner, view.shape)


def _reshaped(layout: Layout, shape: Shape) -> Layout | None:
    try:
        steps = skeleton(layout.shape, layout.strides).reshape(shape, copy=False).strides
    except ValueError:
        return None
    strides = tuple(step * (extent > 1) for extent, step in zip(shape, steps, strict=True))
    return replace(layout, shape=shape, strides=strides)
