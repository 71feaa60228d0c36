"""The values of a fused call: arrays, and operations that have not run yet.

An operation keeps its operands, rather than only its expression. So once an operand has been
stored, whatever depends on it is built again, and reads it instead of computing it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import attrgetter, getitem, is_not
from typing import Any

import numpy as np

from etlpy.arrays.creation import asarray
from etlpy.arrays.expression import Expr, Tensor
from etlpy.memory.addresses import Array

_is_borrowed, _built_of = attrgetter("is_borrowed"), attrgetter("_built")


class Thunk:
    """An array, or `function(*arguments)`, among whose arguments are other thunks."""

    operands: Sequence[Thunk] = ()
    is_reduction = was_computed = False
    # The program can change a borrowed array unseen, so its readers cannot wait.
    is_borrowed = False
    _call: Any = None
    _built: Any = None
    _inputs: Sequence[Expr] = ()

    def __init__(self, array: Array | None = None) -> None:
        self.array = array

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Sequence[Any]) -> Thunk:
        thunk = cls()
        thunk._call = function, arguments
        thunk.operands = [each for each in arguments if type(each) is Thunk]
        return thunk

    def view(self, array: Array, key: Any) -> Thunk:
        """For `array`, which is its own at a basic `key`. A tensor remembers such views."""
        thunk = Thunk(array)
        if self._call is None:
            thunk._call = getitem, (self, key)
        return thunk

    @property
    def can_wait(self) -> bool:
        return not any(map(_is_borrowed, self.operands))

    @property
    def expression(self) -> Any:
        """As it was last built."""
        if self._built is None:
            self._built = self._apply() if self._call else asarray(self.array)
        return self._built

    @property
    def described(self) -> Any:
        """Something with its shape and dtype."""
        return self.expression if self.array is None else self.array

    def rebuilt(self) -> Any:
        """The expression over whatever has been stored since it was written."""
        for thunk in self.upstream():
            if thunk._inputs and any(map(is_not, map(_built_of, thunk.operands), thunk._inputs)):
                thunk._built = thunk._apply()
        return self.expression

    def upstream(self) -> list[Thunk]:
        """All that it is computed from, operands first, and then itself."""
        seen: dict[Thunk, None] = {}
        self._visit(seen)
        return list(seen)

    def reads(self, array: Array) -> bool:
        stored = [each.array for each in self.upstream() if each.array is not None]
        return any(map(np.may_share_memory, stored, repeat(array)))

    def keep(self, value: Tensor) -> None:
        self.array, self._built = value.numpy(), value
        self.operands = self._inputs = ()
        self._call = None

    def _visit(self, seen: dict[Thunk, None]) -> None:
        for operand in self.operands:
            if operand not in seen:
                operand._visit(seen)
        seen[self] = None

    def _apply(self) -> Any:
        function, arguments = self._call
        self._inputs = [each.expression for each in self.operands]
        return function(*[x.expression if type(x) is Thunk else x for x in arguments])
