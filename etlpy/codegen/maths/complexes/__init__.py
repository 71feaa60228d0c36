"""Functions of a complex number, with the special values and branch cuts of C99, as in NumPy.

Errors are those of the whole number: a part much smaller than the other may have fewer good digits.
"""

from etlpy.codegen.maths.complexes.exponential import exp, exp2, expm1
from etlpy.codegen.maths.complexes.hyperbolic import cos, cosh, sin, sinh, tan, tanh
from etlpy.codegen.maths.complexes.inverses import arccos, arccosh, arcsin, arcsinh, arctan, arctanh
from etlpy.codegen.maths.complexes.polar import log, log1p, log2, log10, sign, sqrt
from etlpy.codegen.maths.complexes.powers import power

__all__ = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sign",
    "sqrt",
    "power",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
]
