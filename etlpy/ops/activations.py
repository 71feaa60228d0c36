"""ETL's activation functions."""

from etlpy.codegen.value import Value, greater
from etlpy.graph.operation import OperandType, Signature, common_dtype
from etlpy.ops.declare import elementwise

__all__ = ["relu"]


def _beside_zero(x: OperandType) -> Signature:
    return (common_dtype(x, int),) * 2


@elementwise(_beside_zero)
def relu(x: Value) -> Value:
    """`maximum(x, 0)`, which keeps NaN."""
    return greater(x.constant(0), x)
