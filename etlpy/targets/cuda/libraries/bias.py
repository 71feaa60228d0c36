"""Bias addition through cuDNN, as ETL does it: a copy, then `cudnnAddTensor` in place."""

from collections.abc import Sequence
from math import prod
from typing import Any

from etlpy.codegen.work import LibraryCall, Runner, Work
from etlpy.driver import gpu
from etlpy.graph.layout import Layout
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries import classic
from etlpy.targets.cuda.libraries.loading import MOST_ELEMENTS, needs_dtype


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot add this bias, if it cannot."""
    if any(operand.dtype != node.dtype for operand in node.operands):
        return "its operands must have one dtype"
    if node.size > MOST_ELEMENTS:
        return f"it takes at most {MOST_ELEMENTS:,} elements"
    return needs_dtype(node.dtype, ("float32", "float64")) or classic.CUDNN.obstacle()


def accepts(layout: Layout) -> bool:
    """Whether cuDNN can take an array as it lies."""
    return layout.is_row_major and layout.element_alignment == layout.dtype.itemsize


def lower(work: Work) -> LibraryCall:
    """The work must be a bias addition alone."""
    return LibraryCall("a copy, then cudnnAddTensor", lambda: _bias_adder(work))


def _bias_adder(work: Work) -> Runner:
    result, _, bias = work.operands
    # The bias moves along one axis at most; the axes around it make N and W.
    axis = next((axis for axis, stride in enumerate(bias.strides) if stride), len(work.shape))
    channels = prod(work.shape[axis : axis + 1])
    shape = prod(work.shape[:axis]), channels, 1, prod(work.shape[axis + 1 :])
    whole, biases = (classic.Tensor(result.dtype, each) for each in (shape, (1, channels, 1, 1)))
    one = classic.factor(1, result.dtype)

    def run(addresses: Sequence[Any]) -> None:
        y, x, b = addresses
        if y == b:
            # The copy would overwrite the bias, which then has the shape of the whole.
            x, b = b, x
        if y != x:
            gpu().copy(y, x, result.nbytes)
        classic.call("cudnnAddTensor", one, *biases.at(b), one, *whole.at(y))

    return run
