"""Wrappers that change how one expression is assigned, and never its value."""

from contextlib import AbstractContextManager
from typing import Any, overload

from etlpy.arrays.building import build, shared
from etlpy.arrays.expression import LIVE, Expr, expression_of
from etlpy.arrays.tensor import Tensor
from etlpy.evaluator.context import changed
from etlpy.evaluator.impl import Impl, parse_impl
from etlpy.graph.operation import Operation, Parameters, unchanged

__all__ = ["selected", "serial", "parallel", "timed"]

_SELECTED = Operation("selected", unchanged, is_hint=True, has_memo=True)
_SERIAL = Operation("serial", unchanged, is_hint=True)
_PARALLEL = Operation("parallel", unchanged, is_hint=True)
_TIMED = Operation("timed", unchanged, is_hint=True)


def selected(expression: Any, impl: Impl | str) -> Expr:
    """Force `impl` on every node of the expression whose family has it."""
    return _hinted(_SELECTED, expression, (("impl", parse_impl(impl, "selected")),))


@overload
def serial() -> AbstractContextManager[None]: ...
@overload
def serial(expression: Any, /) -> Expr: ...
def serial(expression: Any = None, /) -> AbstractContextManager[None] | Expr:
    """Use one thread, in a block or for one expression. It beats `parallel`."""
    return changed(serial=True) if expression is None else _hinted(_SERIAL, expression)


@overload
def parallel() -> AbstractContextManager[None]: ...
@overload
def parallel(expression: Any, /) -> Expr: ...
def parallel(expression: Any = None, /) -> AbstractContextManager[None] | Expr:
    """Use as many threads as the work divides among, in a block or for one expression."""
    return changed(parallel=True) if expression is None else _hinted(_PARALLEL, expression)


def timed(expression: Any) -> Expr:
    """Print how long each assignment of the expression takes, compiling left out."""
    return _hinted(_TIMED, expression)


def _hinted(hint: Operation, expression: Any, parameters: Parameters = ()) -> Expr:
    value = shared(expression)
    result = build(hint, (value,), parameters)
    if value.time == LIVE and not isinstance(value, Tensor):
        return expression_of(*result.parts[:3], LIVE)
    return result
