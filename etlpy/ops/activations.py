"""ETL's activation functions."""

import numpy as np

from etlpy.codegen.maths import exponential
from etlpy.codegen.value import Value, greater
from etlpy.graph.operation import OperandType, Signature, common_dtype, like
from etlpy.ops.declare import elementwise

__all__ = ["relu", "sigmoid"]


def _beside_zero(x: OperandType) -> Signature:
    return (common_dtype(x, int),) * 2


@elementwise(_beside_zero)
def relu(x: Value) -> Value:
    """`maximum(x, 0)`, which keeps NaN."""
    return greater(x.constant(0), x)


@elementwise(like(np.exp), cost=20)
def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`, accurate in both tails."""
    return exponential.sigmoid(x)
