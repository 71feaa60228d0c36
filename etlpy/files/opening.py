"""Opens a path or takes an open file, so that a failure loses nothing."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

Stream = IO[bytes]
File = str | os.PathLike[str] | Stream


@contextmanager
def reading(file: File, operation: str) -> Iterator[tuple[Stream, int]]:
    """The stream and where it ends. An error names the file, and rewinds an open one."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened, reading(opened, operation) as result:
            yield result
        return
    if file.read(0) != b"":
        raise TypeError(f"{operation}: the file is open for text. Open it with mode 'rb'.")
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    label = f"{operation}: {getattr(file, 'name', 'the file')}"
    if start >= end:
        raise EOFError(f"{label} has no data left.")
    try:
        yield file, end
    except ValueError as error:
        file.seek(start)
        raise ValueError(f"{label}: {error}") from None


@contextmanager
def writing(file: File) -> Iterator[Stream]:
    """A stream whose bytes replace the file at a path only once all are written."""
    if not isinstance(file, str | os.PathLike):
        yield file
    elif os.path.exists(file) and not os.path.isfile(file):
        # A pipe or a device must not be replaced.
        with open(file, "wb") as stream:
            yield stream
    else:
        try:
            yield from _replacing(os.path.realpath(file))
        except OSError as error:
            error.filename = os.fspath(file)
            raise


def _replacing(path: str) -> Iterator[Stream]:
    exists = os.path.exists(path)
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = os.path.join(os.path.dirname(path), f".etlpy-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if exists:
                shutil.copymode(path, draft)
            yield stream
        os.replace(draft, path)
    except BaseException:
        if os.path.exists(draft):
            os.remove(draft)
        raise
