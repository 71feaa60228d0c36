"""Recognises the few native functions that mistreat an array unless it is NumPy's own."""

import sys
from opcode import opname


def is_called_by(name: str) -> bool:
    """Whether the calling method was reached through a native function of this name."""
    frame = sys._getframe(1).f_back
    if frame is None:
        return False
    code = frame.f_code
    is_named = name in code.co_names or name in code.co_varnames or name in code.co_freevars
    # Native code has no frame, so the nearest one is in the middle of a call.
    return is_named and "CALL" in opname[code.co_code[frame.f_lasti]]
