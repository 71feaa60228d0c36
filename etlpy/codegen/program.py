"""The element-wise part of a kernel: straight-line code with no shapes in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from etlpy.codegen.value import Value
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.operation import Fold, Operation, Parameters, Signature


class Instruction(NamedTuple):
    operation: Operation
    operands: tuple[int, ...]
    signature: Signature
    parameters: Parameters

    @property
    def cost(self) -> int:
        """An operation declares its cost for real numbers."""
        is_complex = any(dtype.kind == "c" for dtype in self.signature)
        return self.operation.cost * (3 if is_complex else 1)


class Folding(NamedTuple):
    """A fold over as many results of a program as it has dtypes."""

    fold: Fold
    dtypes: tuple[DType, ...]
    ascending: bool
    """Whether its elements come in the order of their positions."""

    @property
    def state_dtypes(self) -> tuple[DType, ...]:
        return tuple(map(arithmetic, self.dtypes))

    @property
    def is_ordered(self) -> bool:
        return self.fold.is_ordered_for(self.dtypes[0])


@dataclass(frozen=True)
class Program:
    """Values are numbered in order: the inputs, then the result of each instruction."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]

    @property
    def cost(self) -> int:
        return sum(instruction.cost for instruction in self.instructions)

    @property
    def widest(self) -> int:
        """The bytes of the widest element that it computes with."""
        dtypes = [dtype for instruction in self.instructions for dtype in instruction.signature]
        return max((arithmetic(dtype).itemsize for dtype in dtypes), default=1)

    def emit(self, inputs: Sequence[Value], known: dict[int, Value] | None = None) -> list[Value]:
        """`known` has values that need not be computed, by number."""
        values = list(inputs)
        for operation, operands, signature, parameters in self.instructions:
            if known and len(values) in known:
                values.append(known[len(values)])
                continue
            assert operation.formula is not None
            arguments = [
                values[number].astype(dtype)
                for number, dtype in zip(operands, signature, strict=False)
            ]
            if operation.widens:
                arguments = [each.astype(arithmetic(each.dtype)) for each in arguments]
            # Rounding after every node is what makes a fused result equal NumPy's.
            values.append(operation.formula(*arguments, **dict(parameters)).astype(signature[-1]))
        return [values[number] for number in self.results]
