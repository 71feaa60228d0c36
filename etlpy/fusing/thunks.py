"""The values of a fused call: arrays, and operations that have not run yet.

An operation keeps its operands, rather than only its expression. So once an operand has been
stored, whatever depends on it is built again, and reads it instead of computing it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from math import inf
from operator import attrgetter, is_not
from typing import Any

import numpy as np

from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Shape
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.history import Clock

_built_of = attrgetter("_built")
# It advances whenever a thunk is stored.
_stores = Clock()


class Thunk:
    """An array, or `function(*arguments)`, among whose arguments are other thunks."""

    __slots__ = (
        *("array", "shape", "dtype", "operands", "can_wait", "is_reduction", "was_computed"),
        *("_call", "_built", "_inputs", "_time"),
    )
    array: Array | None
    shape: Shape
    dtype: DType
    operands: Sequence[Thunk]
    can_wait: bool
    """The program can change a borrowed array unseen, so its readers cannot."""
    is_reduction: bool
    was_computed: bool
    _built: Any
    _call: Any
    _inputs: Sequence[Expr]
    _time: float
    """Unless something has been stored since, its expression is up to date."""

    @classmethod
    def holding(cls, array: Array, is_borrowed: bool = False) -> Thunk:
        thunk = cls()
        thunk._hold(array, None)
        thunk.shape, thunk.dtype, thunk.can_wait = array.shape, array.dtype, not is_borrowed
        thunk.is_reduction = thunk.was_computed = False
        return thunk

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Sequence[Any]) -> Thunk:
        """It raises whatever building the expression does."""
        thunk = cls()
        thunk._call, thunk.array = (function, arguments), None
        thunk.is_reduction = thunk.was_computed = False
        node = thunk._build().parts[0]
        thunk.shape, thunk.dtype = node.shape, node.dtype
        return thunk

    def view(self, array: Array, key: Any) -> Thunk:
        """For `array`, which is its own at a basic `key`. A tensor remembers such views."""
        thunk = Thunk.holding(array)
        if self._call is None:
            thunk._call = self, key
        return thunk

    @property
    def expression(self) -> Any:
        """As it was last built."""
        if self._built is None:
            assert self.array is not None
            if self._call:
                self._built = self._call[0].expression[self._call[1]]
            else:
                self._built = Tensor(sharing.wrap(self.array))
        return self._built

    def rebuilt(self) -> Any:
        """The expression over whatever has been stored since it was written."""
        if self._time < _stores.now:
            for thunk in self.upstream():
                if any(map(is_not, map(_built_of, thunk.operands), thunk._inputs)):
                    thunk._build()
                elif thunk.operands:
                    thunk._time = _stores.now
        return self.expression

    def upstream(self) -> list[Thunk]:
        """All that it is computed from, operands first, and then itself."""
        # These graphs are shallow, and `postorder` would take several times as long.
        seen: dict[Thunk, None] = {}
        self._visit(seen)
        return list(seen)

    def reads(self, array: Array) -> bool:
        stored = [each.array for each in self.upstream() if each.array is not None]
        return any(map(np.may_share_memory, stored, repeat(array)))

    def keep(self, value: Tensor) -> None:
        self._hold(sharing.export(value.parts[1][0]), value)
        self.can_wait = True
        _stores.now += 1

    def _hold(self, array: Array, tensor: Tensor | None) -> None:
        self.array, self._built, self._call, self._time = array, tensor, None, inf
        self.operands = self._inputs = ()

    def _visit(self, seen: dict[Thunk, None]) -> None:
        for operand in self.operands:
            if operand not in seen:
                operand._visit(seen)
        seen[self] = None

    def _build(self) -> Any:
        function, arguments = self._call
        operands, inputs, given = [], [], []
        time: float = _stores.now
        can_wait = True
        for each in arguments:
            if type(each) is Thunk:
                operands.append(each)
                can_wait &= each.can_wait
                if each._time < time:
                    time = each._time
                inputs.append(each := each.expression if each._built is None else each._built)
            given.append(each)
        self._built = function(*given)
        self.operands, self._inputs, self._time, self.can_wait = operands, inputs, time, can_wait
        return self._built
