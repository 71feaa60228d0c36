"""Small kernels that prepare or finish a library's work. Each takes the addresses of its arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from etlpy.codegen.program import Instruction, Program
from etlpy.codegen.work import Runner, Work
from etlpy.graph.dtypes import FLOAT64, part_of
from etlpy.graph.layout import CUDA, Layout
from etlpy.graph.node import constant_node
from etlpy.graph.operation import Operation, unchanged
from etlpy.targets.cuda import maps
from etlpy.targets.cuda.libraries.binding import broadcast

_COPY = Program((), (0,))
_SCALE = Operation("scale", unchanged, formula=lambda x, factor: x * factor)


def copier(target: Layout, source: Layout) -> Runner:
    """Takes the target's address, then the source's."""
    return maps.lower(Work(_COPY, (target,), (source,), (0, 1))).load()


def mapper(operation: Operation, layout: Layout) -> Runner:
    """Applies an operation of one operand. Takes the target's address, then the source's."""
    program = Program((Instruction(operation, (0,), (layout.dtype,) * 2, ()),), (1,))
    return maps.lower(Work(program, (layout,), (layout,), (0, 1))).load()


def filler(target: Layout, number: float) -> Callable[[int], object]:
    """Sets every element to `number`."""
    copy = copier(target, _constant(number, target))
    return lambda address: copy([address, 0])


def scaler(target: Layout, factor: float) -> Callable[[int], object]:
    """Multiplies a packed complex array by a real number, in place."""
    part = part_of(target.dtype)
    parts = replace(Layout.packed((2 * target.size,), part, CUDA), alignment=target.alignment)
    program = Program((Instruction(_SCALE, (0, 1), (part,) * 3, ()),), (2,))
    work = Work(program, (parts,), (parts, _constant(factor, parts)), (0, 0, 1), in_place=True)
    scale = maps.lower(work).load()
    return lambda address: scale([address, address, 0])


def _constant(number: float, like: Layout) -> Layout:
    return broadcast(constant_node(number, FLOAT64, 0).layout, like.shape)
