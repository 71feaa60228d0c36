"""A generator with no shape yet: it takes that of the first operand or destination it meets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from etlpy.arrays.expression import STALE, Expr
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import FLOAT64, DType
from etlpy.graph.layout import Shape
from etlpy.graph.node import scalar_node
from etlpy.graph.operation import broadcast
from etlpy.memory.leaves import Leaf

# From the shape and the dtype that it meets, its value.
Maker = Callable[[Shape, DType], Expr]


class _Promise(Leaf):
    __slots__ = ("make", "name")

    def __init__(self, name: str, make: Maker) -> None:
        self.name, self.make = name, make


class Shapeless(Expr):
    """Its time is that of a stale expression, so every quick path leaves it to `build`."""

    __slots__ = ()

    @classmethod
    def of(cls, name: str, make: Maker) -> Shapeless:
        result = cls()
        result.parts = scalar_node(FLOAT64), (_Promise(name, make),), 0, STALE
        return result

    @property
    def shape(self) -> Shape:
        self.require_fresh()

    @property
    def ndim(self) -> int:
        self.require_fresh()

    def require_fresh(self) -> NoReturn:
        raise ShapeError(
            f"{self!r} has no shape yet. Pass shape=, assign it to a tensor, or combine it with an "
            "array element by element."
        )


def shaped(value: Any, shape: Shape, dtype: DType) -> Any:
    """The value itself, which if it was shapeless now is an ordinary expression."""
    if type(value) is Shapeless:
        (promise,) = value.leaves
        assert isinstance(promise, _Promise)
        value.become(promise.make(shape, dtype))
    return value


def with_shapeless(name: str, operands: Sequence[Any], apply: Callable[..., Expr]) -> Expr:
    """An element-wise operation on expressions and Python numbers, of which some are shapeless."""

    def make(shape: Shape, dtype: DType) -> Expr:
        return apply([shaped(each, shape, dtype) for each in operands])

    arrays = [each for each in operands if isinstance(each, Expr) and each.node.shape]
    if not arrays:
        return Shapeless.of(f"{name}(...)", make)
    return make(broadcast(*(each.shape for each in arrays)), arrays[-1].dtype)
