"""`Expr`, a graph with its leaves and the time at which it reads them, and `Tensor`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeAlias
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays import indexing, transfer
from etlpy.arrays.foreign import host_array
from etlpy.errors import StaleError
from etlpy.evaluator.execution import assign_one, evaluate
from etlpy.graph import printing
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, CUDA, Shape
from etlpy.graph.node import SCALAR, Node, renumber, scalar_node, walk
from etlpy.memory import sharing
from etlpy.memory.addresses import Array
from etlpy.memory.history import clock, written_since
from etlpy.memory.leaves import Element, Leaf, Origin, Scalar, View, labels

__all__ = ["Expr", "Tensor"]

# The time of a tensor or a formula, which reads its leaves whenever it is used.
LIVE = sys.maxsize
# The time of an expression whose leaves have been overwritten.
STALE = -1

_MATERIALISED = Origin("was computed when an expression was indexed", "index its operands instead")

Unary: TypeAlias = "Callable[[Expr], Expr]"
Binary: TypeAlias = "Callable[[Expr, Any], Expr]"


class Expr:
    """A lazy array. Its value is the one that NumPy would have given where it was written."""

    __slots__ = ("parts", "overwritten", "__weakref__")

    # Declaring an operation supplies its operators and methods.
    __neg__: ClassVar[Unary]
    __pos__: ClassVar[Unary]
    __abs__: ClassVar[Unary]
    __invert__: ClassVar[Unary]
    __add__: ClassVar[Binary]
    __radd__: ClassVar[Binary]
    __sub__: ClassVar[Binary]
    __rsub__: ClassVar[Binary]
    __mul__: ClassVar[Binary]
    __rmul__: ClassVar[Binary]
    __truediv__: ClassVar[Binary]
    __rtruediv__: ClassVar[Binary]
    __floordiv__: ClassVar[Binary]
    __rfloordiv__: ClassVar[Binary]
    __mod__: ClassVar[Binary]
    __rmod__: ClassVar[Binary]
    __pow__: ClassVar[Binary]
    __rpow__: ClassVar[Binary]
    __matmul__: ClassVar[Binary]
    __rmatmul__: ClassVar[Binary]
    __and__: ClassVar[Binary]
    __or__: ClassVar[Binary]
    __xor__: ClassVar[Binary]
    __lshift__: ClassVar[Binary]
    __rshift__: ClassVar[Binary]
    __divmod__: ClassVar[Callable[[Expr, Any], tuple[Expr, Expr]]]
    __rdivmod__: ClassVar[Callable[[Expr, Any], tuple[Expr, Expr]]]
    __lt__: ClassVar[Binary]
    __le__: ClassVar[Binary]
    __gt__: ClassVar[Binary]
    __ge__: ClassVar[Binary]
    __eq__: ClassVar[Binary]  # type: ignore[assignment]
    __ne__: ClassVar[Binary]  # type: ignore[assignment]
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    __array_ufunc__: ClassVar[Callable[..., Any]]
    clip: ClassVar[Callable[..., Expr]]
    round: ClassVar[Callable[..., Expr]]
    astype: ClassVar[Callable[[Expr, DTypeLike], Expr]]

    # Building a node is most of the time for small arrays: hence one slot, and no __init__.
    parts: tuple[Node, tuple[Leaf, ...], int, int]
    """The root, the leaves, the union of their masks, and the time."""
    overwritten: Leaf
    """What made it stale."""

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

    def _part(self, node: Node) -> Any:
        if node.slot is not None and not node.operands:
            leaf = self.leaves[node.slot]
            return Tensor.of(leaf) if isinstance(leaf, View) else leaf.argument
        used = sorted({each.slot for each in walk(node) if each.slot is not None})
        leaves = tuple(self.leaves[slot] for slot in used)
        return self.derived(renumber(node, {old: new for new, old in enumerate(used)}), leaves)

    def derived(self, node: Node, leaves: tuple[Leaf, ...]) -> Expr:
        """Another graph over some of its leaves, read at the same time."""
        result = expression_of(node, leaves, *self.parts[2:])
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
        self.require_fresh()
        return Tensor(evaluate(self.node, self.leaves, self.time == LIVE))

    def copy(self) -> Tensor:
        """A new tensor with the same elements, computed at once."""
        return self.eval()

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

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(
                f"Only an integer scalar is an index, not {self.dtype}{list(self.shape)}."
            )
        return self.item()

    def __format__(self, specification: str) -> str:
        return format(self.peek(), specification) if specification else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """`copy` and `pickle` take the value, and never the addresses in the leaves."""
        tensor = self if isinstance(self, Tensor) else self.eval()
        return _restored, (tensor.peek().copy("K"), tensor.device, tensor.name)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        tensor, length = self._materialised(), len(self)
        return (tensor[index] for index in range(length))

    # Views

    def _materialised(self) -> Tensor:
        """Views and writes need memory, so the expression turns into the tensor of its value."""
        tensor = self.eval()
        tensor.view.origin = _MATERIALISED
        if self.time != LIVE and self.shape:
            self.become(tensor)
        return tensor

    def writable(self) -> Tensor:
        if type(self) is Expr and (self.time == LIVE or not self.shape):
            raise TypeError("A formula or a scalar has no memory to write to. Call eval() first.")
        return self._materialised()

    def _viewed(self, transform: Callable[[Array], Array]) -> Expr:
        return self._materialised()._viewed(transform)

    def __getitem__(self, key: Any) -> Expr:
        return self._materialised()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.writable()[key] = value

    @property
    def T(self) -> Expr:
        return self.transpose()

    @property
    def mT(self) -> Expr:
        return self._viewed(lambda array: array.mT)

    def transpose(self, *axes: Any) -> Expr:
        return self._viewed(lambda array: array.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Expr:
        return self._viewed(lambda array: array.swapaxes(first, second))

    def reshape(self, *shape: Any) -> Expr:
        """A view where NumPy's `reshape` gives one, and otherwise a copy."""
        tensor = self._materialised()
        wanted = np.empty(self.shape, np.dtype([])).reshape(*shape).shape
        try:
            return tensor._viewed(lambda array: array.reshape(wanted, copy=False))
        except ValueError:
            packed = Tensor(transfer.allocate(self.shape, self.dtype, tensor.device))
            packed[...] = tensor
            packed.view.origin = Origin("is a copy that reshape made", "reshape contiguous memory")
            return packed.reshape(wanted)

    def ravel(self) -> Expr:
        """A view of row-major memory, and as in NumPy a copy of any other."""
        flat = self.reshape(-1)
        if flat.node.layout.is_row_major:
            return flat
        packed = flat.copy()
        packed.view.origin = Origin("is a copy that ravel made", "use reshape(-1)")
        return packed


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
    def view(self) -> View:
        return self.parts[1][0]

    @property
    def name(self) -> str | None:
        return self.view.name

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
            return self.copy()
        return Tensor(transfer.copy_of(self.peek(), device))

    def fill(self, value: Any) -> None:
        self[...] = value

    def numpy(self) -> Array:
        """A NumPy array that shares a CPU tensor's memory, or holds a copy of a CUDA tensor's."""
        return sharing.export(self.view) if self.device == CPU else self.peek().copy("K")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and self.device != CPU:
            raise ValueError("A CUDA tensor cannot share its memory with NumPy. Call numpy().")
        return np.array(self.peek() if copy else self.numpy(), dtype, copy=copy)

    def peek(self) -> Array:
        return self.view.peek()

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
        return self.view.storage.is_valid(CPU)

    @property
    def gpu_valid(self) -> bool:
        return self.view.storage.is_valid(CUDA)

    def ensure_cpu_up_to_date(self) -> None:
        self.view.storage.read(CPU)

    def ensure_gpu_up_to_date(self) -> None:
        """Upload if needed. Memory shared with another library is uploaded at each use instead."""
        transfer.checked_device(CUDA)
        if not self.view.storage.shared:
            self.view.storage.read(CUDA)

    def gpu_evict(self) -> None:
        """Free the copy on the GPU, after downloading anything that only it holds."""
        self.view.storage.evict()

    # Views and writes

    def _materialised(self) -> Self:
        return self

    def _viewed(self, transform: Callable[[Array], Array]) -> Tensor:
        return Tensor(self.view.derive(transform))

    def __getitem__(self, key: Any) -> Expr:
        view = indexing.basic_view(self.view, key)
        if view is None:
            return Tensor(indexing.gather(self.view, key))
        if view.node.shape or indexing.has_ellipsis(key):
            return Tensor(view)
        if view.storage.is_valid(CPU):
            return scalar(view.peek(), Element)
        element = Tensor(view).eval().view
        element.origin = Element.origin
        return expression_of(element.node, (element,), element.mask, LIVE)

    def __setitem__(self, key: Any, value: Any) -> None:
        view = self.parts[1][0] if key is ... else indexing.basic_view(self.view, key)
        if view is None:
            indexing.scatter(self.view, key, value)
            return
        if type(value) is not Expr:
            value = assigned_value(value, self.dtype)
            # After `t[key] += x`, Python assigns the view to itself.
            if isinstance(value, Tensor) and view.writable and view.is_same(value.view):
                return
        node, leaves, _, time = value.parts
        if time < clock.now:
            value.require_fresh()
        assign_one(node, leaves, view, time == LIVE)


def expression_of(node: Node, leaves: tuple[Leaf, ...], mask: int, time: int) -> Expr:
    result = Expr()
    result.parts = node, leaves, mask, time
    return result


def _restored(array: Array, device: str, name: str | None) -> Tensor:
    view = transfer.copy_of(array, device)
    view.name = name
    return Tensor(view)


def scalar(element: Array, leaf_type: type[Scalar] = Scalar) -> Expr:
    """The present value of a 0-d array."""
    value = element[()]
    # NumPy's bool is the one scalar that `struct` cannot pack.
    leaf = leaf_type.of(bool(value) if isinstance(value, np.bool_) else value)
    return expression_of(scalar_node(value.dtype), (leaf,), 0, LIVE)


def assigned_value(value: Any, dtype: DType) -> Expr:
    """The right side of an item assignment, with Python's numbers converted as NumPy does it."""
    if isinstance(value, Expr):
        return value
    array = host_array(value, dtype if isinstance(value, int | float | list | tuple) else None)
    return Tensor(sharing.wrap(array)) if array.ndim else scalar(array)
