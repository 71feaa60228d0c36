"""AVX-512's instructions on the fields of floats, each of which replaces half a dozen others."""

from etlpy.codegen.value import Value, llvm_constant
from etlpy.graph.dtypes import FLOAT32, INT8, INT16, INT32

_REGISTER_BYTES = 64
_CURRENT_ROUNDING = llvm_constant(4, INT32)
# Normalise to [0.75, 1.5), and give NaN for a negative number.
_SIGNIFICAND_MODE = llvm_constant(0b1111, INT32)
_INSTRUCTIONS = {
    "scale": ("scalef", ()),
    "exponent": ("getexp", ()),
    "significand": ("getmant", (_SIGNIFICAND_MODE,)),
}


def special(name: str, *operands: Value) -> Value | None:
    first = operands[0]
    lanes, size = first.lanes, first.lanes * first.dtype.itemsize
    if name not in _INSTRUCTIONS or size < 16 or lanes.bit_count() != 1:
        return None
    if size > _REGISTER_BYTES:
        halves = range(lanes // 2), range(lanes // 2, lanes)
        low, high = (special(name, *(each.shuffle(half) for each in operands)) for half in halves)
        assert low is not None
        return low.shuffle(range(lanes), high)

    mnemonic, modes = _INSTRUCTIONS[name]
    suffix = "ps" if first.dtype == FLOAT32 else "pd"
    every_lane = llvm_constant(-1, INT16 if lanes > 8 else INT8)
    arguments = [*(each.ir for each in operands), *modes, first.ir, every_lane]
    arguments += [_CURRENT_ROUNDING] * (size == _REGISTER_BYTES)
    function = f"llvm.x86.avx512.mask.{mnemonic}.{suffix}.{8 * size}"
    return first.like(first.code.call(function, first.ir.type, *arguments))
