"""Attention through cuDNN, which has it for 16-bit floats only."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from math import inf, prod
from typing import Any

from etlpy import thresholds
from etlpy.codegen.calls import Argument, Binding
from etlpy.codegen.loops import merge_axes
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import FULL_ALIGNMENT, Layout
from etlpy.graph.node import Node, constant_of
from etlpy.targets.cuda.libraries import graphs
from etlpy.targets.cuda.libraries.binding import bound, broadcast, copied, is_usable
from etlpy.targets.cuda.libraries.loading import AMPERE, MOST_BLOCKS, MOST_ELEMENTS, needs_dtype

# What every GPU since Ampere takes.
_FEATURE_STEP, _MOST_FEATURES = 8, 128


def obstacle(node: Node) -> str | None:
    """Why cuDNN cannot compute this attention, if it cannot."""
    (*batch, queries, channels), (keys, features), *_ = node.nests[0]
    if reason := needs_dtype(node.dtype, ("float16", "bfloat16")):
        return reason
    if len(node.operands) > 4:
        return "it takes no mask but the causal one"
    if any(each % _FEATURE_STEP or not 0 < each <= _MOST_FEATURES for each in (features, channels)):
        return f"a head must have a multiple of {_FEATURE_STEP} features, up to {_MOST_FEATURES}"
    if keys < 2 or not node.size:
        return "it needs a query and two keys"
    largest = prod(batch) * max(queries, keys) * max(features, channels)
    if largest > MOST_ELEMENTS or max(prod(batch[:-1]), prod(batch[-1:])) > MOST_BLOCKS:
        return "the batch is too large"
    if not 0 < constant_of(node.operands[3]) < inf:
        return "the scale must be positive"
    if gpu().compute_capability < AMPERE:
        return "this GPU is too old for it"
    return graphs.CUDNN.obstacle()


def is_slower(node: Node) -> str | None:
    """Why etlpy's kernel is the better default, if it is."""
    (*batch, queries, _), (keys, _), *_ = node.nests[0]
    if queries < thresholds.CUDNN_QUERIES or prod(batch) * queries * keys < thresholds.CUDNN_SCORES:
        return "there are few queries or few scores"
    return None


def bind(node: Node, layouts: Sequence[Layout]) -> Binding:
    """Heads that are views of one projection are read, and written, where they lie."""
    batch = node.shape[:-2]
    views = [broadcast(each, batch + each.shape[-2:]) for each in layouts[:4]]
    arguments = [
        Argument(view) if _suits(view, node.dtype) else copied(view, node.dtype) for view in views
    ]
    tensors = tuple(_tensor(each.layout) for each in arguments)
    load = partial(
        _runner, tensors, node.dtype, node.keywords["causal"], constant_of(node.operands[3])
    )
    return bound("cuDNN's sdpa", arguments, load)


def _batches(layout: Layout) -> Layout:
    return merge_axes([layout], range(len(layout.shape) - 3))[0]


def _suits(view: Layout, dtype: DType) -> bool:
    *outer, step = (s for s, extent in zip(view.strides, view.shape, strict=True) if extent > 1)
    has_aligned_rows = all(each > 0 and each % FULL_ALIGNMENT == 0 for each in outer)
    is_flat = len(_batches(view).shape) < 2
    return is_usable(view, dtype) and step == dtype.itemsize and has_aligned_rows and is_flat


def _tensor(layout: Layout) -> graphs.Tensor:
    """As (batch, heads, length, features)."""
    batches = _batches(layout)
    shape = (batches.size, *(1, *layout.shape)[-3:])
    strides = (sum(batches.strides), *(0, *layout.strides)[-3:])
    # An axis of extent 1 must still have a stride that looks real.
    whole = max(map(int.__mul__, shape, strides))
    return graphs.Tensor(shape, tuple((each or whole) // layout.dtype.itemsize for each in strides))


@lru_cache(thresholds.CACHE_ENTRIES)
def _runner(tensors: tuple[graphs.Tensor, ...], dtype: DType, causal: bool, scale: float) -> Runner:
    def attend(graph: Any, q: Any, k: Any, v: Any) -> Any:
        settings = {"generate_stats": False, "attn_scale": scale, "use_causal_mask": causal}
        return graph.sdpa(q=q, k=k, v=v, **settings)[0]

    return graphs.runner(attend, tensors, (dtype, dtype))
