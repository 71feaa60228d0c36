"""The base of `sparse_matrix`, by which assignments and products know it without importing it."""

from abc import abstractmethod
from typing import Any

from etlpy.arrays.expression import Expr
from etlpy.memory.leaves import View


class Compressed(Expr):
    """A matrix that does not keep its elements in a tensor. Its `parts` are of a dense copy."""

    __slots__ = ()

    def _repr_svg_(self) -> None:
        """Looking for a graph to draw would make the dense copy."""

    @abstractmethod
    def receiver(self) -> View:
        """A dense destination, whose guard passes on what is assigned to it."""

    @staticmethod
    @abstractmethod
    def product(a: Any, b: Any) -> Expr:
        """`a @ b`, if their shapes agree. One may be an expression or a NumPy array."""
