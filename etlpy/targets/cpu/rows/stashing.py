"""Keeps a row of costly values on the stack between sweeps, such as the weights of a softmax."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from etlpy.codegen.rows import Rows
from etlpy.codegen.sweeps import STASH_BYTES, Design, Stage, stage_operands
from etlpy.codegen.work import Sweep
from etlpy.graph.dtypes import DType

_STASHED_COST = 8
_MOST_STASHES = 2


def with_stashes(design: Design, rows: Rows, slots: Sequence[int]) -> Design:
    stages, dtypes = list(design.stages), list[DType]()
    identities: dict[object, int] = {}
    first_seen: dict[int, tuple[int, int]] = {}
    carried = 0
    for now, (sweep, stage_slots) in enumerate(
        zip(rows.sweeps, stage_operands(design, slots), strict=True)
    ):
        shape = rows.row_shape(sweep)
        inputs = [
            *range(carried),
            *zip(stage_slots[len(sweep.outputs) :], sweep.inputs, strict=True),
        ]
        elements = shape[0] * stages[now].lanes if design.across else shape[0] + stages[now].lanes
        for number, identity, dtype in _costly_values(sweep, inputs, carried, identities):
            then, earlier_number = first_seen.setdefault(identity, (now, number))
            fits = len(shape) == 1 and elements * dtype.itemsize <= STASH_BYTES
            if then < now and fits and len(dtypes) < _MOST_STASHES:
                stages[then] = _keeping(stages[then], earlier_number, len(dtypes))
                recalls = (*stages[now].recalls, (number, len(dtypes)))
                stages[now] = stages[now]._replace(recalls=recalls)
                dtypes.append(dtype)
        carried += sum(len(folding.dtypes) for folding in sweep.foldings)
    return design._replace(stages=tuple(stages), stashes=tuple(dtypes))


def _costly_values(
    sweep: Sweep, inputs: Sequence[object], carried: int, identities: dict[object, int]
) -> Iterator[tuple[int, int, DType]]:
    """Each with its number in the program, and a number that equal values share among sweeps."""
    values = [identities.setdefault(each, len(identities)) for each in inputs]
    varies = [False] * carried + [layout.strides[-1] != 0 for layout in sweep.inputs]
    for instruction in sweep.program.instructions:
        key = instruction._replace(operands=tuple(values[each] for each in instruction.operands))
        values.append(identities.setdefault(key, len(identities)))
        varies.append(any(varies[each] for each in instruction.operands))
        dtype = instruction.signature[-1]
        if varies[-1] and instruction.operation.cost >= _STASHED_COST and dtype.kind == "f":
            yield len(values) - 1, values[-1], dtype


def _keeping(stage: Stage, number: int, stash: int) -> Stage:
    program = stage.mapping.program
    mapping = stage.mapping._replace(program=replace(program, results=(*program.results, number)))
    return stage._replace(mapping=mapping, keeps=(*stage.keeps, stash))
