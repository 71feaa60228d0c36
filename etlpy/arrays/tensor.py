"""`Tensor`, the expression that is one view of memory, and the methods of `Expr` that give one."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays import transfer
from etlpy.arrays.expression import LIVE, Expr, scalar
from etlpy.arrays.foreign import host_array, is_on_gpu, view_of
from etlpy.evaluator.context import recorded
from etlpy.evaluator.execution import evaluate
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node
from etlpy.memory import dlpack, exchange, sharing
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Guard
from etlpy.memory.history import clock
from etlpy.memory.leaves import View

__all__ = ["Tensor"]

_PYTHON_VALUES = (int, float, list, tuple)


class Tensor(Expr):
    """An array in memory that it owns or shares. Make one with `asarray`, `array` or `zeros`."""

    __slots__ = ()
    parts: tuple[Node, tuple[View], int, int]

    def __init__(self, view: View) -> None:
        self.parts = view.node, (view,), view.mask, LIVE
        view.tensor = ref(self)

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

    def __dlpack__(  # type: ignore[override]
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
        if self.device != CPU:
            details.append(f"device={self.device!r}")
        if self.name is not None:
            details.append(f"name={self.name!r}")
        return f"tensor({', '.join(details)})"

    def __str__(self) -> str:
        return str(self.peek())

    def __reduce__(self) -> tuple[Any, ...]:
        guard = self.leaf.storage.guard
        kept = guard if guard and guard.covers(self.leaf) else None
        return _restored, (self.peek().copy("K"), self.device, self.name, kept)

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


def eval(self: Expr) -> Tensor:
    """Compute the value into a new tensor."""
    node, leaves, _, time = self.parts
    if time < clock.now:
        self.require_fresh()
    return Tensor(evaluate(node, leaves, time == LIVE))


def copy(self: Expr, order: str = "C") -> Tensor:
    """A new tensor, computed at once: row-major, column-major ("F") or as it lies ("K")."""
    if order == "K":
        return self.eval()
    if order not in ("C", "F"):
        raise ValueError(f"copy: order must be 'C', 'F' or 'K', not {order!r}.")
    axes = range(self.ndim)[:: 1 if order == "C" else -1]
    result = Tensor(transfer.allocate(self.shape, self.dtype, self.device, axes))
    result[...] = self
    return result


def to(self: Expr, device: str) -> Tensor:
    """A new tensor with the same elements, whose home is `device`."""
    if transfer.checked_device(device) == self.device:
        return self.eval()
    return Tensor(transfer.copy_of(self.peek(), device))


def _operands(self: Expr) -> tuple[Any, ...]:
    """The tensors, scalars and subexpressions that the root was built from."""

    def operand(node: Node) -> Any:
        if node.operands or node.slot is None:
            return self.derived(node, self.leaves)
        leaf = self.leaves[node.slot]
        if not isinstance(leaf, View):
            return leaf.argument
        tensor = leaf.tensor and leaf.tensor()
        return Tensor(leaf) if tensor is None else tensor

    return tuple(map(operand, self.node.operands))


def assigned_value(value: Any, dtype: DType) -> Expr:
    """The right side of an item assignment, with Python's numbers converted as NumPy does it."""
    if isinstance(value, Expr):
        return value
    is_python = isinstance(value, _PYTHON_VALUES) or type(value) is complex
    if not is_python and is_on_gpu(value):
        return Tensor(view_of(value))
    array = host_array(value, dtype if is_python else None)
    return Tensor(sharing.wrap(array)) if array.ndim else scalar(array)


def refuse_while_recording() -> None:
    if recorded.get() is not None:
        raise RuntimeError(
            "A value cannot be read inside record(), nor used as a mask or in a slice: calling the "
            "recording would not read it again. Keep its tensor, and read that after the block."
        )


def _restored(array: Array, device: str, name: str | None, guard: Guard | None) -> Tensor:
    view = transfer.copy_of(array, device)
    view.name = name
    if guard:
        view.storage.protect(guard)
    return Tensor(view)


Expr.eval, Expr.copy, Expr.to = eval, copy, to
Expr.operands = property(_operands)  # type: ignore[assignment]
