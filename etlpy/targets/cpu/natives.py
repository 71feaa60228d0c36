"""Emitted code as a built-in function, which is called in a tenth of the time that ctypes takes."""

import ctypes
from collections.abc import Callable
from typing import Any

from etlpy.targets.cpu import loader
from etlpy.targets.cpu.emitter import CpuEmitter

_METH_O = 8


def as_builtin(code: CpuEmitter) -> Callable[[bytes], Any]:
    """Its words are `None` and the one argument, and it returns a new reference."""
    definition = immortal_memory(64)
    name = definition + 32
    ctypes.memmove(name, b"launch", 6)
    address = loader.load(code, is_kernel=False)
    (ctypes.c_size_t * 3).from_address(definition)[:] = [name, address, _METH_O]
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))(definition, None, None)


def immortal_memory(byte_count: int) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    return prototype(("PyMem_RawCalloc", ctypes.pythonapi))(1, byte_count)
