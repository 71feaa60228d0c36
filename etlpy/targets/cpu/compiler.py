"""Compiles emitted functions with Numba. All use of its private API for the CPU is here.

Importing Numba is slow, so this module is imported only when the disk cache misses.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import compiler, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from etlpy.codegen.emitter import Emitter

# For inline assembly, which Numba itself never emits.
binding.initialize_native_asmparser()


def compile_kernel(code: Emitter, name: str) -> tuple[str, bytes]:
    """The symbol and object code of a Numba function whose body is the emitted one."""
    code.function.attributes.add("alwaysinline")
    code.function.linkage = "linkonce_odr"
    # Numba keeps an intrinsic for ever, so it must not refer to the emitter and all its IR.
    declaration = code.function.ftype, code.function.name

    def call(context: Any, builder: ir.IRBuilder, signature: Any, words: Any) -> ir.Value:
        return builder.call(ir.Function(builder.module, *declaration), words)

    def typed(context: Any, words: Any, first: Any, last: Any) -> tuple[Any, Callable[..., Any]]:
        return types.int64(words, first, last), call

    body = intrinsic(typed)

    def kernel(words: int, first: int, last: int) -> int:
        return body(words, first, last)

    # Symbols from different processes meet in one engine, so the name must tell them apart.
    kernel.__qualname__ = name
    # Only native code calls a kernel, and each wrapper would compile its body again.
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    target = registry.cpu_target
    with global_compiler_lock:
        library = _new_library(name)
        result = compiler.compile_extra(
            *(target.typing_context, target.target_context, kernel),
            *((types.int64,) * 3, types.int64, flags, {}),
            library=library,
        )
        # `add_ir_module` would first optimise the body by itself, which only costs time.
        code.module.data_layout = library._final_module.data_layout
        library._final_module.link_in(binding.parse_assembly(str(code.module)))
        return result.fndesc.llvm_func_name, _object_code(library)


def compile_function(code: Emitter, name: str) -> tuple[str, bytes]:
    """The same for a function that C calls, and that so cannot have Numba's calling convention."""
    with global_compiler_lock:
        module = binding.parse_assembly(str(code.module))
        module.get_function(code.function.name).name = name
        library = _new_library(name)
        library.add_llvm_module(module)
        return name, _object_code(library)


def _new_library(name: str) -> Any:
    library = registry.cpu_target.target_context.codegen().create_library(name)
    library.enable_object_caching()
    return library


def _object_code(library: Any) -> bytes:
    _, _, (object_code, _) = library.serialize_using_object_code()
    return object_code
