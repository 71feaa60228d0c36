"""How each of etlpy's operations is written, in NumPy's spelling.

`{x}` is the operand, which may be an expression. The other fields are filled with new operands or
with settings that suit its shape.
"""

import inspect
import re

import etlpy as etl
from etlpy.arrays.dispatch import LAZY_FUNCTIONS, LAZY_UFUNCS
from etlpy.ops.declare import ELEMENTWISE


def plain_call(name: str) -> str:
    parameters = inspect.signature(getattr(etl, name)).parameters.values()
    others = sum(each.default is each.empty for each in parameters) - 1
    return f"xp.{name}({{x}}{', {y}' * others})"


def each(template: str, names: str) -> dict[str, str]:
    return {name: template.replace("@", name) for name in names.split()}


OPERATORS = (
    *(f"({{x}} {symbol} {{y}})" for symbol in "++--**/"),
    *("({x} * {number})", "({number} * {x})", "({x} + {number})", "({number} - {x})"),
)
MAPS = {
    **{name: plain_call(name) for name in ELEMENTWISE},
    **each("xp.@({x})", "angle nan_to_num"),
    **each("xp.@({x}, 2)", "round around"),
    **each("xp.add(*xp.@({x}))", "frexp modf"),
    "divmod": "xp.add(*xp.divmod({x}, {y}))",
    "where": "xp.where({x} > {y}, {y}, {y})",
    "ldexp": "xp.ldexp({x}, {exponents})",
    "clip": "xp.clip({x}, 1, 2)",
    "isclose": "xp.isclose({x}, {y})",
    "astype": "xp.astype({x}, '{dtype}')",
}
# These round differently in each library, so the oracle computes them in a wider dtype.
SUMS = {
    **each("xp.@({x}, axis={axes})", "sum mean var std nansum nanmean norm"),
    **each("xp.@({x}, {matrix})", "matmul dot"),
    **each("xp.@({x})", "fft ifft fft2 ifft2"),
    "cumsum": "xp.cumsum({x}, axis={axis})",
    "trace": "xp.trace({x})",
    "tensordot": "xp.tensordot({x}, {matrix}, 1)",
    "einsum": "xp.einsum('...i,...i->...', {x}, {same})",
}
REDUCTIONS = {
    **each("xp.@({x}, axis={axes})", "prod min max amin amax nanmin nanmax argmin argmax"),
    **each("xp.@({x}, axis={axes})", "any all count_nonzero"),
    "cumprod": "xp.cumprod({x}, axis={axis})",
}
# A view alone would be no work, so its elements are stored in row-major order.
VIEWS = {
    **each("xp.stored(xp.@({x}))", "transpose matrix_transpose squeeze diagonal ravel real imag"),
    **each("xp.stored(xp.@({x}, 0, -1))", "swapaxes moveaxis"),
    "flip": "xp.stored(xp.flip({x}, ({axis},)))",
    "expand_dims": "xp.stored(xp.expand_dims({x}, {axis}))",
    "reshape": "xp.stored(xp.reshape({x}, {reversed_shape}))",
    "broadcast_to": "xp.stored(xp.broadcast_to({x}, (2, *{shape})))",
    "sliding_window_view": "xp.stored(xp.sliding_window_view({x}, 3, {axis}))",
}
JOINS = {
    **each("xp.@([{x}, {same}], axis={axis})", "concatenate stack"),
    **each("xp.@({x})", "tril triu"),
    "split": "xp.concatenate(xp.split({x}, [1], {axis})[::-1], {axis})",
    "array_split": "xp.concatenate(xp.array_split({x}, 2, {axis})[::-1], {axis})",
    "roll": "xp.roll({x}, 1, {axis})",
    "pad": "xp.pad({x}, 1)",
    "tile": "xp.tile({x}, (2,))",
    "repeat": "xp.repeat({x}, 2, axis={axis})",
    "take": "xp.take({x}, {indices}, axis={axis})",
    "outer": "xp.outer({x}, {short})",
    "cross": "xp.cross({x}, {same})",
}
# These give their result at once, so it is not assigned or recorded.
IMMEDIATE = {
    **each("xp.@({x})", "zeros_like ones_like"),
    "full_like": "xp.full_like({x}, 2)",
    "array_equal": "xp.array_equal({x}, {x})",
    "nonzero": "xp.sum(xp.nonzero({x})[0])",
}
WHOLE_ARRAYS = SUMS | REDUCTIONS | VIEWS | JOINS
TEMPLATES = MAPS | WHOLE_ARRAYS | IMMEDIATE

# NumPy has no call for these, which etlpy defines for real numbers.
COMPOSED = {name for name, (_, ufunc) in ELEMENTWISE.items() if not ufunc} - {"where"}
NO_WORK = {"empty_like", "shape", "ndim", "size", "iscomplexobj"}
ALIASES = {"absolute", "radians", "degrees"}


def missing() -> set[str]:
    """NumPy's names that etlpy computes, but that have no template."""
    names = {function.__name__ for function in (*LAZY_UFUNCS, *LAZY_FUNCTIONS)}
    return names - set(TEMPLATES) - NO_WORK - ALIASES


def calls_in(text: str) -> int:
    """How many calls NumPy makes, where a composed operation counts as two."""
    names = re.findall(r"xp\.(?!stored)(\w+)", text)
    return (
        len(names)
        + len(COMPOSED.intersection(names) - {"erf", "relu"})
        + len(re.findall(r" [-+*/>] ", text))
    )
