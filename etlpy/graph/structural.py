"""The operations that the evaluator itself knows: they move or group elements, and compute none."""

from typing import Any

from etlpy.errors import ShapeError
from etlpy.graph.affine import Affine, Index, aligned
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node
from etlpy.graph.operation import OperandType, Operation, Signature, common_dtype, unchanged


def _given_shape(_: Shape, shape: Shape, **__: Any) -> Shape:
    return shape


def _given_index(_: Shape, index: Index, **__: Any) -> tuple[Index]:
    return (index,)


def _common_types(*types: OperandType, axis: int) -> Signature:
    return (common_dtype(*types),) * (len(types) + 1)


def _joined_shape(*shapes: Shape, axis: int) -> Shape:
    first = shapes[0]
    for shape in shapes:
        if (
            len(shape) != len(first)
            or shape[:axis] + shape[axis + 1 :] != first[:axis] + first[axis + 1 :]
        ):
            raise ShapeError(f"shapes {first} and {shape} must agree on every axis but {axis}.")
    return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])


# The root of a simultaneous assignment: its operands are the values.
GROUP = Operation("group", lambda *dtypes: (*dtypes, dtypes[0]), lambda *shapes: ())
CAST = Operation(
    "astype", lambda _, dtype: (dtype, dtype), formula=lambda x, dtype: x, takes_complex=True
)
VIEW = Operation("view", unchanged, _given_shape, operand_index=_given_index, cost=0)
RESHAPE = Operation("reshape", unchanged, _given_shape, cost=0)
CONCATENATE = Operation("concatenate", _common_types, _joined_shape, cost=0)


def memory_order(root: Node) -> list[int]:
    """The axes from slowest to fastest in the tensor that the largest operands lead down to."""
    node, index = root, aligned(root.shape, range(len(root.shape)))
    extents = dict(enumerate(root.shape))
    while node.operands and node.operation is not RESHAPE:
        if node.operation.expand:
            node = node.operation.expand(node.operands, node.parameters, 0)
            continue
        if node.operation.nests:
            # Windows keep the format of their images, and products are row-major.
            is_product = node.operation.family in ("gemm", "embedding")
            if is_product or len(node.operands[0].shape) != len(node.shape):
                break
            node = node.operands[0]
            continue
        largest = max(node.operands[node.addressed :], key=lambda operand: operand.size)
        if node.is_reduction and not node.keywords["keepdims"]:
            kept = [axis for axis in range(len(largest.shape)) if axis not in node.keywords["axes"]]
            index = tuple(
                index[kept.index(a)] if a in kept else Affine() for a in range(len(largest.shape))
            )
        elif not (node.operation.fold or node.operation is CONCATENATE):
            inner = node.operand_indices[node.operands.index(largest)]
            index = tuple(affine.substitute(index) for affine in inner)
        node = largest
    if not node.operands:
        layout = node.layout.seen_through(index, extents)
        if all(
            stride or extent == 1 for extent, stride in zip(root.shape, layout.strides, strict=True)
        ):
            return layout.axis_order
    return list(extents)
