"""The errors and warnings that NumPy has no type for."""

import importlib
import os
import sys
import warnings
from types import FrameType, ModuleType

import numpy

__all__ = [
    *("ShapeError", "StructureError", "StaleError", "DeviceError"),
    *("ForcedImplWarning", "RecomputeWarning"),
]


class ShapeError(ValueError):
    """The shapes of an operation's operands, or of a value and its destination, disagree."""


class StructureError(ValueError):
    """A write would break the structure of a symmetric, triangular or similar matrix."""


class StaleError(RuntimeError):
    """An expression reads memory that etlpy has overwritten since the expression was written."""


class DeviceError(RuntimeError):
    """The GPU was asked for and cannot be used."""


class ForcedImplWarning(UserWarning):
    """A forced implementation is impossible, so the default runs."""


class RecomputeWarning(UserWarning):
    """A product or a library call is computed again for another expression."""


def calling_frame() -> tuple[FrameType, int]:
    """The innermost frame of the user's code, and how far that is above this function's caller."""
    libraries = tuple(os.path.dirname(each) + os.sep for each in (__file__, numpy.__file__))
    frame, level = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(libraries):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's line, however deep inside etlpy the cause was found."""
    warnings.warn(message, category, stacklevel=calling_frame()[1] + 1)


def optional_module(name: str, extra: str) -> ModuleType:
    """Import a dependency that only one of etlpy's extras installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{name} cannot be imported. Install it with etlpy's {extra} extra: "
            f'pip install ".[{extra}]".'
        ) from error
