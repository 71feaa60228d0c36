"""The rules that all reductions and scans share, and those that the evaluator itself needs."""

from typing import Any

from etlpy.graph.dtypes import BOOL, DType
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node, apply
from etlpy.graph.operation import Fold, Operation, Signature, broadcast
from etlpy.integers import ceil_divide


def _reduced_shape(
    *shapes: Shape, axes: tuple[int, ...], keepdims: bool, chunk: int = 0, part: int = 0
) -> Shape:
    extents = dict(enumerate(broadcast(*shapes)))
    reduced = dict.fromkeys(axes, 1)
    if chunk:
        # A partial reduction has a result for each chunk of its first axis.
        reduced[axes[0]] = ceil_divide(extents[axes[0]], chunk)
    return tuple(n for axis, n in (extents | reduced).items() if keepdims or axis not in axes)


def _types(*types: Any, dtype: DType | None = None, **_: Any) -> Signature:
    """It folds in `dtype`, or in the dtypes of its operands, and gives the last of those."""
    folded = types if dtype is None else (dtype,)
    return (*folded, folded[-1])


def folding(name: str, fold: Fold, takes_complex: bool = True) -> Operation:
    def shape_rule(*shapes: Shape, dtype: DType | None = None, **parameters: Any) -> Shape:
        return _reduced_shape(*shapes, **parameters) if "axes" in parameters else shapes[0]

    return Operation(name, _types, shape_rule, fold=fold, family="sum", takes_complex=takes_complex)


SUM = folding("sum", Fold(lambda _: (0,), lambda old, new: [old[0] + new[0]], compensated=True))
ANY = folding("any", Fold(lambda _: (0,), lambda old, new: [old[0] | new[0]]))


def any_of(node: Node) -> Node:
    """Whether some element of it is not zero."""
    axes = tuple(range(len(node.shape)))
    return apply(ANY, node, parameters=(("axes", axes), ("keepdims", False), ("dtype", BOOL)))
