"""The names of implementations."""

from __future__ import annotations

from enum import StrEnum

from etlpy.graph.layout import CPU, CUDA

__all__ = ["Impl"]


class Impl(StrEnum):
    """An implementation. Its lower-case name is accepted wherever a member is."""

    STD = "std"
    VEC = "vec"
    BLAS = "blas"
    FFT = "fft"
    NUMPY = "numpy"
    CUDA = "cuda"
    CUBLAS = "cublas"
    CUDNN = "cudnn"
    CUFFT = "cufft"
    CUSOLVER = "cusolver"
    TF32 = "tf32"
    """cuBLAS or cuDNN, allowed to round float32 factors for the tensor cores."""
    EGBLAS = "cuda"

    @property
    def device(self) -> str:
        return CPU if self in (Impl.STD, Impl.VEC, Impl.BLAS, Impl.FFT, Impl.NUMPY) else CUDA


def parse_impl(name: Impl | str, caller: str) -> Impl:
    try:
        return Impl[str(name).upper()]
    except KeyError:
        known = ", ".join(member.lower() for member in Impl.__members__)
        raise ValueError(
            f"{caller}: no implementation is called {name!r}. Use one of {known}."
        ) from None
