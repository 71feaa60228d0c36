"""What products, convolutions, pooling and attention share: each folds over a nest of loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from etlpy.arrays.building import build
from etlpy.arrays.expression import Expr
from etlpy.codegen.value import Value, multiply_add
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Shape
from etlpy.graph.nest import Nest
from etlpy.graph.operation import Operation


def _add_product(total: Value, a: Value, b: Value) -> Value:
    return multiply_add(a, b, total)


# Declares a sum of products.
product_operation = partial(
    Operation, formula=_add_product, takes_complex=True, has_memo=True, cost=0
)


def _given(name: str) -> Callable[..., Any]:
    return lambda *_, **parameters: parameters[name]


# The rules of an operation whose nodes `contract` builds.
GIVEN_RULES: dict[str, Any] = {
    "dtype_rule": _given("signature"),
    "shape_rule": _given("shape"),
    "nests": _given("nests"),
}


def contract(
    operation: Operation,
    operands: Sequence[Expr | float],
    signature: Sequence[DType],
    shape: Shape,
    nests: tuple[Nest, ...],
    **others: Any,
) -> Expr:
    parameters = {"signature": tuple(signature), "shape": shape, "nests": nests, **others}
    return build(operation, operands, tuple(parameters.items()))
