"""`Expr`, a graph with its leaves and the time at which it reads them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.foreign import check_labels, labels_of_caller
from etlpy.arrays.methods import Methods
from etlpy.driver import gpu
from etlpy.errors import StaleError
from etlpy.evaluator.context import recorded
from etlpy.evaluator.execution import evaluate, evaluate_element
from etlpy.evaluator.plan import result_node
from etlpy.graph import printing
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, Shape
from etlpy.graph.node import SCALAR, TENSOR, Node, renumber, scalar_node, slots_of
from etlpy.memory import dlpack
from etlpy.memory.addresses import Array
from etlpy.memory.history import clock, written_since
from etlpy.memory.leaves import LABELLED, Element, Leaf, Scalar, Total, labels

__all__ = ["Expr"]

# The time of a tensor or a formula, which reads its leaves whenever it is used.
LIVE = sys.maxsize
# The time of an expression whose leaves have been overwritten.
STALE = -1


class Expr(Methods):
    """A lazy array. Its value is the one that NumPy would have given where it was written."""

    __slots__ = ("parts", "overwritten", "base", "views", "source", "__weakref__")

    # Building a node is most of the time for small arrays: hence one slot, and no __init__.
    parts: tuple[Node, tuple[Leaf, ...], int, int]
    """The root, the leaves, the union of their masks, and the time."""
    overwritten: Leaf
    """What made it stale."""
    source: tuple[Expr, Any]
    """An array and a key that would give a view, were it not that a recording varies the key."""
    base: tuple[Expr, Callable[[Expr], Expr]]
    """If it is a view of an expression: that, and how to take the same view of a tensor."""
    views: list[ref[Expr]]

    @property
    def node(self) -> Node:
        return self.parts[0]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return self.parts[1]

    @property
    def time(self) -> int:
        """When it reads its leaves: a value of the clock, `LIVE` or `STALE`."""
        return self.parts[3]

    # Inspecting

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.parts[0].shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The home of its memory, or of the tensor that `eval` would give: "cpu" or "cuda"."""
        return result_node(self.node).layout.device

    @property
    def kind(self) -> str:
        """ETL's name for the root, such as "bias_add_4d_expr"."""
        return self.node.kind

    def tree(self) -> str:
        """The DAG as indented text."""
        return printing.as_tree(self.node, labels(self.leaves))

    def to_dot(self) -> str:
        """The DAG in Graphviz's DOT language."""
        return printing.as_dot(self.node, labels(self.leaves))

    def __repr__(self) -> str:
        return printing.as_formula(self.node, labels(self.leaves))

    def _repr_svg_(self) -> str | None:
        """Jupyter's picture of the DAG. A tensor or a number has none, and shows its value."""
        from etlpy.pictures.graphs import draw_expression

        if not self.node.operands or self.is_known_scalar:
            return None
        return draw_expression(self.node, labels(self.leaves))

    def derived(self, node: Node, leaves: Sequence[Leaf]) -> Expr:
        """Another graph, read at the same time. It keeps only the leaves that it uses."""
        used = slots_of(node)
        root = renumber(node, {old: new for new, old in enumerate(used)})
        result = expression_of(root, tuple(leaves[slot] for slot in used), *self.parts[2:])
        if self.time == STALE:
            result.overwritten = self.overwritten
        return result

    # Time

    def refresh(self) -> None:
        """Move the time forward to now if that changes no value, and otherwise become stale."""
        node, leaves, mask, time = self.parts
        now = clock.now
        if STALE < time < now:
            for leaf in leaves:
                if leaf.storage.written > time and written_since(leaf, time):
                    self.overwritten, now = leaf, STALE
                    break
            self.parts = node, leaves, mask, now

    def require_fresh(self) -> None:
        self.refresh()
        if self.time == STALE:
            # A part of a stale expression may not have the leaf that made it so.
            leaves = [*self.leaves, self.overwritten]
            label = labels(leaves)[leaves.index(self.overwritten)]
            raise StaleError(
                f"Operand {label} of `{self!r:.200}` has been overwritten since the expression was "
                "written. Call eval() before the write to keep the old value, or use formula(e) to "
                "read the new one."
            )

    def become(self, other: Expr) -> None:
        """Change in place, as the array that NumPy would have made does."""
        self.parts, self.__class__ = other.parts, other.__class__
        if other.time == STALE:
            self.overwritten = other.overwritten

    # Reading

    def numpy(self) -> Array:
        """The value as a NumPy array."""
        return self.eval().numpy()

    def __dlpack__(self, **options: Any) -> Any:
        return self.eval().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.DEVICE_TYPES[self.device], 0 if self.device == CPU else gpu().index or 0

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        return self.peek().item()

    def tolist(self) -> Any:
        return self.peek().tolist()

    def peek(self) -> Array:
        if self.node.operation is SCALAR:
            return np.array(self.leaves[0].argument, self.dtype)
        # A reduction on the GPU is already in memory of its own.
        if self.node.operation is TENSOR and self.time == LIVE and recorded.get() is None:
            return self.leaves[0].peek()  # type: ignore[attr-defined]
        return self.eval().peek()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("An expression has no memory to share. Call eval() first.")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.peek())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        if self.ndim:
            raise TypeError(f"round() takes a scalar, not shape {self.shape}. Use x.round().")
        element: Any = self.peek()[()]
        return round(element, digits)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(
                f"Only an integer scalar is an index, not {self.dtype}{list(self.shape)}."
            )
        return self.item()

    @property
    def is_known_scalar(self) -> bool:
        """Whether it is only arithmetic on numbers that are already computed."""
        computed = (Element.origin, Total.origin)
        return not self.shape and all(
            isinstance(each, Scalar) or each.origin in computed for each in self.leaves
        )

    def __str__(self) -> str:
        return str(self.peek()) if self.is_known_scalar else repr(self)

    def __hash__(self) -> int:
        if not self.is_known_scalar:
            raise TypeError(
                f"unhashable type: {type(self).__name__!r}. For one element, use item()."
            )
        return hash(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.peek(), specification) if specification else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """`copy` and `pickle` take the value, and never the addresses in the leaves."""
        return self.eval().__reduce__()

    @property
    def __pandas_priority__(self) -> None:
        """An operator of pandas asks for it, and would then pair the elements by position."""
        if self.parts[2] & LABELLED:
            labelled = [leaf.axis_labels for leaf in self.leaves]
            check_labels("pandas or xarray", [labels_of_caller(), *labelled])
        raise AttributeError("An expression is neither pandas' nor xarray's.")

    # What xarray asks for.
    variable = __pandas_priority__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]


