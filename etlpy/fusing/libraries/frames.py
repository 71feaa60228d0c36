"""Drafts of pandas' Series and DataFrames.

Each operation runs twice. pandas runs it on no rows, which settles the name, the attributes, the
dtype and any error. NumPy's stand-ins run it on the values, and must come to the same dtype.
"""

from __future__ import annotations

import operator
import sys
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from etlpy import thresholds
from etlpy.fusing.ledger import plain
from etlpy.fusing.libraries.proxy import IN_PLACE, Call, Draft, Function, Unfusable, content_of
from etlpy.fusing.libraries.scope import Scope
from etlpy.memory.addresses import keeping

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
# Where a divisor is zero, pandas changes the value, and for integers the dtype too.
_DIVISIONS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder)
# Past so many elements pandas hands operators to numexpr, which may widen these types.
_NUMEXPR_ELEMENTS, _NUMEXPR_WIDENS = 1_000_000, (np.float32, np.int32)


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    low = -np.inf if lower is None else float(lower)
    high = np.inf if upper is None else float(upper)
    if not low <= high:
        raise Unfusable
    return np.where(x < low, low, np.where(x > high, high, x))


def _where(x: Any, cond: Any, other: Any = np.nan) -> Any:
    if (cond.dtype, cond.shape) != (bool, x.shape) or isinstance(other, bool | np.bool_):
        raise Unfusable
    if getattr(other, "dtype", x.dtype) != x.dtype:
        raise Unfusable
    return np.where(cond, x, other)


# What these methods do to float64. For other types the dtype of the result depends on the values.
_METHODS: dict[str, Function] = {
    "abs": lambda x: abs(x),
    "clip": _clip,
    "where": _where,
    "mask": lambda x, cond, other=np.nan: _where(x, ~cond, other),
    "fillna": lambda x, value: _where(x, x == x, value),
    "isna": lambda x: x != x,
    "notna": lambda x: x == x,
}


class FrameDraft(Draft):
    KNOWN = ("ndim",)

    def __init__(self, outline: Any, axes: list[Any], values: Any) -> None:
        self.outline, self.axes, self.values = outline, axes, values

    @staticmethod
    def size_of(value: Any) -> float:
        return prod(value.shape)

    @classmethod
    def of(cls, scope: Scope, call: Call) -> Any:
        function = _on_values(call)
        operands = [content_of(each) for each in (*call.arguments, *call.options.values())]
        labelled = [each for each in operands if type(each) in (cls, pd.Series, pd.DataFrame)]
        axes = max((each.axes for each in labelled), key=len)
        shape = tuple(map(len, axes))
        if prod(shape) < thresholds.LABELLED_ELEMENTS:
            raise Unfusable
        on_values = call._replace(function=function)
        if call.function is np.where:
            # It ignores labels, and gives a NumPy array.
            return scope.computed(on_values.on(lambda each: _values(scope, content_of(each))))
        for each in labelled:
            _require_alignment(each.axes, axes, call)
        if prod(shape) > _NUMEXPR_ELEMENTS and _may_widen(labelled):
            raise Unfusable
        outline = call.on(lambda each: _outline(content_of(each), shape))
        values = on_values.on(lambda each: _values(scope, content_of(each)))
        if (_dtype(outline), shape, len(outline)) != (values.dtype, values.shape, 0):
            raise Unfusable
        return cls(outline, axes, values)

    def finished(self) -> Any:
        result = type(self.outline)(plain(self.values), *self.axes, copy=False)
        return result.__finalize__(self.outline)


def _on_values(call: Call) -> Function:
    """The function that does to NumPy's arrays what the call does to pandas' objects."""
    function = IN_PLACE.get(call.function, call.function)
    if function is np.where and len(call.arguments) == 3:
        return function
    if call._replace(function=function).is_elementwise and function not in _DIVISIONS:
        return function
    if call.name in _METHODS and _dtype(content_of(call.arguments[0])) == np.float64:
        return _METHODS[call.name]
    raise Unfusable


def _require_alignment(own: list[Any], axes: list[Any], call: Call) -> None:
    # In arithmetic a Series meets the columns of a DataFrame, as NumPy's last axis would.
    if len(own) < len(axes) and not call.is_elementwise:
        raise Unfusable
    for axis, other in zip(own[::-1], axes[::-1], strict=False):
        if not axis.identical(other):
            raise Unfusable


def _dtype(value: Any) -> Any:
    """That of all its columns, which must be a plain one of NumPy's."""
    if type(value) is FrameDraft:
        return value.values.dtype
    dtype, *others = set(value.dtypes) if type(value) is pd.DataFrame else [value.dtype]
    if others or not (isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative):
        raise Unfusable
    return dtype


def _outline(value: Any, shape: tuple[int, ...]) -> Any:
    """The operand with no rows."""
    if isinstance(value, _NUMBERS) or value is None:
        return value
    if type(value) is np.ndarray:
        if value.shape not in (shape, ()):
            raise Unfusable
        return value[:0] if value.ndim else value
    if len(value.axes) < len(shape):
        return value.finished() if type(value) is FrameDraft else value
    # An in-place operator changes it.
    return value.outline.copy(deep=False) if type(value) is FrameDraft else value.iloc[:0].copy()


def _values(scope: Scope, value: Any) -> Any:
    if type(value) is FrameDraft:
        return value.values
    if isinstance(value, _NUMBERS) or value is None:
        return value
    if type(value) not in (pd.Series, pd.DataFrame, np.ndarray):
        raise Unfusable
    _dtype(value)
    if type(value) is np.ndarray:
        return value
    # While this shallow copy lives, pandas copies the values before any write to them.
    snapshot = value.copy(deep=False)
    return scope.ledger.wrapped(keeping(snapshot.to_numpy(), snapshot))


def _may_widen(labelled: list[Any]) -> bool:
    uses_numexpr = "numexpr" in sys.modules and pd.get_option("compute.use_numexpr")
    return uses_numexpr and any(_dtype(each) in _NUMEXPR_WIDENS for each in labelled)
