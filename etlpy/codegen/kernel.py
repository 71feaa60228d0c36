"""A kernel: the function that writes it, what its code depends on, and its run-time sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from operator import add
from typing import Any, NamedTuple, TypeVar

from etlpy.codegen.access import word_format
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.value import Value
from etlpy.graph.layout import Layout

# An `int` while planning, and a `Value` inside the kernel.
Number = TypeVar("Number", int, Value)


class Template(NamedTuple):
    """Everything that determines a kernel's code. Other sizes and scalars reuse it."""

    body: Callable[..., None]
    design: Hashable
    blank_sizes: tuple[Any, ...]
    operand_count: int

    @property
    def word_count(self) -> int:
        return len(list(_numbers(self.blank_sizes))) + 2 * self.operand_count

    def emit(self, code: Emitter, words: Iterable[Value]) -> None:
        remaining = iter(words)
        sizes = _filled(self.blank_sizes, remaining)
        offsets = list(islice(remaining, self.operand_count))
        self.body(code, self.design, sizes, list(map(add, remaining, offsets)))


@dataclass(frozen=True)
class Kernel:
    """`body(code, design, sizes, operands)` emits it.

    `sizes` is a nest of tuples of integers. The body gets the same nest with a `Value` in place of
    each integer, so the two sides cannot disagree about the order of arguments.
    """

    body: Callable[..., None]
    design: Hashable
    sizes: tuple[Any, ...]
    operands: Sequence[Layout]

    @property
    def template(self) -> Template:
        return Template(self.body, self.design, _filled(self.sizes, repeat(0)), len(self.operands))

    @property
    def size_words(self) -> list[int]:
        return [*_numbers(self.sizes), *(layout.offset for layout in self.operands)]

    @property
    def operand_format(self) -> str:
        return "".join(map(word_format, self.operands))


def _numbers(nest: Any) -> Iterator[int]:
    if isinstance(nest, tuple):
        for item in nest:
            yield from _numbers(item)
    else:
        yield nest


def _filled(nest: Any, values: Iterator[Any]) -> Any:
    if not isinstance(nest, tuple):
        return next(values)
    return getattr(nest, "_make", tuple)([_filled(item, values) for item in nest])


def unravel(index: Value, shape: Sequence[Value]) -> list[Value]:
    """The position of flat `index` in row-major `shape`."""
    position = []
    for extent in shape[:0:-1]:
        position.append(index % extent)
        index = index // extent
    return [index, *reversed(position)] if shape else []


def advanced(base: Value, position: Sequence[Value], strides: Sequence[Value]) -> Value:
    """The address at `position` along the leading axes."""
    for index, stride in zip(position, strides, strict=False):
        base = base + index * stride
    return base


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def ceil_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
