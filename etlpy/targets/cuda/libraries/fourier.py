"""Fourier transforms through cuFFT."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

from etlpy import thresholds
from etlpy.codegen.calls import Binding, Transform
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CUDA, Layout, Shape
from etlpy.graph.node import Node
from etlpy.targets.cuda.libraries import touches
from etlpy.targets.cuda.libraries.binding import bound, packed
from etlpy.targets.cuda.libraries.loading import Library, data_type, workspace

_FORWARD, _INVERSE = -1, 1


def _connect() -> tuple[Any, None]:
    from nvmath.bindings import cufft

    cufft.get_version()
    return cufft, None


# It has no handle: each plan has a stream of its own.
CUFFT = Library("cuFFT", _connect, lambda *_: None)


def obstacle(node: Node) -> str | None:
    """Why cuFFT cannot be used, if it cannot. It takes any transform."""
    return CUFFT.obstacle()


def bind(node: Node, layouts: Sequence[Layout]) -> Binding:
    """A real operand is first copied to a complex one."""
    transform = node.operation
    assert isinstance(transform, Transform)
    arguments = [packed(each, node.dtype) for each in layouts]
    load = partial(_runner, node.shape, node.dtype, transform.rank, transform.forward)
    return bound("cufftXtExec", arguments, load)


def _runner(shape: Shape, dtype: DType, rank: int, forward: bool) -> Runner:
    lengths = shape[-rank:]
    # cuFFT's inverse does not divide by the length.
    whole = Layout.packed(shape, dtype, CUDA)
    divide = None if forward else touches.scaler(whole, 1 / prod(lengths))
    plan = _plan(lengths, prod(shape[:-rank]), dtype)

    def run(addresses: Sequence[int]) -> None:
        result, x = addresses
        plan.execute(result, x, _FORWARD if forward else _INVERSE)
        if divide:
            divide(result)

    return run


class _Plan:
    def __init__(self, lengths: Shape, batch: int, dtype: DType) -> None:
        kind = data_type(dtype)
        side = (0, 1, prod(lengths), kind)
        with CUFFT as (api, _):
            self._handle = api.create()
            self._owner = gpu().owner(api.destroy, self._handle)
            api.set_auto_allocation(self._handle, 0)
            self._byte_count = api.xt_make_plan_many(
                self._handle, len(lengths), list(lengths), *side, *side, batch, kind
            )

    def execute(self, result: int, x: int, direction: int) -> None:
        scratch = workspace(self._byte_count)
        with CUFFT as (api, _):
            api.set_stream(self._handle, gpu().stream)
            api.set_work_area(self._handle, scratch.address)
            api.xt_exec(self._handle, x, result, direction)


_plan = lru_cache(thresholds.CACHE_ENTRIES)(_Plan)
