"""Drafts of xarray's DataArrays.

xarray itself runs each operation, on DataArrays whose data only passes it on to stand-ins. So the
broadcasting by name, the coordinates and the attributes are all xarray's own.
"""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.mixins import NDArrayOperatorsMixin

from etlpy import thresholds
from etlpy.fusing.ledger import plain
from etlpy.fusing.libraries.proxy import (
    IN_PLACE,
    Call,
    Draft,
    Function,
    Proxy,
    Unfusable,
    content_of,
    real,
)
from etlpy.fusing.libraries.scope import Scope, draft_type
from etlpy.fusing.nested import SETTINGS, mapped

_METHODS = frozenset(("where", "clip", "fillna", "round", "astype", "isnull", "notnull"))
_FUNCTIONS = (np.where, np.clip, np.round, np.around, np.transpose, np.broadcast_to)


class DataArrayDraft(Draft):
    KNOWN = (*Draft.KNOWN, "dims", "sizes", "name")

    def __init__(self, outline: xr.DataArray) -> None:
        self.outline = outline

    @staticmethod
    def size_of(value: Any) -> float:
        variables = value.variables.values() if type(value) is xr.Dataset else [value.variable]
        return max(map(_size, variables), default=0)

    @classmethod
    def of(cls, scope: Scope, call: Call) -> Any:
        is_method = call.name in _METHODS and call.options.keys() <= {"min", "max", "other"}
        if not (call.is_elementwise or call.function in IN_PLACE or is_method):
            raise Unfusable
        if not any(map(_is_worth_it, map(content_of, call.arguments))):
            raise Unfusable
        if call.function is np.where:
            # It ignores labels, and gives a NumPy array.
            return scope.computed(call.on(lambda each: _bare(_operand(scope, each))))
        result = call.on(lambda each: _operand(scope, each))
        if type(result) is not xr.DataArray or type(result.data) is not _Data:
            raise Unfusable
        # A result that is an operand's data, or a view of that, is no new array.
        if not result.data.is_new:
            raise Unfusable
        return cls(result)

    def finished(self) -> Any:
        self.outline.data = plain(real(self.outline.data.values))
        return self.outline


def _size(variable: Any) -> float:
    # `data` would read a file, and `chunks` takes a third as long as a small operation.
    return inf if hasattr(variable._data, "dask") else variable.size


def _is_worth_it(value: Any) -> bool:
    if type(value) is not xr.DataArray:
        return type(value) is DataArrayDraft
    return DataArrayDraft.size_of(value) >= thresholds.LABELLED_ELEMENTS


def _operand(scope: Scope, value: Any) -> Any:
    content = content_of(value)
    if type(content) is DataArrayDraft:
        # An in-place operator changes the copy, and leaves the draft as it was if it fails.
        return content.outline.copy(deep=False, data=_Data(content.outline.data.values))
    if type(content) is xr.DataArray:
        if content.dtype.kind not in "biuf":
            raise Unfusable
        if draft_type(type(data := content.data)):
            return content.copy(deep=False, data=_Data(scope.wrapped(data)))
        if type(data) is not np.ndarray:
            raise Unfusable
        # Only a proxy tells of writes. Plain data is taken by value.
        if isinstance(value, Proxy) and data.ndim:
            return content.copy(deep=False, data=_Data(scope.ledger.wrapped(data)))
    elif not (type(content) is np.ndarray or isinstance(content, SETTINGS)):
        raise Unfusable
    return content


def _bare(value: Any) -> Any:
    if type(value) is not xr.DataArray:
        return value
    if isinstance(values := _inner(value.data), Proxy):
        raise Unfusable
    return values


def _inner(value: Any) -> Any:
    return value.values if type(value) is _Data else value


class _Data(NDArrayOperatorsMixin):
    """An array to xarray. It refuses all but element-wise work, such as aligning by labels."""

    def __init__(self, values: Any, is_new: bool = False) -> None:
        self.values, self.is_new = values, is_new
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method != "__call__" or options:
            raise Unfusable
        # NumPy's operator squares booleans to another dtype than its ufunc does.
        if ufunc is np.power and self.dtype == np.bool_:
            raise Unfusable
        result = _Data(ufunc(*map(_inner, inputs)), is_new=True)
        if out is not None and (out.shape, out.dtype) != (result.shape, result.dtype):
            raise Unfusable
        return result

    def __array_function__(self, function: Function, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.result_type:
            return function(*(x.dtype if type(x) is _Data else x for x in arguments))
        if function not in _FUNCTIONS:
            raise Unfusable
        if function is np.transpose:
            return self.transpose(*arguments[1:], **options)
        given, named = mapped(_inner, (arguments, options))
        return _Data(function(*given, **named), is_new=function is not np.broadcast_to)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Unfusable

    def __getitem__(self, key: Any) -> _Data:
        if not all(part is None or part is ... for part in key):
            raise Unfusable
        return _Data(self.values[key])

    def transpose(self, axes: Any) -> _Data:
        return _Data(self.values.transpose(axes))

    def astype(self, dtype: Any, copy: bool = True) -> _Data:
        if dtype == self.dtype and not copy:
            return self
        return _Data(self.values.astype(dtype), is_new=True)
