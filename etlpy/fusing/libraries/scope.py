"""Decides each operation on a proxy: a draft where that is safe, or else the library's own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from inspect import isroutine
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.fusing.ledger import Handle, Ledger, plain
from etlpy.fusing.libraries.proxy import (
    IN_PLACE,
    Call,
    Draft,
    Proxy,
    Unfusable,
    content_of,
    proxy_of,
    real,
    refill,
)
from etlpy.fusing.nested import leaves_of
from etlpy.fusing.reach import within_reach
from etlpy.fusing.watching import errors_are_watched
from etlpy.memory.exchange import library_of

# For each type that gets a proxy, the module and the class of its drafts. Subclasses get none.
_DRAFTS = {
    ("pandas", "Series"): ("frames", "FrameDraft"),
    ("pandas", "DataFrame"): ("frames", "FrameDraft"),
    ("xarray", "DataArray"): ("dimensions", "DataArrayDraft"),
    ("xarray", "Dataset"): ("dimensions", "DataArrayDraft"),
    ("dask", "Array"): ("chunks", "ChunkedDraft"),
}

# These give helpers, such as `x.loc`, that get a proxy too: they write, or give more to fuse.
_HELPERS = frozenset(
    (
        *("loc", "iloc", "at", "iat", "rolling", "expanding", "ewm", "groupby", "resample"),
        *("weighted", "coarsen"),
    )
)
# These give no way to the values.
_DESCRIPTIONS = frozenset(
    (
        *("shape", "dtype", "dtypes", "ndim", "size", "sizes", "dims", "name", "attrs", "index"),
        *("columns", "axes", "chunks"),
    )
)
# Without `inplace=` or `out=`, these write nothing, so drafts can go on waiting.
_READING = _HELPERS | {
    *("getattr", "getitem", "contains", "sel", "isel", "transpose", "copy", "shift", "diff"),
    *("sum", "prod", "mean", "std", "var", "min", "max", "median", "quantile", "any", "all"),
    *("cumsum", "cumprod", "pct_change", "rank", "isna", "notna", "isnull", "notnull", "isin"),
    *("bool", "int", "float", "item"),
}
# An operation on a proxy takes about as long as so many on NumPy's stand-ins.
_CALLS_AN_OPERATION = 20
_SCALARS = (int, float, complex, str, np.generic, type(None))


def _draft_type(kind: type) -> type[Draft] | None:
    """A library's module here is imported only once one of its objects has turned up."""
    if not (place := _DRAFTS.get((library_of(kind), kind.__name__))):
        return None
    return getattr(import_module(f"etlpy.fusing.libraries.{place[0]}"), place[1])


draft_type: Callable[[type], type[Draft] | None] = lru_cache(thresholds.CACHE_ENTRIES)(_draft_type)


class Scope:
    """The proxies of one fused call."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def wrapped(self, value: Any) -> Any:
        """A proxy for a draft or a library's object, and anything else as it is."""
        if isinstance(value, Draft) or (self.ledger.is_open and draft_type(type(value))):
            return proxy_of(self, value)
        return value

    def attribute(self, proxy: Proxy, name: str) -> Any:
        kind = proxy.__class__
        # Only a library's own code asks for a private name, and it should get no more proxies.
        if name.startswith("_"):
            if name == "_elemwise" and hasattr(kind, name):
                return self._dask_ufunc
            value = getattr(real(proxy), name)
            if not isinstance(value, _SCALARS):
                self._settle()
                self.expose(real(proxy), value)
            return value
        if name in _DESCRIPTIONS and hasattr(kind, name):
            return getattr(real(proxy), name)
        if isroutine(method := getattr(kind, name, None)) and callable(method):
            return lambda *given, **named: self.run(Call.of_method(name, (proxy, *given), named))
        return self._in_library(Call(name, getattr, (proxy, name), {}), writes=False)

    def run(self, call: Call) -> Any:
        self.ledger.calls += _CALLS_AN_OPERATION
        if self.ledger.is_open and not errors_are_watched():
            # The library can do what no draft can, or else has its own error for it.
            with suppress(Exception), np.errstate(all="ignore"):
                return self._drafted(call)
        reads = call.is_elementwise or call.name in _READING
        writes = not reads or "out" in call.options or "inplace" in call.options
        return self._in_library(call, writes)

    def computed(self, value: Any) -> Any:
        """The array for a stand-in, without storing the operands that the running call holds."""
        if isinstance(value, Handle) and value.thunk.array is None:
            self.ledger.compute(value.thunk)
        return plain(value)

    def expose(self, *values: Any) -> None:
        """The program may write to the arrays in these unseen, from now on."""
        # pandas' extension arrays keep theirs where the search does not look.
        for array, _ in within_reach([getattr(x, "_ndarray", x) for x in values], None):
            if issubclass(type(array), np.ndarray) and array.flags.writeable:
                # Views of a view refer to the owner of the memory, so only that outlives them.
                is_view = isinstance(array.base, np.ndarray)
                self.ledger.given_away(array.base if is_view else array)

    def _drafted(self, call: Call) -> Any:
        target = next(each for each in call.arguments if isinstance(each, Proxy))
        drafts = draft_type(target.__class__)
        if not drafts or (call.function in IN_PLACE and not isinstance(content_of(target), Draft)):
            raise Unfusable
        result = drafts.of(self, call)
        if call.function in IN_PLACE:
            # Taking a view would have finished the draft, so nothing else can see the change.
            refill(target, result)
            return target
        return self._returned(result, call)

    def _in_library(self, call: Call, writes: bool) -> Any:
        leaves = list(leaves_of((call.arguments, call.options)))
        proxies = [each for each in leaves if isinstance(each, Proxy)]
        if writes:
            self._settle()
        originals = {id(real(each)): each for each in proxies}
        if proxies and call.function not in (getattr, operator.getitem):
            self.ledger.note(f"in {library_of(proxies[0].__class__)}", call.name)
        # A callback gets the objects themselves, and may keep them.
        if any(map(isroutine, leaves)):
            self.expose(*map(real, proxies))
        result = call.on(real)
        if id(result) in originals:
            return originals[id(result)]
        return self._returned(result, call)

    def _returned(self, value: Any, call: Call) -> Any:
        if type(value) is tuple:
            return tuple(self._returned(each, call) for each in value)
        if isinstance(value, (*_SCALARS, Proxy)) or not self.ledger.is_open:
            return value
        if (proxy := self.wrapped(value)) is not value:
            return proxy
        # The second is for `frame.groupby("key")["column"]`.
        if call.name in _HELPERS or (call.name == "getitem" and hasattr(type(value), "agg")):
            return proxy_of(self, value)
        # Anything but an array, such as an iterator, may hide a way to the operands.
        is_array = isinstance(value, np.ndarray)
        self.expose(value, *(() if is_array else map(real, call.arguments)))
        return value

    def _settle(self) -> None:
        self.ledger.store(list(self.ledger.held))

    def _dask_ufunc(self, ufunc: np.ufunc, *inputs: Any, **options: Any) -> Any:
        """`dask.array.exp` and its like come this way."""
        return self.run(Call(ufunc.__name__, ufunc, inputs, options))
