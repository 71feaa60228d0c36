"""Leaves a call to NumPy, with arrays for its handles and handles for the arrays that it gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.fusing.ledger import Handle, Ledger, plain
from etlpy.fusing.nested import is_flat_call, leaves_of, mapped
from etlpy.fusing.routing import READ_ONLY, Function


def in_numpy(
    ledger: Ledger,
    name: str | None,
    function: Function,
    arguments: Any,
    options: Any,
    written: Any = None,
) -> Any:
    """Unless `written` says otherwise, it may write to any array that it is given.

    A function that is not NumPy's own has no `name`.
    """
    ledger.calls += 1
    is_flat = is_flat_call(arguments, options)
    everything = [*arguments, *options.values()] if is_flat else [*leaves_of((arguments, options))]
    given = [each for each in everything if isinstance(each, Handle)]
    if ledger.held:
        ledger.store([each.thunk for each in given if each.ledger is ledger])
    if written is None:
        written = () if name in READ_ONLY and "out" not in options else given
    for each in written:
        if isinstance(each, Handle):
            each.ledger.before_writing(each.stored())
    originals, largest = dict[int, Any](), 0
    for each in given:
        array = each.stored()
        originals[id(array)], largest = each, max(largest, array.size)
    if largest >= thresholds.FUSED_ELEMENTS and name and name not in READ_ONLY:
        ledger.note("in NumPy", name)
    results = function(*plain(arguments), **(options and plain(options)))
    theirs = [each for each in everything if type(each) is np.ndarray]
    originals.update(zip(map(id, theirs), theirs, strict=True))

    def returned(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        # A view of an array that the program holds can change unseen, as that array can.
        is_view = theirs and isinstance(value, np.ndarray) and value.base is not None
        if is_view and any(np.may_share_memory(value, each) for each in theirs):
            return ledger.given_away(value)
        return ledger.wrapped(value)

    return results if name == "tolist" else mapped(returned, results)