def expression_of(node: Node, leaves: tuple[Leaf, ...], mask: int, time: int) -> Expr:
    result = Expr()
    result.parts = node, leaves, mask, time
    return result


def without_data(node: Node) -> Expr:
    """A stand-in on which to trace a function. Being stale, it raises if anything computes it."""
    leaves = tuple(Scalar.of(0) for _ in range(node.slot_count))
    # Stand-ins share a bit of their masks, so that operations look for leaves in common.
    result = expression_of(node, leaves, 1, STALE)
    result.overwritten = leaves[0]
    return result


def scalar(element: Array, leaf_type: type[Scalar] = Scalar) -> Expr:
    """The present value of a 0-d array."""
    value: Any = element[()]
    leaf, result = leaf_type(), Expr()
    # NumPy's bool is the one scalar that `struct` cannot pack.
    leaf.argument = bool(value) if type(value) is np.bool_ else value
    result.parts = scalar_node(value.dtype), (leaf,), 0, LIVE
    return result


def at_once(value: Expr, leaf_type: type[Scalar]) -> Expr:
    """A 0-d value, computed now as NumPy's scalars are. On the GPU nothing waits for it."""
    node, leaves, _, time = value.parts
    if time < clock.now:
        value.require_fresh()
    if recorded.get() is None and result_node(node).layout.device == CPU:
        return scalar(evaluate_element(node, leaves), leaf_type)
    view = evaluate(node, leaves)
    view.origin = leaf_type.origin
    return expression_of(view.node, (view,), view.mask, LIVE)
