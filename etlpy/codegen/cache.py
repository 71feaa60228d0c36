"""Compiled kernels on disk, named by a hash of everything that went into them.

The files hold machine code, so only those that no other user could have written are loaded. The
cache is disposable: any failure to read it is a miss, and any failure to write it is ignored.
"""

import hashlib
import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from etlpy import thresholds
from etlpy.counters import count

_CHECKSUM_BYTES = hashlib.sha256().digest_size

# LLVM is not thread-safe, and a child must not inherit a compilation that is half done.
compiler_lock = threading.RLock()
os.register_at_fork(
    before=compiler_lock.acquire,
    after_in_parent=compiler_lock.release,
    after_in_child=compiler_lock.release,
)


def directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "etlpy")
    return Path(os.environ.get("ETLPY_CACHE_DIR") or default)


def kernels_in(folder: Path) -> list[Path]:
    return list(folder.glob("etlpy_*.kernel"))


def kernel_name(source: str, *toolchain: object) -> str:
    return "etlpy_" + hashlib.sha256(repr((source, toolchain)).encode()).hexdigest()[:32]


def compiled(name: str, compile_kernel: Callable[[], bytes], counted: bool = True) -> bytes:
    """The machine code called `name`, from disk if it is there."""
    started = time.perf_counter()
    path = directory() / f"{name}.kernel"
    event, binary = "load", _read(path)
    if binary is None:
        event, binary = "compile", compile_kernel()
        _write(path, binary)
    if counted:
        count(f"kernel:{event}")
    if os.environ.get("ETLPY_DEBUG", "0") != "0":
        milliseconds = (time.perf_counter() - started) * 1e3
        print(f"etlpy: {event} {name} took {milliseconds:.1f} ms", file=sys.stderr)
    return binary


def _checksum(path: Path, binary: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + binary).digest()


def _read(path: Path) -> bytes | None:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        private = status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022
        if private and stat.S_ISREG(status.st_mode):
            checksum, binary = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(path, binary):
                return binary
    return None


def _write(path: Path, binary: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _trim(path.parent)
        descriptor, partial = tempfile.mkstemp(".kernel", "etlpy_partial_", path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, binary) + binary)
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)


@cache
def _trim(folder: Path) -> None:
    """Once in each process that writes, drop the oldest kernels past the size limit."""
    files = [(path.stat(), path) for path in kernels_in(folder)]
    kept = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        kept += status.st_size
        if kept > thresholds.DISK_CACHE_BYTES:
            with suppress(OSError):
                path.unlink()
