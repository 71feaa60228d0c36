"""Takes a call off NumPy. Each function gives None if NumPy had better do it after all."""

from __future__ import annotations

from functools import lru_cache
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.arrays.expression import Expr, at_once
from etlpy.fusing.ledger import Handle, Ledger
from etlpy.fusing.nested import SETTINGS, is_flat_call, is_integers, leaves_of, mapped
from etlpy.fusing.routing import Function, Route, goes_by_elements, lazy_form, route_of
from etlpy.fusing.thunks import Thunk
from etlpy.fusing.watching import errors_are_watched
from etlpy.fusing.worth import BLAS_CALL_NANOSECONDS
from etlpy.graph.layout import Shape
from etlpy.memory.leaves import Total

_ARRAYS: Any = (Handle, np.ndarray)


def ufunc_call(ledger: Ledger, function: Function, operands: Any, out: Any = None) -> Any:
    arguments, size, can_wait = [], 0, True
    for each in operands:
        if type(each) is ledger.handle_type and each.ledger is ledger:
            each = each.thunk
            size = size or each.form.size
        elif type(each) is not float and type(each) is not int:
            size = 0
            break
        arguments.append(each)
    # Broadcasting only adds elements, so one large operand settles it.
    if size < thresholds.FUSED_ELEMENTS or ledger.exports:
        shapes = [each.shape for each in operands if isinstance(each, _ARRAYS)]
        arguments, can_wait = _adopted(ledger, operands, _broadcast_size(*shapes))
    if not (thunk := _thunk(ledger, function, arguments)):
        return None
    if out is not None:
        return _into(ledger, out, thunk, can_wait)
    if not can_wait:
        ledger.compute(thunk)
    return ledger.handle_type(thunk, ledger)


def of_any_ufunc(ledger: Ledger, ufunc: np.ufunc, operands: Any, out: tuple[Any, ...]) -> Any:
    if ufunc.signature:
        route = None if out else route_of(ufunc, len(operands))
        return route and function_call(ledger, route, operands, {})
    lazy = lazy_form(ufunc)
    if lazy and ufunc.nout == 1:
        return ufunc_call(ledger, lazy, operands, *out)
    if not lazy or out or (first := ufunc_call(ledger, lambda *x: lazy(*x)[0], operands)) is None:
        return None
    return first, ufunc_call(ledger, lambda *x: lazy(*x)[1], operands)


def function_call(ledger: Ledger, route: Route, arguments: Any, options: Any) -> Any:
    function, call, is_reduction, takes = route
    if function is np.astype:
        arguments = arguments[0], np.dtype(arguments[1])
    if not is_flat_call(arguments, options):
        call, leaves = _nested(call, arguments, options), list(leaves_of((arguments, options)))
    elif options:
        call, leaves = _flat(call, len(arguments), *options), [*arguments, *options.values()]
    else:
        leaves = arguments
    arrays = [each for each in leaves if isinstance(each, _ARRAYS)]
    forms = [each.thunk.form if isinstance(each, Handle) else each for each in arrays]
    if not takes(forms):
        return None
    sizes = [each.size for each in forms]
    size = prod(sizes) if function is np.outer else max(sizes, default=0)
    operands, can_wait = _adopted(ledger, leaves, size)
    if not (thunk := _thunk(ledger, call, operands)):
        return None
    if goes_by_elements(function, forms):
        ledger.saved_nanoseconds += BLAS_CALL_NANOSECONDS * thunk.form.size
    thunk.is_reduction = is_reduction
    is_due = not can_wait or (is_reduction and not options.get("keepdims"))
    if is_due and not thunk.form.shape:
        expression = ledger.prepared(thunk)
        ledger.ran(f"fused into {function.__name__}", expression, thunk.operands[0].built)
        total = at_once(expression, Total).peek()[()]
        return np.array(total) if function is np.tensordot else total
    if is_due:
        ledger.compute(thunk)
    return ledger.handle_type(thunk, ledger)


@lru_cache(thresholds.SMALL_CACHE_ENTRIES)
def _flat(function: Function, count: int, *names: str) -> Function:
    """`function`, of a flat list of what the arguments and options hold."""
    return lambda *given: function(*given[:count], **dict(zip(names, given[count:], strict=True)))


def _nested(function: Function, arguments: Any, options: Any) -> Function:
    nest = mapped(lambda _: None, (arguments, options))

    def call(*operands: Any) -> Expr:
        remaining = iter(operands)
        given, named = mapped(lambda _: next(remaining), nest)
        return function(*given, **named)

    return call


@lru_cache(thresholds.CACHE_ENTRIES)
def _broadcast_size(*shapes: Shape) -> int:
    """If they do not agree, building the expression will say so."""
    return prod(map(max, zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)))


def _thunk(ledger: Ledger, function: Function, arguments: list[Any]) -> Thunk | None:
    ledger.calls += 1
    if not (arguments and ledger.is_open) or errors_are_watched():
        return None
    if len(ledger.held) > thresholds.WAITING_VALUES or ledger.produced > ledger.retired:
        ledger.retire()
    try:
        thunk = Thunk.of(function, arguments)
    except (TypeError, ValueError, OverflowError, IndexError):
        # NumPy can do what etlpy refuses, or else has its own error for it.
        return None
    if thunk.form.operation_count > thresholds.DEFERRED_OPERATIONS:
        ledger.store(thunk.operands)
    return thunk


def _adopted(ledger: Ledger, values: Any, size: int) -> tuple[list[Any], bool]:
    """The arguments for a call of this size, if it may fuse, and whether it can wait.

    It cannot if the program could change an operand unseen in the meantime.
    """
    if size < thresholds.FUSED_ELEMENTS:
        return [], False
    arguments, can_wait = [], True
    for each in values:
        if type(each) is ledger.handle_type and each.ledger is ledger:
            each = each.thunk
            if ledger.exports and each.array is not None and ledger.is_exported(each.array):
                each = each.array
        if type(each) is np.ndarray and each.ndim:
            # Copying a large array would cost as much as computing its reader at once.
            is_small = 4 * each.size <= size
            each, can_wait = (
                Thunk.holding(each.copy("K") if is_small else each),
                can_wait & is_small,
            )
        elif type(each) is np.ndarray:
            each = each[()]
        elif type(each) is not Thunk and not _is_setting(each):
            return [], False
        arguments.append(each)
    return arguments, can_wait


def _is_setting(value: Any) -> bool:
    return getattr(value, "isnative", True) if isinstance(value, SETTINGS) else is_integers(value)


def _into(ledger: Ledger, target: Any, thunk: Thunk, can_wait: bool) -> Any:
    is_own = isinstance(target, Handle) and target.ledger is ledger
    if not (is_own or type(target) is np.ndarray):
        return None
    if (thunk.form.shape, thunk.form.dtype) != (target.shape, target.dtype):
        return None
    if is_own and target.thunk.array is None and can_wait:
        # Taking a view would have stored it, so nothing else can see the change.
        target.become(thunk)
        return target
    array = target.stored() if is_own else target
    if not array.flags.writeable:
        return None
    ledger.before_writing(array)
    ledger.write(target.thunk if is_own else Thunk.holding(array), thunk)
    return target
