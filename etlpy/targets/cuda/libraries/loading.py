"""What the bindings share: loading a library, and taking turns with its one handle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from etlpy.driver import INSTALL_HINT, gpu
from etlpy.errors import DeviceError
from etlpy.graph.dtypes import DType, is_bfloat16
from etlpy.graph.layout import CUDA
from etlpy.graph.node import Node
from etlpy.memory.pool import Block, pool_on

MOST_ELEMENTS = 2**31 - 1
# The later axes of a grid, which cuDNN gives to images, channels and heads, count in 16 bits.
MOST_BLOCKS = 2**16 - 1
# The first GPUs with bfloat16, and with cuDNN's attention.
AMPERE = (8, 0)

_DATA_TYPES = {
    "float32": 0,
    "float64": 1,
    "float16": 2,
    "complex64": 4,
    "complex128": 5,
    "bfloat16": 14,
}


class Library:
    """`with library as (api, handle):` has the handle to itself, on the current stream.

    The lock is the driver's: freeing memory takes that at any moment, so a second could deadlock.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], tuple[Any, Any]],
        set_stream: Callable[[Any, Any, int], object] = lambda api, *rest: api.set_stream(*rest),
    ) -> None:
        self._name, self._connect, self._set_stream = name, connect, set_stream
        self._connection: tuple[Any, Any] | None = None
        self._failure: str | None = None
        self._stream: int | None = None

    def obstacle(self) -> str | None:
        """Why it cannot be loaded, if it cannot."""
        with gpu().lock:
            if not (self._connection or self._failure):
                try:
                    self._connection = self._connect()
                # Each package has errors of its own, with no common base.
                except Exception as error:
                    self._failure = f"{self._name} cannot be loaded ({_cause(error)})"
        return self._failure and f"{self._failure}. {INSTALL_HINT}"

    def __enter__(self) -> tuple[Any, Any]:
        driver = gpu()
        assert self._connection is not None, "selection loads a library before it is used"
        driver.lock.acquire()
        try:
            if (stream := driver.stream) != self._stream:
                self._set_stream(*self._connection, stream)
                self._stream = stream
        except BaseException:
            driver.lock.release()
            raise
        return self._connection

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        gpu().lock.release()
        if isinstance(error, Exception) and not isinstance(error, DeviceError | MemoryError):
            raise DeviceError(f"{self._name} failed: {_cause(error)}") from error


def data_type(dtype: DType) -> int:
    """The `cudaDataType_t`."""
    return _DATA_TYPES[dtype.name]


def workspace(byte_count: int) -> Block:
    """Scratch memory for one call. The caller holds it until the call is queued."""
    return pool_on(CUDA).take(byte_count)


def has_bfloat16_factors(node: Node) -> bool:
    """Whether every operand is bfloat16, on a GPU whose tensor cores take that."""
    is_modern = gpu().compute_capability >= AMPERE
    return is_modern and all(is_bfloat16(each.dtype) for each in node.operands)


def needs_dtype(dtype: DType, names: tuple[str, ...]) -> str | None:
    """The objection of a library that computes only in the dtypes of these names."""
    if dtype.name in names:
        return None
    return f"it computes in {', '.join(names[:-1])} or {names[-1]}, not {dtype}"


def size_obstacle(node: Node) -> str | None:
    """The objection of a library that counts in 32 bits, and takes no empty array."""
    if all(0 < each.size <= MOST_ELEMENTS for each in (node, *node.operands)):
        return None
    return f"its arrays must have from 1 to {MOST_ELEMENTS:,} elements"


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
