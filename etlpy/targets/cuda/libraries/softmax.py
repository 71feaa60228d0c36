"""Softmax and its logarithm through cuDNN, which takes the composite whole."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

from numpy.lib.array_utils import normalize_axis_tuple

from etlpy.codegen.calls import Binding
from etlpy.codegen.work import Runner
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout, Shape
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries import classic
from etlpy.targets.cuda.libraries.binding import bound, packed
from etlpy.targets.cuda.libraries.loading import MOST_BLOCKS

# Members of cudnnSoftmaxAlgorithm_t. Both subtract the peak first.
_ALGORITHMS = {"softmax": 1, "stable_softmax": 1, "log_softmax": 2}
# Members of cudnnSoftmaxMode_t: over all axes but the first, or over the second.
_INSTANCE, _CHANNEL = 0, 1


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot compute this composite, if it cannot."""
    if node.operation.name not in _ALGORITHMS:
        return f"it has no {node.operation.name}"
    if (shape := _folded(node)) is None:
        return "it needs one axis, or adjacent ones"
    if shape[0] > MOST_BLOCKS and shape[2] > 1:
        return f"the axes before an inner one may hold at most {MOST_BLOCKS:,} elements"
    return classic.obstacle(node)


def bind(node: Node, layouts: Sequence[Layout]) -> Binding:
    """Integers are first copied to floats."""
    shape = _folded(node)
    assert shape is not None
    load = partial(_runner, _ALGORITHMS[node.operation.name], shape, node.dtype)
    return bound("cudnnSoftmaxForward", [packed(each, node.dtype) for each in layouts], load)


def _folded(node: Node) -> Shape | None:
    """The elements before the axes, along them and after them."""
    shape, axis = node.shape, node.keywords.get("axis", -1)
    if node.operation.name == "stable_softmax":
        axis = range(len(shape) > 1, len(shape))
    every = range(len(shape))
    axes = sorted(every if axis is None or not shape else normalize_axis_tuple(axis, len(shape)))
    if not axes or axes[-1] - axes[0] >= len(axes):
        return None
    start, stop = axes[0], axes[-1] + 1
    return prod(shape[:start]), prod(shape[start:stop]), prod(shape[stop:])


def _runner(algorithm: int, shape: Shape, dtype: DType) -> Runner:
    tensor, mode = classic.Tensor(dtype, (*shape, 1)), _CHANNEL if shape[2] > 1 else _INSTANCE
    one, zero = classic.factor(1, dtype), classic.factor(0, dtype)

    def run(addresses: Sequence[int]) -> None:
        y, x = map(tensor.at, addresses)
        classic.call("cudnnSoftmaxForward", algorithm, mode, one, *x, zero, *y)

    return run
