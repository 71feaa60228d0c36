"""Conversions for bfloat16, which is the upper half of a float32."""

from etlpy.codegen.value import Value, where
from etlpy.graph.dtypes import FLOAT32, UINT16, UINT32, DType

_EXTRA_BITS = 16
_QUIET_BIT = 1 << 22


def widen(short: Value) -> Value:
    return (short.view(UINT16).astype(UINT32) << _EXTRA_BITS).view(FLOAT32)


def narrow(single: Value, dtype: DType) -> Value:
    bits = single.view(UINT32)
    to_even = (bits >> _EXTRA_BITS & 1) + ((1 << _EXTRA_BITS - 1) - 1)
    # Rounding could carry a NaN into the sign, or leave an infinity of it.
    rounded = where(single != single, bits | _QUIET_BIT, bits + to_even)
    return (rounded >> _EXTRA_BITS).astype(UINT16).view(dtype)
