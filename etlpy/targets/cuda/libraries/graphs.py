"""cuDNN's graph interface, through which it offers its convolutions and its attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from etlpy import thresholds
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Shape
from etlpy.targets.cuda.libraries.loading import Library, workspace

_DATA_TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT"}


class Tensor(NamedTuple):
    shape: Shape
    strides: Shape
    """In elements."""


def _connect() -> tuple[Any, Any]:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # The frontend looks in fewer places, but finds a library that is already loaded.
    load_nvidia_dynamic_lib("cudnn")
    import cudnn

    return cudnn, cudnn.create_handle()


CUDNN = Library("cuDNN's frontend", _connect)


def runner(
    operation: Callable[..., Any],
    tensors: Sequence[Tensor],
    dtypes: tuple[DType, DType],
    refused: Sequence[str] = (),
    barred: Sequence[str] = (),
) -> Runner:
    """Builds `operation(graph, *operands)`. `tensors` and `dtypes` start with the result's.

    cuDNN's heuristics choose among the engines with no `refused` numerical note and no `barred`
    name. Timing the engines instead would let the bits vary between runs.
    """
    refused = [*refused, "REDUCED_PRECISION_REDUCTION"]
    with CUDNN as (api, handle):
        build = partial(_build, api, handle, operation, tensors, dtypes, barred)
        try:
            graph = build([*refused, "NONDETERMINISTIC"])
        except api.cudnnGraphNotSupportedError:
            graph = build(refused)
        byte_count = graph.get_workspace_size()

    def run(addresses: Sequence[int]) -> None:
        scratch = workspace(byte_count)
        with CUDNN as (_, handle):
            graph.execute(dict(enumerate(addresses, 1)), scratch.address, handle=handle)

    return run


def _build(
    api: Any,
    handle: Any,
    operation: Callable[..., Any],
    tensors: Sequence[Tensor],
    dtypes: tuple[DType, DType],
    barred: Sequence[str],
    refused: list[str],
) -> Any:
    written, stored = (getattr(api.data_type, _DATA_TYPES[each.name]) for each in dtypes)
    computed = api.data_type.FLOAT
    graph = api.pygraph(
        io_data_type=stored,
        intermediate_data_type=computed,
        compute_data_type=computed,
        handle=handle,
    )
    operands = [
        graph.tensor(dim=list(shape), stride=list(strides), data_type=stored, uid=number)
        for number, (shape, strides) in enumerate(tensors[1:], 2)
    ]
    result = operation(graph, *operands)
    result.set_output(True).set_data_type(written).set_uid(1)
    result.set_dim(list(tensors[0].shape)).set_stride(list(tensors[0].strides))
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([api.heur_mode.A, api.heur_mode.FALLBACK])
    graph.deselect_numeric_notes([getattr(api.numerical_note, name) for name in refused])
    graph.deselect_engines(list(barred))
    graph.deselect_workspace_greater_than(
        int(gpu().memory_bytes * thresholds.CUDNN_WORKSPACE_SHARE)
    )
    graph.check_support()
    graph.build_plans()
    return graph
