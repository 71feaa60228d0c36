"""ETL's Fourier transforms. They take any length, and scale as NumPy's do."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from etlpy.arrays.builders import unary_builder
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.codegen.calls import Transform
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import FLOAT64, DType, complex_of, part_of, working
from etlpy.graph.layout import Shape
from etlpy.graph.operation import Signature
from etlpy.targets.cpu.libraries.fourier import transform

__all__ = [
    *("fft_1d", "ifft_1d", "ifft_1d_real", "fft_1d_many", "ifft_1d_many"),
    *("fft_2d", "ifft_2d", "ifft_2d_real", "fft_2d_many", "ifft_2d_many"),
]


def _types(given: DType | type) -> Signature:
    """A real operand stays real, which halves the work."""
    dtype = FLOAT64 if isinstance(given, type) else working(given)
    return dtype, complex_of(part_of(dtype))


def _shape(shape: Shape, rank: int, many: bool) -> Shape:
    if len(shape) < rank or (len(shape) > rank and not many):
        wanted = ("at least " if many else "") + ("1 axis" if rank == 1 else "2 axes")
        remedy = " The _many forms transform the last axes of a batch." * (len(shape) > rank)
        raise ShapeError(f"x has shape {shape}, but must have {wanted}.{remedy}")
    if 0 in shape[-rank:]:
        raise ShapeError(f"shape {shape} has no elements along an axis that it transforms.")
    return shape


def _declare(name: str, rank: int, summary: str) -> Callable[[Any], Expr]:
    operation = Transform(
        name,
        _types,
        partial(_shape, rank=rank, many=name.endswith("many")),
        family="fft",
        function_for=transform,
        rank=rank,
        forward=name.startswith("fft"),
    )
    build = unary_builder(operation)

    def public(x: Any) -> Expr:
        return build(x)

    public.__name__ = public.__qualname__ = name
    public.__doc__ = summary
    return public


fft_1d = _declare("fft_1d", 1, "The whole complex spectrum of a vector, in its precision.")
ifft_1d = _declare("ifft_1d", 1, "The inverse of `fft_1d`, which divides by the length.")
fft_2d = _declare("fft_2d", 2, "The whole complex spectrum of a matrix, in its precision.")
ifft_2d = _declare("ifft_2d", 2, "The inverse of `fft_2d`, which divides by the size.")
fft_1d_many = _declare("fft_1d_many", 1, "`fft_1d` along the last axis.")
ifft_1d_many = _declare("ifft_1d_many", 1, "`ifft_1d` along the last axis.")
fft_2d_many = _declare("fft_2d_many", 2, "`fft_2d` over the last two axes.")
ifft_2d_many = _declare("ifft_2d_many", 2, "`ifft_2d` over the last two axes.")


@composite(1)
def ifft_1d_real(x: Any) -> Expr:
    """The real part of `ifft_1d`. Unlike NumPy's `irfft`, it takes the whole spectrum."""
    return ifft_1d(x).real


@composite(1)
def ifft_2d_real(x: Any) -> Expr:
    """The real part of `ifft_2d`. Unlike NumPy's `irfft2`, it takes the whole spectrum."""
    return ifft_2d(x).real
