"""Whether the program wants to hear of floating-point errors, which kernels do not notice."""

from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any

import numpy as np


def _error_state() -> ContextVar[Any]:
    """Reading the variable that `errstate` sets is ten times as quick as `geterr`."""
    before = copy_context()
    with np.errstate(all="ignore"):
        return next(key for key, value in copy_context().items() if before.get(key) is not value)


_current_errors = _error_state().get


def errors_are_watched() -> bool:
    return _are_watched(_current_errors())


@lru_cache(16)
def _are_watched(_: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())
