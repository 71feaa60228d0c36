"""Each library, used as its expert would use it.

A peer binds a case to one function without arguments that computes it and returns the result, so
the harness costs every peer the same two Python calls.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from bench import shortcuts, tracing
from bench.case import TO_NHWC, Array, Case, Operand, Shape, Unsupported
from bench.cases import LAYERS, LIBRARY, images
from bench.layers import in_numpy, vocabulary
from bench.namespace import namespace, torch_namespace, writing_into
from bench.oracle import NUMPY, after_calls
from bench.shortcuts import Shortcuts

Call = Callable[[], Array]


class Peer:
    module: str
    devices: tuple[str, ...] = ("cpu", "cuda")

    def __init__(self, device: str) -> None:
        self.device = device
        self.library: Any = import_module(self.module)

    def upload(self, array: np.ndarray) -> Array:
        return array

    def download(self, result: Array) -> np.ndarray:
        return np.asarray(result)

    def adopt_destination(self, blank: np.ndarray) -> Array:
        return self.upload(blank)

    def view(self, array: Array, axes: Shape) -> Array:
        """The same memory with its axes permuted."""
        return array.transpose(*axes)

    def lay_out(self, stored: Array, operand: Operand) -> Array:
        return operand.view(stored)

    def poison(self, destination: Array, value: float) -> None:
        destination.fill(value)

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        raise NotImplementedError

    def wait(self, result: Array) -> None:
        """Return once `result`, and all that was started before it, is computed."""

    def temporary_bytes(self, case: Case, y: Array, operands: list[Array]) -> int | None:
        return None


class Etlpy(Peer):
    """The public API, building the expression on every call."""

    module = "etlpy"

    def upload(self, array: np.ndarray) -> Array:
        etl = self.library
        return etl.array(array, device="cuda") if self.device == "cuda" else etl.asarray(array)

    def download(self, result: Array) -> np.ndarray:
        return result.numpy() if isinstance(result, self.library.Expr) else np.asarray(result)

    def adopt_destination(self, blank: np.ndarray) -> Array:
        return self.library.empty(blank.shape, dtype=blank.dtype, device=self.device)

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        etl, formula = self.library, case.compute
        arguments = (self.namespace(case), *operands)
        assign_all, destinations = etl.assign, tuple(operands[: case.outputs])

        def evaluate() -> Array:
            value = formula(*arguments)
            # A reduction to a scalar has been computed already.
            return value.eval() if type(value) is etl.Expr and case.shape else value

        def assign() -> Array:
            y[...] = formula(*arguments)
            return y

        def update() -> Array:
            assign_all(destinations, formula(*arguments))
            return y

        # A reduction to a scalar is computed at once, so users never assign it. Nor a utility.
        updates_itself = case.group in ("utility", "recorded") or case.interface == "compound"
        is_assigned = case.shape and not updates_itself
        call = assign if is_assigned else lambda: formula(*arguments)
        if case.interface == "fuse":
            fused, arrays = etl.fuse(partial(formula, NUMPY)), [x.numpy() for x in operands]
            return lambda: fused(*arrays)
        if case.interface == "record":
            changed = [(x, x.copy()) for x in operands if case.in_place]
            with etl.record() as step:
                result = call()
            for operand, before in changed:  # recording has run the step once
                operand[...] = before
            return lambda: (step(), result)[1]
        return update if case.outputs > 1 else evaluate if case.interface == "eval" else call

    def namespace(self, case: Case) -> Any:
        """The package, with the names that only NumPy's own functions reach."""
        lazy = import_module("etlpy.arrays.dispatch").LAZY_FUNCTIONS
        names = {function.__name__: own for function, own in lazy.items()}
        stored = self.library.Expr.eval if case.interface == "eval" else lambda view: view
        return SimpleNamespace(**names | vars(self.library), stored=stored)

    def wait(self, result: Array) -> None:
        if self.device == "cuda":
            self.library.synchronize()

    def temporary_bytes(self, case: Case, y: Array, operands: list[Array]) -> int | None:
        if not case.shape or case.outputs > 1 or case.is_generated:
            return None
        return self.library.explain(
            y, case.compute(self.namespace(case), *operands)
        ).temporary_bytes


def is_one_ufunc(case: Case) -> bool:
    """Whether a generated case is a call that can write to a destination, and is given one."""
    if case.calls != 1 or case.interface not in ("assign", "record"):
        return False
    return isinstance(getattr(NUMPY, case.formula.operation, None), np.ufunc)


