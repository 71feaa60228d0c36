"""Operations on the bits of integers, and on truth values."""

import numpy as np

from etlpy.codegen.maths.floats import unsigned
from etlpy.codegen.value import Value, lesser, where
from etlpy.graph.dtypes import BOOL
from etlpy.ops.declare import elementwise

__all__ = [
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "invert",
    "left_shift",
    "right_shift",
    "bitwise_count",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
    "bitwise_not",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_right_shift",
]


@elementwise(np.bitwise_and, symbol="&")
def bitwise_and(x: Value, y: Value) -> Value:
    """`x & y`."""
    return x & y


@elementwise(np.bitwise_or, symbol="|")
def bitwise_or(x: Value, y: Value) -> Value:
    """`x | y`."""
    return x | y


@elementwise(np.bitwise_xor, symbol="^")
def bitwise_xor(x: Value, y: Value) -> Value:
    """`x ^ y`."""
    return x ^ y


@elementwise(np.invert, symbol="~")
def invert(x: Value) -> Value:
    """`~x`."""
    return ~x


@elementwise(np.left_shift, symbol="<<", cost=2)
def left_shift(x: Value, y: Value) -> Value:
    """`x << y`. A count that is negative or too large shifts every bit out."""
    return where(unsigned(y) < 8 * x.dtype.itemsize, x << y, 0)


@elementwise(np.right_shift, symbol=">>", cost=2)
def right_shift(x: Value, y: Value) -> Value:
    """`x >> y`, likewise."""
    width = 8 * x.dtype.itemsize
    if x.dtype.kind == "i":
        return x >> lesser(unsigned(y), width - 1).bits
    return where(y < width, x >> y, 0)


@elementwise(np.bitwise_count, cost=12)
def bitwise_count(x: Value) -> Value:
    """The number of ones in `abs(x)`."""
    width = 8 * x.dtype.itemsize
    each_byte = (1 << width) // 0xFF
    # Sum the bits in pairs, nibbles and bytes; a product then gathers the bytes in the top one.
    bits = unsigned(abs(x))
    pairs = bits - (bits >> 1 & each_byte * 0x55)
    nibbles = (pairs & each_byte * 0x33) + (pairs >> 2 & each_byte * 0x33)
    return (nibbles + (nibbles >> 4) & each_byte * 0x0F) * each_byte >> width - 8


@elementwise(np.logical_and, takes_complex=True)
def logical_and(x: Value, y: Value) -> Value:
    """Whether both are nonzero."""
    return x.astype(BOOL) & y.astype(BOOL)


@elementwise(np.logical_or, takes_complex=True)
def logical_or(x: Value, y: Value) -> Value:
    """Whether either is nonzero."""
    return x.astype(BOOL) | y.astype(BOOL)


@elementwise(np.logical_xor, takes_complex=True)
def logical_xor(x: Value, y: Value) -> Value:
    """Whether just one is nonzero."""
    return x.astype(BOOL) ^ y.astype(BOOL)


@elementwise(np.logical_not, takes_complex=True)
def logical_not(x: Value) -> Value:
    """Whether `x` is zero."""
    return x == 0


bitwise_not = bitwise_invert = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
