"""Operations that have no formula: a library computes them from whole arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from etlpy.codegen.work import LibraryCall, Work
from etlpy.graph.layout import Layout
from etlpy.graph.operation import Operation
from etlpy.memory.addresses import Array


class Function(NamedTuple):
    name: str
    compute: Callable[..., object]
    """Takes the result, then the operands. An operand may be the result itself."""
    threads: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Operation):
    """Its operands are in memory before it runs, and it shares its step with nothing."""

    function_for: Callable[[Work], Function]
    may_fail: bool = False
    """Whether bad data makes it raise, which it must do before it writes."""
    has_memo: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform(Call):
    """A Fourier transform over the last `rank` axes."""

    rank: int
    forward: bool


class Argument(NamedTuple):
    view: Layout
    """Of the buffer that the schedule offers."""
    copy: Layout | None = None
    """The temporary that the library gets in its place, if it cannot take the view."""

    @property
    def layout(self) -> Layout:
        return self.copy or self.view


class Binding(NamedTuple):
    arguments: Sequence[Argument]
    """The result, then the first operands of the node."""
    routine: LibraryCall


def copying(function: Callable[..., Any]) -> Callable[..., None]:
    """For a function that returns its result."""

    def compute(result: Array, *operands: Array) -> None:
        result[...] = function(*operands)

    return compute
