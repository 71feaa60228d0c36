"""`Expr`, a graph with its leaves and the time at which it reads them, and `Tensor`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays import transfer
from etlpy.arrays.foreign import check_labels, host_array, is_on_gpu, labels_of_caller, view_of
from etlpy.arrays.methods import Methods
from etlpy.driver import gpu
from etlpy.errors import StaleError
from etlpy.evaluator.context import recorded
from etlpy.evaluator.execution import evaluate, evaluate_element
from etlpy.evaluator.plan import result_node
from etlpy.graph import printing
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, CUDA, Shape
from etlpy.graph.node import SCALAR, Node, renumber, scalar_node, walk
from etlpy.memory import dlpack, exchange, sharing
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Guard
from etlpy.memory.history import clock, written_since
from etlpy.memory.leaves import LABELLED, Element, Leaf, Scalar, Total, View, labels

__all__ = ["Expr", "Tensor"]

# The time of a tensor or a formula, which reads its leaves whenever it is used.
LIVE = sys.maxsize
# The time of an expression whose leaves have been overwritten.
STALE = -1


class Expr(Methods):
    """A lazy array. Its value is the one that NumPy would have given where it was written."""

    __slots__ = ("parts", "overwritten", "base", "views", "__weakref__")

    # Building a node is most of the time for small arrays: hence one slot, and no __init__.
    parts: tuple[Node, tuple[Leaf, ...], int, int]
    """The root, the leaves, the union of their masks, and the time."""
    overwritten: Leaf
    """What made it stale."""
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
    def kind(self) -> str:
        """ETL's name for the root, such as "bias_add_4d_expr"."""
        return self.node.kind

    @property
    def operands(self) -> tuple[Any, ...]:
        """The tensors, scalars and subexpressions that the root was built from."""
        return tuple(map(self._part, self.node.operands))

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

    def _part(self, node: Node) -> Any:
        if node.slot is not None and not node.operands:
            leaf = self.leaves[node.slot]
            return Tensor.of(leaf) if isinstance(leaf, View) else leaf.argument
        return self.derived(node, self.leaves)

    def derived(self, node: Node, leaves: Sequence[Leaf]) -> Expr:
        """Another graph, read at the same time. It keeps only the leaves that it uses."""
        used = sorted({each.slot for each in walk(node) if each.slot is not None})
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
            culprit = self.overwritten
            label = labels([*self.leaves, culprit])[[*self.leaves, culprit].index(culprit)]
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

    def eval(self) -> Tensor:
        """Compute the value into a new tensor."""
        node, leaves, _, time = self.parts
        if time < clock.now:
            self.require_fresh()
        return Tensor(evaluate(node, leaves, time == LIVE))

    def copy(self, order: str = "C") -> Tensor:
        """A new tensor, computed at once: row-major, column-major ("F") or as it lies ("K")."""
        if order == "K":
            return self.eval()
        if order not in ("C", "F"):
            raise ValueError(f"copy: order must be 'C', 'F' or 'K', not {order!r}.")
        axes = range(self.ndim)[:: 1 if order == "C" else -1]
        device = result_node(self.node).layout.device
        result = Tensor(transfer.allocate(self.shape, self.dtype, device, axes))
        result[...] = self
        return result

    def numpy(self) -> Array:
        """The value as a NumPy array."""
        return self.eval().numpy()

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        return self.peek().item()

    def tolist(self) -> Any:
        return self.peek().tolist()

    def peek(self) -> Array:
        if self.node.operation is SCALAR:
            return np.array(self.leaves[0].argument, self.dtype)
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
        tensor = self if isinstance(self, Tensor) else self.eval()
        guard = tensor.leaf.storage.guard
        kept = guard if guard and guard.covers(tensor.leaf) else None
        return _restored, (tensor.peek().copy("K"), tensor.device, tensor.name, kept)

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


