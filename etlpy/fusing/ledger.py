"""What one fused call has put off, and when that must run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from etlpy import thresholds
from etlpy.arrays.assignment import eval as evaluate
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.fusing.nested import items_of, refilled
from etlpy.fusing.thunks import Thunk
from etlpy.fusing.worth import is_quick_to_repeat, saved_nanoseconds
from etlpy.graph.dtypes import is_supported
from etlpy.graph.layout import CPU
from etlpy.memoising import memoised
from etlpy.memory import sharing
from etlpy.memory.addresses import Array, keeping


class Handle:
    """The program's reference to a thunk. While it lives, the value may be wanted again."""

    __slots__ = ("thunk", "ledger")

    def __init__(self, thunk: Thunk, ledger: Ledger) -> None:
        self.thunk, self.ledger = thunk, ledger
        ledger.handles += 1
        if thunk.array is None:
            ledger.held[thunk] = ledger.produced

    def __del__(self) -> None:
        ledger = self.ledger
        ledger.handles -= 1
        ledger.held.pop(self.thunk, None)

    def become(self, thunk: Thunk) -> None:
        self.__del__()
        Handle.__init__(self, thunk, self.ledger)

    def stored(self) -> Array:
        if (thunk := self.thunk).array is None:
            self.ledger.store([thunk])
        assert thunk.array is not None
        return thunk.array

    def exported(self) -> Array:
        """An array that lives as long as any view of it, which NumPy's own views do not ensure."""
        return self.ledger.given_away(keeping(self.stored()))


def plain(value: Any) -> Any:
    """The same nest, with arrays for its handles."""
    if isinstance(value, Handle):
        return value.stored()
    return value if (items := items_of(value)) is None else refilled(value, list(map(plain, items)))


def _is_costly(thunk: Thunk) -> bool:
    return not is_quick_to_repeat(thunk.expression().node)


class Ledger:
    def __init__(self, handle_type: type[Handle], log: list[str] | None = None) -> None:
        self.is_open = True
        # The arrays that the call has made or been given so far, and when it last ran `retire`.
        self.produced = self.retired = 0
        # The thunks that have a handle and have not run, oldest first, each with that count then.
        self.held: dict[Thunk, int] = {}
        # The handles that are alive, the calls that went through any, and what kernels have saved.
        self.handles = self.calls = 0
        self.saved_nanoseconds = 0.0
        self.handle_type, self._log = handle_type, log
        # Arrays through which the program can write unseen, by their identities.
        self.exports: dict[int, ref[Array]] = {}

    @memoised
    def _registry(self) -> sharing.Registry:
        """Its own, so that expressions outside see a write alike whether or not it was fused."""
        return sharing.Registry(CPU)

    @property
    def has_paid(self) -> bool:
        return self.saved_nanoseconds >= self.calls * thresholds.FUSED_CALL_NANOSECONDS

    def wrapped(self, value: Any) -> Any:
        """A handle for an array of numbers, and anything else as it is."""
        if type(value) is np.ndarray and value.ndim and self.is_open and is_supported(value.dtype):
            self.calls += 1
            self.produced += value.base is None
            return self.handle_type(Thunk.holding(value), self)
        is_array = self.is_open and issubclass(type(value), np.ndarray)
        return self.given_away(value) if is_array else value

    def given_away(self, array: Array) -> Array:
        self.before_writing(array)
        self.exports[id(array)] = ref(array, partial(self.exports.pop, id(array)))
        return array

    def is_exported(self, array: Array) -> bool:
        exports = (each() for each in list(self.exports.values()))
        return any(each is not None and np.may_share_memory(each, array) for each in exports)

    def before_writing(self, array: Array) -> None:
        if self.held:
            self.store([thunk for thunk in list(self.held) if thunk.reads(array)])

    def store(self, thunks: Iterable[Thunk]) -> None:
        """Those of one shape share a pass."""
        if pending := [each for each in thunks if each.array is None]:
            if kept := self._worth_keeping(pending):
                shapes = {each.form.shape for each in pending}
                self._store([each for each in kept if each.form.shape not in shapes])
            self._store(kept + pending)

    def prepared(self, thunk: Thunk) -> Any:
        """Its expression, which the caller is about to compute.

        The running call itself holds the operands, so they are stored only when needed again.
        """
        if pending := [each for each in thunk.operands if each.array is None]:
            again = [each for each in pending if each.was_computed and _is_costly(each)]
            self._store(self._worth_keeping(pending) + again)
            for each in pending:
                each.was_computed = True
        return thunk.expression()

    def compute(self, thunk: Thunk) -> None:
        """Store one whose operands the running call holds."""
        expression = self.prepared(thunk)
        self._keep(thunk, expression, expression.eval())

    def write(self, target: Thunk, value: Thunk) -> None:
        """Assign to an array that no pending value reads, with no array in between."""
        expression, tensor = self.prepared(value), target.expression()
        self.ran("fused, in place", expression)
        sharing.enlist(tensor.parts[1] + expression.parts[1], self._registry)
        tensor[...] = expression

    def retire(self) -> None:
        """Store what has waited long: it keeps its operands alive, which NumPy would have freed."""
        self.retired = self.produced
        while self.held:
            thunk, since = next(iter(self.held.items()))
            is_old = self.produced - since > thresholds.AWAITED_ARRAYS
            if len(self.held) <= thresholds.WAITING_VALUES and not is_old:
                return
            self.store([thunk])

    def close(self) -> None:
        self._store(list(self.held))
        self.is_open = False

    def ran(self, heading: str, expression: Expr, shown: Expr | None = None) -> None:
        """Note a kernel."""
        self.saved_nanoseconds += saved_nanoseconds(expression.parts[0])
        if self._log is not None:
            self.note(heading, expression if shown is None else shown)

    def note(self, heading: str, subject: str | Expr) -> None:
        if self._log is not None:
            text = subject if isinstance(subject, str) else Expr.__repr__(subject)
            self._log.append(f"{heading}: {text:.200}")

    def _worth_keeping(self, roots: Sequence[Thunk]) -> list[Thunk]:
        """Of what lies beneath `roots` and will be wanted again: the nearest, and reductions."""
        if not (others := self.held.keys() - roots):
            return []
        beneath = dict.fromkeys(each for root in roots for each in root.upstream()[:-1])
        aside = {x for each in others - beneath.keys() for x in each.upstream() if x not in beneath}
        wanted = others.union(*(each.operands for each in aside.difference(roots)))
        kept, reached = [], {operand for root in roots for operand in root.operands}
        for thunk in reversed(beneath):
            if thunk not in wanted or (thunk.array is None and not _is_costly(thunk)):
                reached.update(thunk.operands if thunk in reached else ())
            elif thunk.array is None and (thunk in reached or thunk.is_reduction):
                kept.append(thunk)
        return kept

    def _store(self, thunks: Sequence[Thunk]) -> None:
        if len(thunks) == 1 and (thunk := thunks[0]).array is None:
            self._keep(thunk, expression := thunk.expression(), expression.eval())
        elif pending := [each for each in dict.fromkeys(thunks) if each.array is None]:
            expressions = [each.expression() for each in pending]
            values: Any = evaluate(*expressions) if len(pending) > 1 else [expressions[0].eval()]
            for each in zip(pending, expressions, values, strict=True):
                self._keep(*each)

    def _keep(self, thunk: Thunk, expression: Expr, value: Tensor) -> None:
        self.ran("fused", expression)
        thunk.keep(value)
        self.produced += 1
        self.held.pop(thunk, None)
