"""NumPy's .npy and .npz files. NumPy writes and parses the headers; nothing is ever unpickled."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy

from etlpy.arrays.building import shared
from etlpy.arrays.creation import Order, asarray
from etlpy.arrays.tensor import Tensor
from etlpy.errors import optional_module
from etlpy.files.elements import check_claim, read_elements, write_elements
from etlpy.files.opening import File, Stream, reading, writing
from etlpy.graph.dtypes import DType, supported
from etlpy.graph.layout import Shape
from etlpy.memory.addresses import Array

__all__ = ["save", "load"]

# NumPy refuses a header above 10,000 bytes, but only after it has read all that it claims.
_HEADER_BYTES = 10_240
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    # This one differs only in the encoding of field names, which no tensor has.
    (3, 0): npy.read_array_header_2_0,
}
# The most bytes that one byte of an archive can stand for.
_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
# What NumPy writes for bfloat16.
_TWO_BYTES = np.dtype("V2")


def save(path: File, t: Any) -> None:
    """Write a tensor or an expression as .npy, or a dict of them as .npz.

    `path` is used as given and replaced only by a complete file. It may be an open binary file.
    """
    if isinstance(t, str | os.PathLike):
        raise TypeError("save: the path comes first, as in save(path, tensor).")
    is_archive = isinstance(t, Mapping)
    suffix, other = (".npz", ".npy") if is_archive else (".npy", ".npz")
    if isinstance(path, str | os.PathLike) and os.fspath(path).endswith(other):
        raise ValueError(
            f"save: a {type(t).__name__} is saved as {suffix}, but the path is {path}. Use .npy "
            "for one tensor and .npz for a dict."
        )
    if not is_archive:
        array = shared(t).peek()
        with writing(path) as stream:
            _write(stream, array)
        return
    members = {_member_name(key): shared(value).peek() for key, value in t.items()}
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                _write(member, array)


def load(path: File, mmap_mode: Literal["r", "r+", "c"] | None = None) -> Any:
    """The tensor in a .npy file, or a dict of those in a .npz file. `path` may be an open file.

    With `mmap_mode` a .npy file is mapped instead: read-only ("r"), to be written through ("r+"),
    or copied on write ("c").
    """
    if mmap_mode not in (None, "r", "r+", "c"):
        raise ValueError(f"load: mmap_mode must be None, 'r', 'r+' or 'c', not {mmap_mode!r}.")
    with reading(path, "load") as (stream, end):
        start = stream.tell()
        is_archive = stream.read(2) == b"PK"
        stream.seek(start)
        if mmap_mode is None:
            return _read_archive(stream, end) if is_archive else _read(stream, end)
        if is_archive or not isinstance(path, str | os.PathLike):
            raise ValueError("only the path of a .npy file can be mapped. Leave out mmap_mode.")
        shape, dtype, order = _read_header(stream)
        check_claim(shape, dtype, end - stream.tell())
        return asarray(np.memmap(path, dtype, mmap_mode, stream.tell(), shape, order))


def _member_name(key: object) -> str:
    if not isinstance(key, str) or "\0" in key:
        raise TypeError(f"save: the keys of a dict must be strings without NUL, not {key!r}.")
    return f"{key}.npy"


def _write(stream: Stream, array: Array) -> None:
    header = npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(stream, header)
    write_elements(stream, array, "F" if header["fortran_order"] else "C")


def _read(stream: Stream, end: int) -> Tensor:
    shape, dtype, order = _read_header(stream)
    return read_elements(stream, shape, dtype, order, end - stream.tell())


def _read_header(stream: Stream) -> tuple[Shape, DType, Order]:
    start, head = stream.tell(), io.BytesIO(stream.read(_HEADER_BYTES))
    try:
        shape, is_column_major, dtype = _HEADER_READERS[npy.read_magic(head)](head)
    except (ValueError, LookupError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"it has no valid .npy header ({error}).") from None
    stream.seek(start + head.tell())
    if dtype == _TWO_BYTES:
        dtype = np.dtype(optional_module("ml_dtypes", "bfloat16").bfloat16)
    try:
        return tuple(map(int, shape)), supported(dtype), "F" if is_column_major else "C"
    except TypeError as error:
        raise ValueError(error) from None


def _read_archive(stream: Stream, end: int) -> dict[str, Tensor]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            if sum(member.compress_size for member in members) > end:
                raise ValueError(f"its members claim more than its {end:,} bytes.")
            return {m.filename.removesuffix(".npy"): _read_member(archive, m) for m in members}
    # An encrypted member gives a RuntimeError, and one that starts before the file an OSError.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(f"the archive is truncated or damaged ({error}).") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Tensor:
    try:
        if member.compress_type not in _EXPANSION:
            raise ValueError("it is compressed by a method that NumPy does not use.")
        end = min(member.file_size, member.compress_size * _EXPANSION[member.compress_type])
        with archive.open(member) as stream:
            tensor = _read(stream, end)
            # The checksum is tested only at the member's end.
            if stream.read(1):
                raise ValueError("it holds more than its header claims.")
            return tensor
    except ValueError as error:
        raise ValueError(f"member {member.filename}: {error}") from None
