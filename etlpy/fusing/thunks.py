"""The values of a fused call: arrays, and operations that have not run yet.

An operation keeps its operands, rather than only its expression. So once an operand has been
stored, whatever depends on it is built again, and reads it instead of computing it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from math import inf
from typing import Any

import numpy as np

from etlpy.arrays.tensor import Tensor
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.history import Clock

# It advances whenever a thunk is stored.
_stores = Clock()


class Thunk:
    """An array, or `function(*arguments)`, among whose arguments are other thunks."""

    form: Any
    """Its array or its node, for the shape and the dtype."""
    function: Callable[..., Any]
    # Making one is on the warm path, so each sets only what differs from these.
    arguments: Sequence[Any] = ()
    array: Array | None = None
    built: Any = None
    time: float = -1
    """Unless something has been stored since, `built` is its expression."""
    is_reduction = was_computed = False
    _changed = -1
    _source: tuple[Thunk, Any] | None = None

    @staticmethod
    def holding(array: Array) -> Thunk:
        thunk = Thunk()
        thunk.array = thunk.form = array
        return thunk

    @staticmethod
    def of(function: Callable[..., Any], arguments: Sequence[Any]) -> Thunk:
        """It raises whatever building the expression does."""
        inputs, thunk, now = [], Thunk(), _stores.now
        for each in arguments:
            if type(each) is Thunk:
                each = each.built if each.time >= now else each.expression()
            inputs.append(each)
        thunk.built = built = function(*inputs)
        thunk.form, thunk.time = built.parts[0], now
        thunk.function, thunk.arguments = function, arguments
        return thunk

    @property
    def operands(self) -> list[Thunk]:
        return [each for each in self.arguments if type(each) is Thunk]

    def view(self, array: Array, key: Any) -> Thunk:
        """For `array`, which is its own at a basic `key`. A tensor remembers such views."""
        thunk = Thunk.holding(array)
        if self._source is None:
            thunk._source = self, key
        return thunk

    def expression(self) -> Any:
        """Over whatever has been stored so far."""
        if self.time >= (now := _stores.now):
            return self.built
        if self.array is None:
            inputs, has_changed = [], False
            for each in self.arguments:
                inputs.append(each.expression() if type(each) is Thunk else each)
                has_changed |= type(each) is Thunk and each._changed > self.time
            if has_changed:
                self.built, self._changed = self.function(*inputs), now
            self.time = now
        elif self._source:
            self.built, self.time = self._source[0].expression()[self._source[1]], inf
        else:
            self.built, self.time = Tensor(sharing.wrap_unlisted(self.array)), inf
        return self.built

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
        self.array = sharing.export_unlisted(value.parts[1][0])
        self.built, self.time, self.arguments = value, inf, ()
        self._changed = _stores.now = _stores.now + 1

    def _visit(self, seen: dict[Thunk, None]) -> None:
        for each in self.arguments:
            if type(each) is Thunk and each not in seen:
                each._visit(seen)
        seen[self] = None