class Tensor(Expr):
    """An array in memory that it owns or shares. Make one with `asarray`, `array` or `zeros`."""

    __slots__ = ()
    parts: tuple[Node, tuple[View], int, int]

    def __init__(self, view: View) -> None:
        self.parts = view.node, (view,), view.mask, LIVE
        view.tensor = ref(self)

    @classmethod
    def of(cls, view: View) -> Tensor:
        tensor = view.tensor and view.tensor()
        return cls(view) if tensor is None else tensor

    @property
    def leaf(self) -> View:
        return self.parts[1][0]

    @property
    def name(self) -> str | None:
        return self.leaf.name

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, and 0 along an axis of extent 1."""
        return self.node.layout.strides

    @property
    def device(self) -> str:
        """The home of its memory: "cpu" or "cuda"."""
        return self.node.layout.device

    def to(self, device: str) -> Tensor:
        """A new tensor with the same elements, whose home is `device`."""
        if transfer.checked_device(device) == self.device:
            return self.eval()
        return Tensor(transfer.copy_of(self.peek(), device))

    def fill(self, value: Any) -> None:
        self[...] = value

    def numpy(self) -> Array:
        """A NumPy array that shares a CPU tensor's memory, or holds a copy of a CUDA tensor's.

        Shared with a structured matrix, it is read-only.
        """
        refuse_while_recording()
        return sharing.export(self.leaf) if self.device == CPU else self.peek().copy("K")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and self.device != CPU:
            raise ValueError("A CUDA tensor cannot share its memory with NumPy. Call numpy().")
        return np.array(self.peek() if copy else self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        refuse_while_recording()
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            if copy is False or dl_device[0] != dlpack.DEVICE_TYPES[CPU]:
                raise BufferError(
                    f"A tensor on {self.device} cannot be shared with DLPack's device "
                    f"{tuple(dl_device)}. Move it with to() first."
                )
            return self.to(CPU).__dlpack__(max_version=max_version)
        # Not every consumer heeds the read-only flag that protects a structured matrix.
        guard = self.leaf.storage.guard
        if guard and copy is False and self.device == CUDA:
            raise BufferError("A structured matrix on the GPU is exported only as a copy.")
        copies = copy or (copy is None and guard)
        capsule = dlpack.capsule_of((self.eval() if copies else self).leaf, device, max_version)
        if self.device == CUDA:
            exchange.order_before(stream)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.DEVICE_TYPES[self.device], 0 if self.device == CPU else gpu().index or 0

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device != CUDA or self.leaf.storage.guard:
            raise AttributeError(
                "Only a CUDA tensor that is no structured matrix has __cuda_array_interface__."
            )
        refuse_while_recording()
        return exchange.interface_of(self.leaf)

    def peek(self) -> Array:
        refuse_while_recording()
        return self.leaf.peek()

    def __repr__(self) -> str:
        details = [np.array2string(self.peek(), separator=", ", prefix="tensor(")]
        details.append(f"dtype={self.dtype}")
        details += [f"device={self.device!r}"] * (self.device != CPU)
        details += [f"name={self.name!r}"] * (self.name is not None)
        return f"tensor({', '.join(details)})"

    def __str__(self) -> str:
        return str(self.peek())

    # ETL's validity flags

    @property
    def cpu_valid(self) -> bool:
        return self.leaf.storage.is_valid(CPU)

    @property
    def gpu_valid(self) -> bool:
        return self.leaf.storage.is_valid(CUDA)

    def ensure_cpu_up_to_date(self) -> None:
        """Download if needed. Memory shared with another library is downloaded at each use."""
        if not self.leaf.storage.shared:
            self.leaf.storage.read(CPU)

    def ensure_gpu_up_to_date(self) -> None:
        """Upload if needed. Memory shared with another library is uploaded at each use instead."""
        transfer.checked_device(CUDA)
        if not self.leaf.storage.shared:
            self.leaf.storage.read(CUDA)

    def gpu_evict(self) -> None:
        """Free the copy on the GPU, after downloading anything that only it holds.

        GPU memory that is shared with another library stays.
        """
        self.leaf.storage.evict()


def expression_of(node: Node, leaves: tuple[Leaf, ...], mask: int, time: int) -> Expr:
    result = Expr()
    result.parts = node, leaves, mask, time
    return result


def refuse_while_recording() -> None:
    if recorded.get() is not None:
        raise RuntimeError(
            "A value cannot be read inside record(), nor used as an index or a mask: calling the "
            "recording would not read it again. Keep its tensor, and read that after the block."
        )


def _restored(array: Array, device: str, name: str | None, guard: Guard | None) -> Tensor:
    view = transfer.copy_of(array, device)
    view.name = name
    if guard:
        view.storage.protect(guard)
    return Tensor(view)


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
    if (element := evaluate_element(node, leaves)) is not None:
        return scalar(element, leaf_type)
    view = evaluate(node, leaves)
    view.origin = leaf_type.origin
    return expression_of(view.node, (view,), view.mask, LIVE)


def assigned_value(value: Any, dtype: DType) -> Expr:
    """The right side of an item assignment, with Python's numbers converted as NumPy does it."""
    if isinstance(value, Expr):
        return value
    if is_on_gpu(value):
        return Tensor(view_of(value))
    is_python = isinstance(value, int | float | list | tuple) or type(value) is complex
    array = host_array(value, dtype if is_python else None)
    return Tensor(sharing.wrap(array)) if array.ndim else scalar(array)
