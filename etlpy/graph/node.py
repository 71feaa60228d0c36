"""The nodes of the DAG.

A node holds no data. Its inputs are numbered slots, which an expression fills from its tuple of
leaves. Nodes are interned, so equal subtrees are one object, a whole graph is compared and hashed
by the identity of its root, and a cache of plans keeps no array alive.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from etlpy import thresholds
from etlpy.graph.affine import Index, broadcast_index
from etlpy.graph.dtypes import FLOAT64, INT64, DType, is_inexact, native, supported
from etlpy.graph.layout import ARGUMENT, RAMP, Layout, Shape
from etlpy.graph.nest import Nest
from etlpy.graph.operation import Operation, Parameters, Signature, unchanged
from etlpy.memoising import memoised

Item = TypeVar("Item", bound=Hashable)

TENSOR = Operation("tensor", unchanged)
SCALAR = Operation("scalar", unchanged)
INDEX = Operation("index", unchanged)


@dataclass(eq=False, repr=False)
class Node:
    operation: Operation
    operands: tuple[Node, ...]
    parameters: Parameters
    shape: Shape
    signature: Signature
    slot: int | None
    """The leaf that an input reads, or the memo in which an operation keeps its own notes."""
    dtype: DType = field(init=False)
    slot_count: int = field(init=False)
    operation_count: int = field(init=False)
    """An upper bound, which counts a shared subtree once for each use."""
    reduction_depth: int = field(init=False)
    """The most reductions and scans on one path from it to an input."""

    def __post_init__(self) -> None:
        self.dtype = self.signature[-1]
        counts = [operand.slot_count for operand in self.operands]
        self.slot_count = max([0 if self.slot is None else self.slot + 1, *counts])
        self.operation_count = bool(self.operands) + sum(n.operation_count for n in self.operands)
        depths = (operand.reduction_depth for operand in self.operands)
        self.reduction_depth = max(depths, default=0) + (self.operation.fold is not None)

    @memoised
    def keywords(self) -> dict[str, Any]:
        return dict(self.parameters)

    @memoised
    def layout(self) -> Layout:
        """The layout of an input."""
        return self.keywords["layout"]

    @memoised
    def size(self) -> int:
        return prod(self.shape)

    @property
    def kind(self) -> str:
        return f"{self.operation.name}_expr" if self.operands else self.operation.name

    @memoised
    def operand_indices(self) -> tuple[Index, ...]:
        """The index of each operand of an element-wise node or a view, over this node's axes."""
        shapes = [operand.shape for operand in self.operands]
        if self.operation.operand_index:
            return self.operation.operand_index(*shapes, **self.keywords)
        return tuple(broadcast_index(shape, len(self.shape)) for shape in shapes)

    @memoised
    def integers(self) -> range:
        """The Python integers that any of its operands can take with no check or conversion."""
        exact = -(2**24), 2**24
        limits = [
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else exact
            for dtype in self.signature[:-1]
        ]
        return range(max(low for low, _ in limits), min(high for _, high in limits) + 1)

    @memoised
    def nests(self) -> tuple[Nest, ...]:
        assert self.operation.nests is not None
        return self.operation.nests(*(each.shape for each in self.operands), **self.keywords)

    @property
    def addressed(self) -> int:
        return self.operation.addressed(**self.keywords)

    @property
    def is_reduction(self) -> bool:
        return self.operation.fold is not None and "axes" in self.keywords

    @property
    def is_scan(self) -> bool:
        return self.operation.fold is not None and "axis" in self.keywords

    def with_operands(self, operands: Iterable[Node], slot: int | None) -> Node:
        return _intern(
            self.operation, tuple(operands), self.parameters, self.shape, self.signature, slot
        )


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def _intern(*fields: Any) -> Node:
    return _interned.get(fields) or _interned.setdefault(fields, Node(*fields))


def input_node(layout: Layout, slot: int = 0) -> Node:
    operation = {ARGUMENT: SCALAR, RAMP: INDEX}.get(layout.device, TENSOR)
    dtype = native(supported(layout.dtype))
    return _intern(operation, (), (("layout", layout),), layout.shape, (dtype,), slot)


@lru_cache(thresholds.CACHE_ENTRIES)
def scalar_node(dtype: DType, slot: int = 0) -> Node:
    return input_node(Layout((), (), dtype, ARGUMENT), slot)


