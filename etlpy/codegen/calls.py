"""Operations that have no formula: a library computes them from whole arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from etlpy.codegen.work import Work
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


def copying(function: Callable[..., Any]) -> Callable[..., None]:
    """For a function that returns its result."""

    def compute(result: Array, *operands: Array) -> None:
        result[...] = function(*operands)

    return compute
