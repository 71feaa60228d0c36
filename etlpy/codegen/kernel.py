"""A kernel: the function that writes it, what its code depends on, and its run-time sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple, TypeVar

from etlpy.codegen.access import COMPLEX_WORDS, word_format
from etlpy.codegen.complex import Complex
from etlpy.codegen.emitter import Emitter
from etlpy.codegen.value import Value
from etlpy.codegen.work import Runner
from etlpy.graph.dtypes import FLOAT64
from etlpy.graph.layout import Layout

# An `int` while planning, and a `Value` inside the kernel.
Number = TypeVar("Number", int, Value)


class Template(NamedTuple):
    """Everything that determines a kernel's code. Other sizes and scalars reuse it."""

    body: Callable[..., None]
    design: Hashable
    blank_sizes: tuple[Any, ...]
    complex_scalars: tuple[bool, ...]
    """Whether each operand is one, and so takes two words."""

    @property
    def word_count(self) -> int:
        operand_words = sum(2 + is_complex for is_complex in self.complex_scalars)
        return len(list(_numbers(self.blank_sizes))) + operand_words

    def emit(self, code: Emitter, words: Iterable[Value]) -> None:
        remaining = iter(words)
        sizes = _filled(self.blank_sizes, remaining)
        offsets = list(islice(remaining, len(self.complex_scalars)))
        operands = [
            Complex(*(word.view(FLOAT64) for word in islice(remaining, 2)))
            if is_complex
            else next(remaining) + offset
            for is_complex, offset in zip(self.complex_scalars, offsets, strict=True)
        ]
        self.body(code, self.design, sizes, operands)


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
        return Template(
            self.body, self.design, _filled(self.sizes, repeat(0)), self._complex_scalars
        )

    @property
    def size_words(self) -> list[int]:
        return [*_numbers(self.sizes), *(layout.offset for layout in self.operands)]

    @property
    def operand_format(self) -> str:
        return "".join(map(word_format, self.operands))

    def runner(self, launch: Runner) -> Runner:
        """From a function of the operands' words, the same function of the operands."""
        complex_scalars = self._complex_scalars
        if not any(complex_scalars):
            return launch

        def run(operands: Sequence[Any]) -> object:
            words: list[Any] = []
            for operand, is_complex in zip(operands, complex_scalars, strict=True):
                words += (operand.real, operand.imag) if is_complex else (operand,)
            return launch(words)

        return run

    @property
    def _complex_scalars(self) -> tuple[bool, ...]:
        return tuple(word_format(layout) == COMPLEX_WORDS for layout in self.operands)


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
