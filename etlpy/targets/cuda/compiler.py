"""Compiles emitted functions with numba.cuda. All use of its private API is here.

It needs no GPU. Importing it is slow, so this module is imported only when the disk cache misses.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from etlpy.targets.cuda.emitter import CudaEmitter


@contextmanager
def _removed_numpy_names() -> Iterator[None]:
    # numba-cuda 0.30 registers an overload of np.row_stack, which NumPy 2.5 no longer has.
    missing = "row_stack" not in vars(np)
    vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))
    try:
        yield
    finally:
        if missing:
            del vars(np)["row_stack"]


with _removed_numpy_names():
    import numba.cuda.np.arrayobj  # noqa: F401
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba.cuda import cgutils, compiler, types
    from numba.cuda.cudadrv import nvvm
    from numba.cuda.extending import intrinsic


def compile_kernel(code: CudaEmitter, name: str, capability: tuple[int, ...]) -> tuple[str, str]:
    """The symbol and PTX of a numba.cuda kernel whose body is the emitted function."""
    # Numba keeps an intrinsic for ever, so it must not refer to the emitter and all its IR.
    declaration = code.function.ftype, code.function.name

    def call(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        body = ir.Function(builder.module, *declaration)
        return builder.call(body, cgutils.unpack_tuple(builder, arguments[0]))

    def typed(context: Any, words: Any) -> tuple[Any, Callable[..., Any]]:
        return types.int64(words), call

    body = intrinsic(typed)

    def kernel(words: tuple[int, ...]) -> None:
        body(words)

    kernel.__qualname__ = name
    words = types.UniTuple(types.int64, len(code.words))
    result = compiler.compile_cuda(kernel, types.void, (words,), cc=capability)
    entry = result.library.get_function(result.fndesc.llvm_func_name)
    compiler.kernel_fixup(entry, debug=False)
    nvvm.set_launch_bounds(entry, code.most_threads)
    if code.cluster > 1:
        note = entry.module.add_metadata([entry, "cluster_dim_x", ir.IntType(32)(code.cluster)])
        entry.module.get_named_metadata("nvvm.annotations").add(note)

    code.function.attributes.add("alwaysinline")
    code.function.linkage = "linkonce_odr"
    code.module.triple, code.module.data_layout = entry.module.triple, entry.module.data_layout
    nvvm.add_ir_version(code.module)
    # numba.cuda's public functions cannot turn off the contraction of a * b + c into an FMA.
    unit = nvvm.CompilationUnit({"arch": "compute_{}{}".format(*capability), "fma": False})
    for module in (entry.module, code.module):
        unit.add_module(nvvm.llvm_replace(str(module)).encode())
    return entry.name, unit.compile().decode().rstrip("\0")


def assemble(ptx: str, capability: tuple[int, ...]) -> bytes:
    """Machine code loads under any driver of its major version, while PTX needs a recent one."""
    options = LinkerOptions(arch="sm_{}{}".format(*capability), fma=False)
    return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)