def constant_node(number: Any, dtype: DType, zero: int) -> Node:
    """A number that is part of a graph. A kernel adds it to the word of slot `zero`."""
    if is_inexact(dtype):
        number, dtype = np.float64(number).view(INT64), FLOAT64
    return input_node(Layout((), (), dtype, ARGUMENT, offset=int(number)), zero)


def constant_of(node: Node) -> Any:
    return np.int64(node.layout.offset).view(FLOAT64 if is_inexact(node.dtype) else INT64).item()


def postorder(roots: Sequence[Item], children: Callable[[Item], Sequence[Item]]) -> Iterator[Item]:
    """Each item once, after its children."""
    seen: set[Item] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            yield item
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack.extend((child, False) for child in reversed(children(item)))


def walk(*roots: Node) -> Iterator[Node]:
    return postorder(roots, attrgetter("operands"))


def slots_of(root: Node) -> list[int]:
    """Those that the graph uses, in order."""
    return sorted({each.slot for each in walk(root) if each.slot is not None})


def rewrite(root: Node, rule: Callable[[Node, list[Node]], Node]) -> Node:
    """Rebuild a graph from the bottom; `rule` gets each node and its rebuilt operands."""
    rebuilt: dict[Node, Node] = {}
    for node in walk(root):
        rebuilt[node] = rule(node, [rebuilt[operand] for operand in node.operands])
    return rebuilt[root]


def renumber(root: Node, slots: Sequence[int] | dict[int, int]) -> Node:
    """The same graph, reading slot `slots[i]` wherever it read slot i."""
    if slots == tuple(range(root.slot_count)):
        return root
    return rewrite(
        root,
        lambda node, operands: node.with_operands(
            operands, None if node.slot is None else slots[node.slot]
        ),
    )


def apply(operation: Operation, *operands: Node, parameters: Parameters = ()) -> Node:
    """The node of `operation` over operands that already share one numbering of slots."""
    signature = resolve(operation, [operand.dtype for operand in operands], parameters)
    return make(operation, operands, parameters, signature)


def resolve(
    operation: Operation, types: Sequence[DType | type], parameters: Parameters
) -> Signature:
    try:
        return tuple(operation.dtype_rule(*types, **dict(parameters)))
    except TypeError as error:
        names = " and ".join(getattr(each, "__name__", str(each)) for each in types)
        raise TypeError(f"{operation.name} of {names}: {error}") from None


def make(
    operation: Operation,
    operands: tuple[Node, ...],
    parameters: Parameters,
    signature: Signature,
    memo: int | None = None,
) -> Node:
    try:
        if operation.expand:
            body = operation.expand(operands, parameters, memo or 0)
            shape, signature = body.shape, (*signature[:-1], body.dtype)
        else:
            shape = operation.shape_rule(*(each.shape for each in operands), **dict(parameters))
    except (ValueError, TypeError) as error:
        error.args = (f"{operation.name}: {error}",)
        raise
    is_real = (operation.formula or operation.fold) and not operation.takes_complex
    if is_real and any(each.kind == "c" for each in signature):
        raise TypeError(
            f"{operation.name} does not take complex numbers. Apply it to abs(z), z.real or z.imag."
        )
    return _intern(operation, operands, parameters, shape, signature, memo)


def compose(
    operation: Operation,
    operands: Sequence[Node | type],
    placements: Sequence[tuple[int, ...] | None],
    parameters: Parameters = (),
) -> Node:
    """The node of `operation` over separately built operands, each numbered from slot 0.

    An operand's placement lists its slots in the joint numbering; with None they come next. An
    operand that is a type is a Python scalar, which takes the dtype that the operation gives it.
    """
    types = [each if isinstance(each, type) else each.dtype for each in operands]
    signature = resolve(operation, types, parameters)
    placed, used = [], 0
    for operand, placement, dtype in zip(operands, placements, signature, strict=False):
        node = scalar_node(dtype) if isinstance(operand, type) else operand
        placed.append(renumber(node, placement or tuple(range(used, used + node.slot_count))))
        used = max(used, placed[-1].slot_count)
    memo = used if operation.has_memo else None
    node = make(operation, tuple(placed), parameters, signature, memo)
    if node.operation_count > thresholds.GRAPH_OPERATIONS:
        # Only now is the exact count worth a walk.
        node.operation_count = sum(bool(each.operands) for each in walk(node))
    return node
