"""Takes a call off NumPy. Each function gives None if NumPy had better do it after all."""

from __future__ import annotations

from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.assignment import assign
from etlpy.arrays.creation import asarray
from etlpy.arrays.expression import Expr
from etlpy.fusing.ledger import Handle, Ledger
from etlpy.fusing.nested import leaves_of, mapped
from etlpy.fusing.routing import REDUCTIONS, Function, lazy_form
from etlpy.fusing.thunks import Thunk
from etlpy.memory.addresses import Array

_ARRAYS: Any = (Handle, np.ndarray)
_SETTINGS = (int, float, complex, np.number, np.bool_, str, type(None), type, np.dtype)


def ufunc_call(ledger: Ledger, function: Function, operands: Any, out: Any = None) -> Any:
    shapes = {each.shape for each in operands if isinstance(each, _ARRAYS)}
    if len(shapes) > 1:
        shapes = {tuple(map(max, zip_longest(*map(reversed, shapes), fillvalue=1)))}
    if not (thunk := _thunk(ledger, function, operands, prod(*shapes or [()]))):
        return None
    return _result(ledger, thunk) if out is None else _into(ledger, out, thunk)


def function_call(ledger: Ledger, function: Function, arguments: Any, options: Any) -> Any:
    if function is np.astype:
        arguments = arguments[0], np.dtype(arguments[1])
    leaves = list(leaves_of((arguments, options)))
    sizes = [each.size for each in leaves if isinstance(each, _ARRAYS)]
    size = prod(sizes) if function is np.outer else max(sizes, default=0)
    at_once = function in REDUCTIONS and not options.get("keepdims")
    nest = mapped(lambda _: None, (arguments, options))

    def call(*operands: Any) -> Expr:
        remaining = iter(operands)
        given, named = mapped(lambda _: next(remaining), nest)
        return lazy_form(function)(*given, **named)

    if not (thunk := _thunk(ledger, call, leaves, size, at_once)):
        return None
    thunk.is_reduction, value = function in REDUCTIONS, thunk.expression
    if value.ndim:
        return _result(ledger, thunk, at_once)
    ledger.note(f"fused into {function.__name__}", thunk.operands[0].expression)
    return value.peek()[()]


def assign_to(view: Array, value: Handle) -> None:
    """`view[...] = value`, with no array in between."""
    expression = value.ledger.prepared(Thunk.of(lambda same: same, (value.thunk,)))
    value.ledger.note("fused, in place", expression)
    asarray(view)[...] = expression


def _thunk(
    ledger: Ledger, function: Function, arguments: Any, size: int, now: bool = False
) -> Thunk | None:
    ledger.calls += 1
    # Kernels do not notice floating-point errors.
    if size < thresholds.FUSED_ELEMENTS or not ledger.is_open or "raise" in np.geterr().values():
        return None
    try:
        thunk = Thunk.of(function, [_operand(ledger, size, each) for each in arguments])
        depth = sum([x.expression.parts[0].operation_count for x in thunk.operands])
        if depth > thresholds.DEFERRED_OPERATIONS:
            ledger.store(thunk.operands)
        _ = ledger.prepared(thunk) if now else thunk.expression
    except (TypeError, ValueError, OverflowError, IndexError):
        # NumPy can do what etlpy refuses, or else has its own error for it.
        return None
    ledger.fused_elements += size
    return thunk


def _operand(ledger: Ledger, size: int, value: Any) -> Any:
    if isinstance(value, Handle) and value.ledger is ledger:
        array = value.thunk.array
        if array is None or (array.dtype.isnative and not ledger.is_exported(array)):
            return value.thunk
        value = array
    if isinstance(value, _SETTINGS) and getattr(value, "isnative", True):
        return value
    if type(value) is not np.ndarray or not value.dtype.isnative:
        raise TypeError("Its type has rules of its own, or NumPy would keep its byte order.")
    if not value.ndim:
        return value[()]
    # Copying a large array would cost as much as computing its reader at once.
    thunk = Thunk(value.copy("K") if 4 * value.size <= size else value)
    thunk.is_borrowed = thunk.array is value
    return thunk


def _result(ledger: Ledger, thunk: Thunk, at_once: bool = False) -> Handle:
    if at_once or not thunk.can_wait:
        expression = thunk.expression if at_once else ledger.prepared(thunk)
        ledger.note("fused", expression)
        thunk.keep(expression.eval())
    return ledger.handle(thunk)


def _into(ledger: Ledger, target: Any, thunk: Thunk) -> Any:
    is_own = isinstance(target, Handle) and target.ledger is ledger
    if not (is_own or type(target) is np.ndarray):
        return None
    if (thunk.expression.shape, thunk.expression.dtype) != (target.shape, target.dtype):
        return None
    if is_own and target.thunk.array is None and thunk.can_wait:
        # Taking a view would have stored it, so nothing else can see the change.
        target.become(thunk)
        return target
    array = target.stored() if is_own else target
    if not array.flags.writeable:
        return None
    ledger.before_writing(array)
    expression = ledger.prepared(thunk)
    ledger.note("fused, in place", expression)
    assign(target.thunk.expression if is_own else array, expression)
    return target
