"""Shows the thread pool to threadpoolctl, whichever of the two is imported first.

threadpoolctl has no entry points, and importing it here would slow every import of etlpy. So if it
is not loaded yet, a finder waits for it.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from etlpy.evaluator.context import get_num_threads, set_num_threads
from etlpy.targets.cpu.threads import MAXIMUM_THREADS

_NAME = "threadpoolctl"


def announce_pool() -> None:
    if sys.modules.get(_NAME):
        _register(import_module(_NAME))
    else:
        sys.meta_path.insert(0, _Finder())


def _register(threadpoolctl: Any) -> None:
    # Versions before 3.2 take no controllers, and must still import.
    if not hasattr(threadpoolctl, "register"):
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "etlpy"
        # A controller must match a loaded shared library. etlpy has none, and this one of NumPy's
        # is there even before the first kernel.
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, count: int) -> None:
            count = max(1, min(count, MAXIMUM_THREADS))
            # Ending a limit on BLAS alone restores every pool, which must not cost the plans.
            if count != get_num_threads():
                set_num_threads(count)

        def get_version(self) -> str:
            return import_module("etlpy").__version__

    threadpoolctl.register(Controller)


class _Finder:
    def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
        if name != _NAME:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (each for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, *place) for each in finders)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _register(module)
