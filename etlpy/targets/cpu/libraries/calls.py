"""Runs a `Call` on the host, handing its function NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import call
from typing import Any

from etlpy.codegen.calls import Call
from etlpy.codegen.work import LibraryCall, Work
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Layout
from etlpy.memory.addresses import Array, array_at

# A loop meets the same few addresses again, and making an array takes as long as a small call.
_KNOWN_ADDRESSES = 8


def is_aligned(layout: Layout) -> bool:
    return layout.element_alignment >= layout.dtype.alignment


def lower(work: Work) -> LibraryCall:
    ((operation, _, signature, _),) = work.program.instructions
    assert isinstance(operation, Call)
    name, compute, threads = operation.function_for(work)
    arrays = list(map(_array_maker, work.operands, (signature[-1], *signature[:-1])))

    def run(addresses: Sequence[Any]) -> None:
        compute(*map(call, arrays, addresses))

    return LibraryCall(name, lambda: run, threads)


def _array_maker(layout: Layout, dtype: DType) -> Callable[[int], Array]:
    in_place = lru_cache(_KNOWN_ADDRESSES)(
        lambda address: array_at(address + layout.offset, layout)
    )
    if layout.dtype == dtype and is_aligned(layout):
        return in_place
    return lambda address: in_place(address).astype(dtype)
