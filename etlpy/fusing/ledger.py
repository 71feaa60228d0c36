"""What one fused call has put off, and when that must run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from etlpy.arrays.assignment import eval as evaluate
from etlpy.arrays.expression import Expr
from etlpy.fusing.nested import mapped
from etlpy.fusing.thunks import Thunk
from etlpy.memory.addresses import Array


class Handle:
    """The program's reference to a thunk. While it lives, the value may be wanted again."""

    __slots__ = ("thunk", "ledger")

    def __init__(self, thunk: Thunk, ledger: Ledger) -> None:
        self.thunk, self.ledger = thunk, ledger
        if thunk.array is None:
            ledger.held[thunk] = None

    def __del__(self) -> None:
        self.ledger.held.pop(self.thunk, None)

    def become(self, thunk: Thunk) -> None:
        self.__del__()
        Handle.__init__(self, thunk, self.ledger)

    def stored(self) -> Array:
        if self.thunk.array is None:
            self.ledger.store([self.thunk])
        assert self.thunk.array is not None
        return self.thunk.array

    def exported(self) -> Array:
        """An array that lives as long as any view of it, which NumPy's own views do not ensure."""
        array = self.stored()
        owner = SimpleNamespace(__array_interface__=array.__array_interface__, array=array)
        return self.ledger.given_away(np.asarray(owner))


def plain(value: Any) -> Any:
    """The same nest, with arrays for its handles."""
    return mapped(lambda each: each.stored() if isinstance(each, Handle) else each, value)


class Ledger:
    def __init__(self, handle_type: type[Handle], log: list[str] | None = None) -> None:
        self.is_open = True
        # The thunks that have a handle and have not run.
        self.held: dict[Thunk, None] = {}
        # The calls that went through handles, and the elements that kernels took off NumPy.
        self.calls = self.fused_elements = 0
        self._handle_type, self._log = handle_type, log
        # Arrays through which the program can write unseen, by their identities.
        self._exports: WeakValueDictionary[int, Array] = WeakValueDictionary()

    def handle(self, thunk: Thunk) -> Handle:
        return self._handle_type(thunk, self)

    def wrapped(self, value: Any) -> Any:
        """A handle for an array of numbers, and anything else as it is."""
        if not (self.is_open and issubclass(type(value), np.ndarray)):
            return value
        if type(value) is np.ndarray and value.ndim and value.dtype.kind in "biufc":
            return self.handle(Thunk(value))
        return self.given_away(value)

    def given_away(self, array: Array) -> Array:
        self.before_writing(array)
        self._exports[id(array)] = array
        return array

    def is_exported(self, array: Array) -> bool:
        exports = list(self._exports.values()) if self._exports else ()
        return any(np.may_share_memory(each, array) for each in exports)

    def before_writing(self, array: Array) -> None:
        if self.held:
            self.store([thunk for thunk in list(self.held) if thunk.reads(array)])

    def store(self, thunks: Iterable[Thunk]) -> None:
        """Those of one shape share a pass."""
        if pending := [each for each in thunks if each.array is None]:
            kept, shapes = self._worth_keeping(pending), {x.expression.shape for x in pending}
            self._store([each for each in kept if each.expression.shape not in shapes])
            self._store(kept + pending)

    def prepared(self, thunk: Thunk) -> Any:
        """Its expression, which the caller is about to compute.

        The running call itself holds the operands, so they are stored only when needed again.
        """
        pending = [each for each in thunk.operands if each.array is None]
        self._store(self._worth_keeping(pending) + [each for each in pending if each.was_computed])
        for each in pending:
            each.was_computed = True
        return thunk.rebuilt()

    def close(self) -> None:
        self.store(list(self.held))
        self.is_open = False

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
            if thunk not in wanted:
                reached.update(thunk.operands if thunk in reached else ())
            elif thunk.array is None and (thunk in reached or thunk.is_reduction):
                kept.append(thunk)
        return kept

    def _store(self, thunks: Sequence[Thunk]) -> None:
        pending = [each for each in dict.fromkeys(thunks) if each.array is None]
        if expressions := [each.rebuilt() for each in pending]:
            values: Any = evaluate(*expressions)
            for thunk, value in zip(pending, values if len(pending) > 1 else [values], strict=True):
                self.note("fused", thunk.expression)
                thunk.keep(value)
                self.held.pop(thunk, None)
