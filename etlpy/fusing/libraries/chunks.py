"""Drafts of Dask's arrays.

Dask itself builds each operation, which settles the shape, the chunks, the dtype and any error.
Finishing a draft replaces that graph by one with a single program for each chunk.
"""

from __future__ import annotations

from math import inf, prod
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from etlpy import thresholds
from etlpy.fusing.libraries.programs import Instruction, Program, Register
from etlpy.fusing.libraries.proxy import Call, Draft, Unfusable, content_of
from etlpy.fusing.libraries.scope import Scope
from etlpy.fusing.nested import SETTINGS
from etlpy.graph.node import postorder

# The positional arguments that each takes.
_ELEMENTWISE = {"where": (3,), "clip": (3,), "round": (1, 2), "astype": (2,)}
# The same reduction of the chunks' results gives that of the whole.
_ASSOCIATIVE = frozenset(("sum", "prod", "min", "max", "any", "all"))
_REDUCTIONS = _ASSOCIATIVE | {"mean", "var", "std"}


class ChunkedDraft(Draft):
    KNOWN = (*Draft.KNOWN, "chunks", "numblocks")

    def __init__(self, scope: Scope, outline: Any, step: Instruction, rows: set[int]) -> None:
        self.scope, self.outline, self.step = scope, outline, step
        self.array: Any = None
        for operand in self._operands():
            if any(outline.numblocks[axis] > 1 for axis in operand.rows):
                operand.finished()
        if len(self._upstream()) > thresholds.DEFERRED_OPERATIONS:
            for operand in self._operands():
                operand.finished()
        # The axes, counted from the end, that a reduction in its program needs in one chunk.
        self.rows: set[int] = rows.union(*(each.rows for each in self._operands()))

    @staticmethod
    def size_of(value: Any) -> float:
        return inf

    @classmethod
    def of(cls, scope: Scope, call: Call) -> Any:
        if call.name in _REDUCTIONS:
            return _reduced(scope, call, *call.arguments, **call.options)
        if call.is_elementwise:
            function = call.function
        elif len(call.arguments) in _ELEMENTWISE.get(call.name, ()) and not call.options:
            function = getattr(np, call.name)
        else:
            raise Unfusable
        step = Instruction(function, tuple(map(_operand, call.arguments)), {})
        return cls(scope, _outline(call, step), step, set())

    def finished(self) -> Any:
        if self.array is None:
            self.array = self.on_chunks(self.outline.chunks, self.outline.dtype)
        # The program can change the array that it gets, as by `x[mask] = 0`.
        return self.array.copy()

    def on_chunks(self, chunks: Any, dtype: Any, *then: Instruction) -> Any:
        """An array of its program's results, or of what one more instruction makes of them."""
        drafts = self._upstream()
        steps = [each.step for each in drafts] + list(then)
        operands = (_stored(each) for step in steps for each in step.arguments)
        arrays = {each.name: each for each in operands if type(each) is da.Array}
        registers = {key: Register(number) for number, key in enumerate([*arrays, *drafts])}

        def located(value: Any) -> Any:
            if type(value := _stored(value)) is da.Array:
                return registers[value.name]
            return registers[value] if type(value) is ChunkedDraft else value

        program = Program([x._replace(arguments=(*map(located, x.arguments),)) for x in steps])
        names = ", ".join(step.function.__name__.strip("_") for step in steps)
        self.scope.ledger.note("fused, for each chunk", names)
        # The saving comes later, when Dask computes.
        self.scope.ledger.saved_nanoseconds = inf
        aligned = [_aligned(each, self.outline.chunks) for each in arrays.values()]
        meta = np.empty((0,) * len(chunks), dtype)
        return da.map_blocks(program, *aligned, token="fused", chunks=chunks, meta=meta)

    def _operands(self) -> list[ChunkedDraft]:
        return [each for each in self.step.arguments if type(_stored(each)) is ChunkedDraft]

    def _upstream(self) -> list[ChunkedDraft]:
        """The drafts in its program, operands first."""
        return list(postorder([self], ChunkedDraft._operands))


def _reduced(
    scope: Scope, call: Call, x: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    if options.keys() - {"ddof"}:
        raise Unfusable
    operand, whole = _operand(x), _described(content_of(x))
    axes = normalize_axis_tuple(range(whole.ndim) if axis is None else axis, whole.ndim)
    options |= {"axis": axes, "keepdims": True}
    step = Instruction(getattr(np, call.name), (operand,), options)
    outline = _outline(call, step)
    is_rowwise = all(whole.numblocks[each] == 1 for each in axes)
    if is_rowwise and keepdims:
        return ChunkedDraft(scope, outline, step, {each - whole.ndim for each in axes})
    if type(_stored(operand)) is not ChunkedDraft:
        raise Unfusable
    chunks = [(1,) * len(sizes) if n in axes else sizes for n, sizes in enumerate(whole.chunks)]
    if is_rowwise:
        parts = operand.on_chunks(chunks, outline.dtype, step)
        return parts[tuple(0 if n in axes else slice(None) for n in range(whole.ndim))]
    if call.name in _ASSOCIATIVE:
        parts = operand.on_chunks(chunks, outline.dtype, step)
        return getattr(parts, call.name)(axes, keepdims=keepdims)
    if call.name == "mean" and whole.dtype in (np.float32, np.float64):
        parts = operand.on_chunks(chunks, outline.dtype, step._replace(function=np.sum))
        return parts.sum(axes, keepdims=keepdims) / prod(whole.shape[each] for each in axes)
    raise Unfusable


def _operand(value: Any) -> Any:
    content = content_of(value)
    if type(content) is ChunkedDraft or isinstance(content, SETTINGS):
        return content
    if type(content) is np.ndarray:
        return da.asarray(content.copy()) if content.ndim else content[()]
    if type(content) is not da.Array or type(da.utils.meta_from_array(content)) is not np.ndarray:
        raise Unfusable
    # Unknown sizes are NaN, and so fail this too.
    if not all(size > 0 for sizes in content.chunks for size in sizes):
        raise Unfusable
    return content.copy()


def _outline(call: Call, step: Instruction) -> Any:
    """Dask's own result, provided that NumPy gives the step the same dtype."""

    def sample(value: Any) -> Any:
        is_array = type(value := _described(value)) is da.Array
        return np.ones((1,) * value.ndim, value.dtype) if is_array else value

    outline = call.on(lambda each: _described(content_of(each)))
    # With one element, `ddof` would leave no degree of freedom, and NumPy would warn.
    options = {name: each for name, each in step.options.items() if name != "ddof"}
    dtype = step.function(*map(sample, step.arguments), **options).dtype
    if type(outline) is not da.Array or outline.dtype != dtype or dtype.kind not in "biufc":
        raise Unfusable
    if not (outline.size and (outline.ndim or call.name in _REDUCTIONS)):
        raise Unfusable
    return outline


def _described(value: Any) -> Any:
    return value.outline if type(value) is ChunkedDraft else value


def _stored(value: Any) -> Any:
    return value.array if type(value) is ChunkedDraft and value.array is not None else value


def _aligned(array: Any, chunks: Any) -> Any:
    """Cut as the result is, except along the axes that are broadcast or reduced."""
    pairs = zip(array.shape, chunks[len(chunks) - array.ndim :], strict=True)
    return array.rechunk(tuple(sizes if sum(sizes) == extent else -1 for extent, sizes in pairs))