def eager(case: Case, xp: Any, y: Array, operands: list[Array], known: Shortcuts) -> Call:
    """The library's own call for the whole formula if one is `known`, else one call at a time."""
    if shortcut := known.get(case.formula):
        return lambda: shortcut(*operands)
    if case.outputs > 1:
        raise Unsupported  # a dozen passes over memory are no rival to one
    if is_one_ufunc(case) or (case.group == "lone" and case.shape):
        with suppress(TypeError):  # some of PyTorch's functions take no `out`
            case.compute(writing := writing_into(xp, y), *operands)
            xp = writing
    formula, arguments = case.compute, (xp, *operands)
    if case.group == "strided":  # a result left transposed would have skipped the work
        return lambda: xp.row_major(formula(*arguments))
    return lambda: formula(*arguments)


class Numpy(Peer):
    module = "numpy"
    devices = ("cpu",)

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        if case.memory_format:
            raise Unsupported  # it has no pooling or convolution of its own
        if case.group in LIBRARY:
            return eager(case, import_module("bench.spellings"), y, operands, {})
        if case.is_generated:
            return eager(case, NUMPY, y, operands, {})
        threads = len(os.sched_getaffinity(0))
        pool = ThreadPoolExecutor(threads)

        def threaded_copy(x: Array) -> Array:
            list(pool.map(np.copyto, np.array_split(y, threads), np.array_split(x, threads)))
            return y

        xp = namespace(np, y, copy=threaded_copy, **vocabulary(in_numpy))
        return eager(case, xp, y, operands, shortcuts.of_numpy(y))


class Numexpr(Peer):
    module = "numexpr"
    devices = ("cpu",)

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        known_dtype = case.dtype in ("int32", "int64", "float32", "float64")
        if case.flops or case.group in LAYERS or not known_dtype:
            raise Unsupported
        term = tracing.trace(case.compute, operands)
        # Scalars are arguments: written into the text they would promote float32 to float64.
        values = [np.asarray(x, getattr(x, "dtype", case.dtype)) for x in term.values.values()]
        kinds = map(self.library.necompiler.getType, values)
        program = self.library.NumExpr(term.text, list(zip(term.values, kinds, strict=True)))
        return lambda: program(*values, out=y, ex_uses_vml=self.library.use_vml)


class Torch(Peer):
    module = "torch"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.library.set_float32_matmul_precision("highest")
        self.library.backends.cudnn.allow_tf32 = False
        self.library.backends.cudnn.benchmark = True
        self.layers = import_module("bench.layers.in_torch")
        self.inference = self.library.inference_mode()
        self.inference.__enter__()  # for the life of the process

    def upload(self, array: np.ndarray) -> Array:
        if array.dtype == bfloat16:
            return self.upload(array.view("int16")).view(self.library.bfloat16)
        return self.library.from_numpy(array).to(self.device)

    def download(self, result: Array) -> np.ndarray:
        if result.dtype == self.library.bfloat16:
            return self.download(result.view(self.library.int16)).view(bfloat16)
        return result.cpu().numpy()

    def view(self, array: Array, axes: Shape) -> Array:
        return array.permute(axes)

    def poison(self, destination: Array, value: float) -> None:
        destination.fill_(value)

    def as_saved(self, case: Case, operands: list[Array]) -> list[Array]:
        """The operands, with what autograd would have saved from a forward pass."""
        if case.formula is not images.max_pool_backward:
            return operands
        x, _, error = operands
        return [x, self.layers.max_pool_winners(x, **case.settings), error]

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        torch = self.library
        in_place = {} if case.is_generated else {"out": y, "relu": torch.relu_, "copy": y.copy_}
        xp = torch_namespace(torch, **{"relu": torch.relu} | in_place, **vocabulary(self.layers))
        known = shortcuts.of_torch(torch, self.device)
        return eager(case, xp, y, self.as_saved(case, operands), known)

    def wait(self, result: Array) -> None:
        if self.device == "cuda":
            self.library.cuda.synchronize()

    def in_double(self, case: Case, operands: list[Array], calls: int) -> Array:
        """The oracle's result, in milliseconds on a GPU where NumPy takes seconds."""
        torch = self.library
        torch.backends.cudnn.benchmark = False
        if case.gives != "int64":  # an argmax depends on rounding
            wider = {torch.complex64: torch.complex128}
            wider |= dict.fromkeys((torch.float16, torch.float32), torch.float64)
            operands = [x.to(wider.get(x.dtype, x.dtype)) for x in operands]
        xp = torch_namespace(torch, relu=torch.relu, copy=torch.clone, **vocabulary(self.layers))
        result = after_calls(case, xp, self.as_saved(case, operands), calls)
        return result.permute(TO_NHWC) if case.channels_last(case.shape) else result


