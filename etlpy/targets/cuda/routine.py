"""A CUDA kernel with its grid, ready to be loaded and launched."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache

from etlpy import thresholds
from etlpy.codegen import cache as disk
from etlpy.codegen.kernel import Kernel, Template
from etlpy.codegen.work import Runner
from etlpy.driver import gpu
from etlpy.integers import ceil_divide
from etlpy.targets.cuda.emitter import BLOCK_THREADS, CudaEmitter
from etlpy.targets.cuda.launching import launcher

_functions: dict[str, int] = {}


@dataclass(frozen=True)
class CudaRoutine:
    summary: str
    kernel: Kernel
    threads: int
    block: int = BLOCK_THREADS

    def source(self) -> str:
        return str(CudaEmitter.of(self.kernel.template).function)

    def load(self) -> Runner:
        kernel, blocks = self.kernel, ceil_divide(self.threads, self.block)
        function = _function(kernel.template)
        launch = launcher(function, blocks, self.block, kernel.size_words, kernel.operand_format)
        return kernel.runner(launch)


@lru_cache(thresholds.CACHE_ENTRIES)
def _function(template: Template) -> int:
    code = CudaEmitter.of(template, capability := gpu().compute_capability)
    name = disk.kernel_name(str(code.module), capability, _toolchain())

    def build() -> bytes:
        from etlpy.targets.cuda.compiler import assemble, compile_kernel

        symbol, ptx = compile_kernel(code, name, capability)
        return symbol.encode() + b"\n" + assemble(ptx, capability)

    with disk.compiler_lock:
        if name not in _functions:
            _functions[name] = gpu().load_function(*disk.compiled(name, build).split(b"\n", 1))
        return _functions[name]


@cache
def _toolchain() -> tuple[str, ...]:
    from importlib.metadata import version

    return version("numba-cuda"), version("cuda-bindings")
