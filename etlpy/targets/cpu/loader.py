"""Turns an emitted function into an address to call, without Numba if it is on disk."""

import os
from functools import cache
from typing import Any

from etlpy.codegen import cache as disk
from etlpy.targets.cpu.emitter import CpuEmitter

_addresses: dict[str, int] = {}


def load(code: CpuEmitter, is_kernel: bool = True) -> int:
    """A kernel has Numba's calling convention, and any other function has C's."""
    processor = code.processor
    name = disk.kernel_name(
        str(code.module), processor.name, sorted(processor.features), _toolchain()
    )

    def build() -> bytes:
        from etlpy.targets.cpu.compiler import compile_function, compile_kernel

        symbol, object_code = (compile_kernel if is_kernel else compile_function)(code, name)
        return symbol.encode() + b"\n" + object_code

    with disk.compiler_lock:
        if name not in _addresses:
            symbol, object_code = disk.compiled(name, build, counted=is_kernel).split(b"\n", 1)
            _addresses[name] = _link(symbol.decode(), object_code)
        return _addresses[name]


def _link(symbol: str, object_code: bytes) -> int:
    from llvmlite import binding

    engine = _engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return engine.get_function_address(symbol)


@cache
def _engine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    # Workers may still be spinning in this code while the interpreter exits: never free it.
    engine.close = lambda: None
    return engine


@cache
def _toolchain() -> tuple[object, ...]:
    from importlib.metadata import version

    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return version("numba"), version("llvmlite"), settings
