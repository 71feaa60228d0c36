"""The operators and methods of an expression, for type checkers.

The modules that declare `Tensor` and the operations supply them, so that `Expr` imports neither.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

if TYPE_CHECKING:
    from etlpy.arrays.expression import Expr
    from etlpy.arrays.tensor import Tensor

Unary: TypeAlias = "Callable[[Any], Expr]"
Binary: TypeAlias = "Callable[[Any, Any], Expr]"
Method: TypeAlias = "Callable[..., Expr]"
InPlace: TypeAlias = "Callable[[Any], None]"


class Methods:
    __slots__ = ()

    __neg__: ClassVar[Unary]
    __pos__: ClassVar[Unary]
    __abs__: ClassVar[Unary]
    __invert__: ClassVar[Unary]
    __add__: ClassVar[Binary]
    __radd__: ClassVar[Binary]
    __sub__: ClassVar[Binary]
    __rsub__: ClassVar[Binary]
    __mul__: ClassVar[Binary]
    __rmul__: ClassVar[Binary]
    __truediv__: ClassVar[Binary]
    __rtruediv__: ClassVar[Binary]
    __floordiv__: ClassVar[Binary]
    __rfloordiv__: ClassVar[Binary]
    __mod__: ClassVar[Binary]
    __rmod__: ClassVar[Binary]
    __pow__: ClassVar[Binary]
    __rpow__: ClassVar[Binary]
    __matmul__: ClassVar[Binary]
    __rmatmul__: ClassVar[Binary]
    __and__: ClassVar[Binary]
    __rand__: ClassVar[Binary]
    __or__: ClassVar[Binary]
    __ror__: ClassVar[Binary]
    __xor__: ClassVar[Binary]
    __rxor__: ClassVar[Binary]
    __lshift__: ClassVar[Binary]
    __rlshift__: ClassVar[Binary]
    __rshift__: ClassVar[Binary]
    __rrshift__: ClassVar[Binary]
    __lt__: ClassVar[Binary]
    __le__: ClassVar[Binary]
    __gt__: ClassVar[Binary]
    __ge__: ClassVar[Binary]
    __getitem__: ClassVar[Binary]
    __eq__: ClassVar[Binary]  # type: ignore[assignment]
    __ne__: ClassVar[Binary]  # type: ignore[assignment]
    __divmod__: ClassVar[Callable[[Any, Any], tuple[Expr, Expr]]]
    __rdivmod__: ClassVar[Callable[[Any, Any], tuple[Expr, Expr]]]
    __setitem__: ClassVar[Callable[[Any, Any, Any], None]]
    __iter__: ClassVar[Callable[[Any], Iterator[Expr]]]
    __array_ufunc__: ClassVar[Callable[..., Any]]
    __array_function__: ClassVar[Callable[..., Any]]

    eval: ClassVar[Callable[[Any], Tensor]]
    copy: ClassVar[Callable[..., Tensor]]
    to: ClassVar[Callable[..., Tensor]]
    operands: tuple[Any, ...]

    T: Expr
    mT: Expr
    real: Expr
    imag: Expr
    conj: ClassVar[Method]
    conjugate: ClassVar[Method]
    astype: ClassVar[Method]
    clip: ClassVar[Method]
    round: ClassVar[Method]
    transpose: ClassVar[Method]
    swapaxes: ClassVar[Method]
    reshape: ClassVar[Method]
    ravel: ClassVar[Method]
    flatten: ClassVar[Method]
    squeeze: ClassVar[Method]
    diagonal: ClassVar[Method]
    repeat: ClassVar[Method]
    sum: ClassVar[Method]
    prod: ClassVar[Method]
    mean: ClassVar[Method]
    var: ClassVar[Method]
    std: ClassVar[Method]
    min: ClassVar[Method]
    max: ClassVar[Method]
    argmin: ClassVar[Method]
    argmax: ClassVar[Method]
    any: ClassVar[Method]
    all: ClassVar[Method]
    cumsum: ClassVar[Method]
    cumprod: ClassVar[Method]
    dot: ClassVar[Method]
    trace: ClassVar[Method]
    take: ClassVar[Method]
    nonzero: ClassVar[Callable[[Any], tuple[Expr, ...]]]

    scale_inplace: ClassVar[Callable[[Any, Any], None]]
    fflip_inplace: ClassVar[InPlace]
    deep_fflip_inplace: ClassVar[InPlace]
    transpose_inplace: ClassVar[InPlace]
    deep_transpose_inplace: ClassVar[InPlace]
    fft_inplace: ClassVar[InPlace]
    ifft_inplace: ClassVar[InPlace]
    fft2_inplace: ClassVar[InPlace]
    ifft2_inplace: ClassVar[InPlace]
    fft_many_inplace: ClassVar[InPlace]
    ifft_many_inplace: ClassVar[InPlace]
    fft2_many_inplace: ClassVar[InPlace]
    ifft2_many_inplace: ClassVar[InPlace]
