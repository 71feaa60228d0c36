"""The operations that the evaluator itself knows: they move or group elements, and compute none."""

from typing import Any

from etlpy.errors import ShapeError
from etlpy.graph.affine import Index
from etlpy.graph.layout import Shape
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
