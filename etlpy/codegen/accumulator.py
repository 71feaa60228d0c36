"""The running state of a fold."""

from __future__ import annotations

from collections.abc import Sequence

from etlpy.codegen.emitter import Emitter, Variable
from etlpy.codegen.program import Folding
from etlpy.codegen.value import Value, where
from etlpy.graph.dtypes import is_inexact


class Accumulator:
    """Each lane folds its own elements.

    A long sum is taken in blocks, and the blocks' sums are added without rounding error. So the
    error is that of one short block, whatever the length.
    """

    def __init__(self, code: Emitter, folding: Folding, lanes: int, in_blocks: bool) -> None:
        self._code, self._folding, self._lanes = code, folding, lanes
        dtypes = folding.state_dtypes
        starts = zip(folding.fold.identity(*dtypes), dtypes, strict=True)
        self._identity = [code.constant(start, dtype, lanes) for start, dtype in starts]
        self._state = [Variable(value) for value in self._identity]
        self._carry = None
        if in_blocks and is_compensated(folding):
            self._carry = Variable(self._identity[0]), Variable(self._identity[0])

    def add(self, values: Sequence[Value], count: Value | None = None) -> Value:
        """Fold in the first `count` lanes, and return the result so far."""
        types = zip(values, self._folding.dtypes, self._folding.state_dtypes, strict=True)
        elements = [
            value.astype(dtype).astype(wide).splat(self._lanes) for value, dtype, wide in types
        ]
        old, fold = [variable.value for variable in self._state], self._folding.fold
        combine = fold.advance if fold.advance and self._folding.ascending else fold.combine
        for variable, before, after in zip(self._state, old, combine(old, elements), strict=True):
            variable.value = (
                after
                if count is None
                else where(self._code.mask(self._lanes, count), after, before)
            )
        return self._state[-1].value

    def end_block(self) -> None:
        if self._carry:
            total, error = self._carry
            old, block = total.value, self._state[0].value
            total.value = new = old + block
            taken = new - old
            error.value += (old - (new - taken)) + (block - taken)
            self._state[0].value = self._identity[0]

    def lanes(self) -> Sequence[Value]:
        """The state of each lane."""
        if self._carry is None:
            return [variable.value for variable in self._state]
        total, error = (variable.value for variable in self._carry)
        # Once the total is infinite, the error is NaN.
        return [where(error == error, total + error, total)]

    def merged(self) -> Sequence[Value]:
        """The state of all lanes together."""
        combine, state = self._folding.fold.combine, self.lanes()
        while (half := state[0].lanes // 2) >= 1:
            low = [value.shuffle(range(half)) for value in state]
            state = combine(low, [value.shuffle(range(half, 2 * half)) for value in state])
        return state


def is_compensated(folding: Folding) -> bool:
    return folding.fold.compensated and is_inexact(folding.dtypes[0])