class TorchCompile(Torch):
    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        torch, formula, operands = self.library, case.compute, self.as_saved(case, operands)
        xp = torch_namespace(torch, relu=torch.relu, copy=torch.clone, **vocabulary(self.layers))
        layout = torch.channels_last if case.channels_last(case.shape) else torch.contiguous_format

        def compute(*tensors: Array) -> Array:
            result = formula(xp, *tensors)
            return result if case.is_generated else result.contiguous(memory_format=layout)

        def update(*tensors: Array) -> Array:
            values = formula(xp, *tensors) if case.outputs > 1 else [formula(xp, *tensors)]
            for tensor, value in zip(tensors, values, strict=False):
                tensor.copy_(value)
            return tensors[0]

        torch.compiler.reset()  # no guards of earlier cases to check, no recompile limit to reach
        compiled = torch.compile(
            update if case.in_place else compute,
            fullgraph=True,
            dynamic=False,
            options={"autotune_local_cache": False},  # forget tuning done on a busy GPU
        )
        return lambda: compiled(*operands)


class TorchGraphs(Torch):
    """Eager PyTorch, captured as a CUDA graph. Only a training step is run so."""

    devices = ("cuda",)


class Jax(Peer):
    module = "jax"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.library.config.update("jax_platforms", device)
        self.library.config.update("jax_enable_x64", True)
        self.library.config.update("jax_default_matmul_precision", "highest")
        self.library.config.update("jax_cpu_enable_async_dispatch", False)  # saves a thread switch

    def upload(self, array: np.ndarray) -> Array:
        return self.library.numpy.array(array)

    def view(self, array: Array, axes: Shape) -> Array:
        """There are no views, so the layers are told where the channels are."""
        return array

    def lay_out(self, stored: Array, operand: Operand) -> Array:
        """The compiled function takes the views."""
        return stored

    def poison(self, destination: Array, value: float) -> None:
        """Results are new arrays."""

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        jax = self.library
        layers = import_module("bench.layers.in_jax").Layers(case.memory_format == "NHWC")
        native = {name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softplus")}
        xp = namespace(jax.numpy, stored=jax.numpy.copy, **native, **vocabulary(layers))
        formula, destination = case.compute, Operand(case.shape, case.result_dtype, case.order)

        def compute(*stored: Array) -> Array:
            views = map(Operand.view, case.operands, stored)
            return destination.view(formula(xp, *views))  # a transpose is its own inverse

        donated = range(case.outputs) if case.in_place else ()
        compiled = jax.jit(compute, donate_argnums=donated)

        def update() -> Array:
            operands[0] = compiled(*operands)
            return operands[0]

        def update_all() -> Array:
            operands[: case.outputs] = compiled(*operands)
            return operands[0]

        if case.outputs > 1:
            return update_all
        return update if case.in_place else lambda: compiled(*operands)

    def wait(self, result: Array) -> None:
        result.block_until_ready()


class Cupy(Peer):
    module = "cupy"
    devices = ("cuda",)

    def upload(self, array: np.ndarray) -> Array:
        return self.library.asarray(array)

    def download(self, result: Array) -> np.ndarray:
        return result.get()

    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        if case.memory_format or case.group in ("layer", "attention"):
            raise Unsupported  # of the layers, it has only the products
        xp = namespace(self.library, y)
        if case.is_generated:
            xp = namespace(self.library, erf=import_module("cupyx.scipy.special").erf)
        return eager(case, xp, y, operands, {})

    def wait(self, result: Array) -> None:
        self.library.cuda.runtime.deviceSynchronize()


class CupyFuse(Cupy):
    def bind(self, case: Case, y: Array, operands: list[Array]) -> Call:
        maps = "elementwise", "bandwidth", "tiny", "transcendental", "dtypes", "generated"
        if case.group not in maps:
            raise Unsupported  # it is made for element-wise work
        xp, formula = namespace(self.library), case.compute

        def compute(*arrays: Array) -> Array:
            return formula(xp, *arrays)

        def overwrite(*arrays: Array) -> None:
            arrays[0][...] = formula(xp, *arrays)

        fused = self.library.fuse(kernel_name="fused")(overwrite if case.in_place else compute)

        def update() -> Array:
            fused(*operands)
            return y

        return update if case.in_place else lambda: fused(*operands)


PEERS: dict[str, type[Peer]] = {
    "etlpy": Etlpy,
    "numpy": Numpy,
    "numexpr": Numexpr,
    "torch": Torch,
    "torch.compile": TorchCompile,
    "torch.graphs": TorchGraphs,
    "jax": Jax,
    "cupy": Cupy,
    "cupy.fuse": CupyFuse,
}
