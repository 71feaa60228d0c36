"""`save`, `load`, `serialize` and `deserialize`, against NumPy's files and packed bytes."""

import gzip
import io
import os
import pickle
import resource
import signal
import struct
import sys
import threading
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from support import EVERY_DTYPE, LAYOUTS, assert_same, sample

import etlpy as etl

MATRIX = sample((3, 5), "float64")
WRITERS = {
    "npy": etl.save,
    "npz": lambda path, x: etl.save(path, {"x": x}),
    "etl": etl.serialize,
}
READERS = {
    "npy": etl.load,
    "npz": lambda path: etl.load(path)["x"],
    "etl": lambda path: etl.deserialize(path, "float64", 2),
}
each_format = pytest.mark.parametrize("kind", WRITERS)


def bytes_of(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


def npy_header(shape, descr="<f8"):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    return bytes_of(np.lib.format.write_array_header_1_0, header)


def archive_of(member, method=zipfile.ZIP_STORED, **claims):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("x.npy", member)
        for field, value in claims.items():
            setattr(archive.getinfo("x.npy"), field, value)
    return stream.getvalue()


def mutations(original, rng, count, reach):
    """Copies with a few of the first `reach` bytes changed, and at times cut short."""
    for _ in range(count):
        data = np.frombuffer(original, np.uint8).copy()
        places = rng.integers(0, reach, rng.integers(1, 4))
        data[places] = rng.choice([0, 1, 255, *rng.integers(0, 256, 3)], len(places))
        yield data.tobytes()[: rng.choice([len(data), rng.integers(1, len(data))], p=[0.8, 0.2])]


@contextmanager
def allocating_little():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@contextmanager
def disk_with_room_for(byte_count):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


# NumPy's formats


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_the_bytes_are_numpys(shape, dtype):
    array = sample(shape, dtype)
    expected = bytes_of(np.save, array)
    assert bytes_of(etl.save, etl.array(array)) == expected
    assert_same(etl.load(io.BytesIO(expected)), array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, tmp_path):
    array, path = LAYOUTS[layout](sample((3, 5), "complex64")), tmp_path / "x.npy"
    etl.save(path, etl.asarray(array))
    assert path.read_bytes() == bytes_of(np.save, array)
    for tensor in (etl.load(path), etl.load(str(path), "r")):
        assert tensor.tolist() == array.tolist()
        assert tensor.numpy().flags.f_contiguous == (layout == "fortran")


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(version):
    data = bytes_of(np.lib.format.write_array, MATRIX, version)
    assert_same(etl.load(io.BytesIO(data)), MATRIX)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_archives_from_numpy(write):
    arrays = {"a": MATRIX.T, "b.npy": np.zeros(10**6), "half": sample(3, "bfloat16")}
    loaded = etl.load(io.BytesIO(bytes_of(write, **arrays)))
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        assert_same(loaded[name], array)


def test_archives_for_numpy(tmp_path):
    names = ["file", "allow_pickle", "layer/0.weight", "é", ""]
    etl.save(tmp_path / "x.npz", dict.fromkeys(names, MATRIX))
    with np.load(tmp_path / "x.npz") as archive:
        assert archive.files == names
        for name in names:
            assert_same(archive[name], MATRIX)
    assert etl.load(io.BytesIO(bytes_of(etl.save, {}))) == {}


def test_mapping(tmp_path):
    path = tmp_path / "x.npy"
    etl.save(path, MATRIX)
    with pytest.raises(ValueError, match="read-only"):
        etl.load(path, "r")[...] = 1
    etl.load(path, "c")[...] = 1
    assert_same(np.load(path), MATRIX)
    etl.load(path, "r+")[...] = 1
    mapped = etl.load(path, "r")
    etl.save(path, mapped[0])
    assert_same(mapped, np.ones((3, 5)))
    assert_same(np.load(path), np.ones(5))


def test_what_cannot_be_mapped(tmp_path):
    etl.save(tmp_path / "x.npy", MATRIX)
    etl.save(tmp_path / "x.npz", {"x": MATRIX})
    for file, mode in [(tmp_path / "x.npy", "w+"), (tmp_path / "x.npz", "r")]:
        with pytest.raises(ValueError, match="mmap_mode"):
            etl.load(file, mode)
    assert_same(np.load(tmp_path / "x.npy"), MATRIX)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    objects = bytes_of(np.save, np.array([Trap()]))
    for data in (objects, archive_of(objects), pickle.dumps(Trap())):
        with pytest.raises(ValueError, match=r"no dtype object|no valid \.npy header"):
            etl.load(io.BytesIO(data))
    assert not os.listdir(tmp_path)


def test_bfloat16_says_what_to_install(monkeypatch):
    data = bytes_of(np.save, sample(3, "bfloat16"))
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="bfloat16 extra"):
        etl.load(io.BytesIO(data))


LIES = {
    "size": npy_header((2**30,)) + bytes(8),
    "negative": npy_header((-1, -1)) + bytes(8),
    "empty but too large": npy_header((0, 2**70)),
    "header length": b"\x93NUMPY\x02\x00\xff\xff\xff\x7f{}",
    "member": archive_of(npy_header((2**27,))),
    "member size": archive_of(npy_header((2**27,)), file_size=2**31),
    "stored size": archive_of(npy_header((2**27,)), file_size=2**31, compress_size=2**31),
    "inflated size": archive_of(npy_header((2**27,)), zipfile.ZIP_DEFLATED, file_size=2**31),
    "checksum": archive_of(npy_header((1,)) + bytes(8), CRC=1),
}


@pytest.mark.parametrize("lie", LIES)
def test_false_claims_allocate_nothing(lie, tmp_path):
    (tmp_path / "lie").write_bytes(LIES[lie])
    for mode in (None, "r+"):
        with allocating_little(), pytest.raises(ValueError, match=r"load: .*lie: "):
            etl.load(tmp_path / "lie", mode)
    assert (tmp_path / "lie").read_bytes() == LIES[lie]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_damage_is_refused_or_read_as_numpy_reads_it(write, rng):
    original = bytes_of(write, MATRIX)
    for data in mutations(original, rng, 500, len(original)):
        try:
            loaded = etl.load(io.BytesIO(data))
        except ValueError:
            continue
        expected = np.load(io.BytesIO(data))
        pairs = (
            [(loaded, expected)] if write is np.save else [(loaded[n], expected[n]) for n in loaded]
        )
        for tensor, array in pairs:
            np.testing.assert_array_equal(tensor.numpy(), array)


# ETL's layout


def test_the_bytes_are_etls():
    matrix = etl.array([[1, 2, 3], [4, 5, 6]], "float32")
    by_rows = struct.pack("=QQ6f", 2, 3, 1, 2, 3, 4, 5, 6)
    by_columns = struct.pack("=QQ6f", 2, 3, 1, 4, 2, 5, 3, 6)
    for order, expected in (("C", by_rows), ("F", by_columns)):
        for layout in LAYOUTS.values():
            assert bytes_of(etl.serialize, layout(matrix.numpy()), order=order) == expected
        tensor = etl.deserialize(io.BytesIO(expected), "float32", 2, order=order)
        assert_same(tensor, matrix)
        assert tensor.numpy().flags[order]


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_arrays_in_sequence(opener, tmp_path):
    shapes = [(4,), (2, 0), (), (2, 3, 4)] * 4
    arrays = list(map(sample, shapes, EVERY_DTYPE))
    with opener(tmp_path / "x", "wb") as file:
        etl.serialize(file, *arrays[:2])
        etl.serialize(file, *arrays[2:])
        etl.save(file, MATRIX)
    with opener(tmp_path / "x", "rb") as file:
        for array in arrays:
            assert_same(etl.deserialize(file, array.dtype, array.ndim), array)
        assert_same(etl.load(file), MATRIX)
        with pytest.raises(EOFError):
            etl.deserialize(file, "float32", 1)


def test_the_reader_against_a_plain_one(rng):
    original = struct.pack("=QQ", 3, 5) + MATRIX.tobytes()
    accepted = 0
    with allocating_little():
        for data in mutations(original, rng, 3000, 24):
            ndim, dtype = int(rng.integers(0, 4)), np.dtype(rng.choice(["u1", "i4", "u8"]))
            stream = io.BytesIO(data)
            try:
                shape = struct.unpack_from(f"={ndim}Q", data)
                expected = np.ndarray(shape, dtype, data, 8 * ndim)
            except (struct.error, TypeError, ValueError):
                with pytest.raises(ValueError, match="deserialize"):
                    etl.deserialize(stream, dtype, ndim)
                assert stream.tell() == 0
            else:
                assert_same(etl.deserialize(stream, dtype, ndim), expected)
                assert stream.tell() == 8 * ndim + expected.nbytes
                accepted += 1
    assert 500 < accepted < 2500


# All formats


@each_format
def test_expressions_and_names_without_a_suffix(kind, device, tmp_path):
    WRITERS[kind](tmp_path / "x", etl.array(MATRIX, device=device) * 2)
    assert os.listdir(tmp_path) == ["x"]
    assert_same(READERS[kind](tmp_path / "x"), MATRIX * 2)


@each_format
def test_every_truncation_is_refused(kind):
    data = bytes_of(WRITERS[kind], MATRIX)
    for length in range(len(data)):
        with pytest.raises(ValueError if length else EOFError):
            READERS[kind](io.BytesIO(data[:length]))


@each_format
@pytest.mark.parametrize("size", [100, 100_000])
def test_a_full_disk_leaves_the_old_file(kind, size, tmp_path):
    path, value = tmp_path / "x", etl.ones(size)
    path.write_bytes(b"old")
    with pytest.raises(OSError) as failure, disk_with_room_for(value.nbytes - 1):
        WRITERS[kind](path, value)
    assert failure.value.filename == str(path)
    assert os.listdir(tmp_path) == ["x"]
    assert path.read_bytes() == b"old"


@each_format
def test_links_and_permissions_are_kept(kind, tmp_path):
    real, link, usual = tmp_path / "real", tmp_path / "link", tmp_path / "usual"
    link.symlink_to("real")
    usual.touch()
    WRITERS[kind](link, MATRIX)
    assert real.stat().st_mode == usual.stat().st_mode
    real.chmod(0o600)
    WRITERS[kind](link, -MATRIX)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert_same(READERS[kind](real), -MATRIX)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(tmp_path):
    (tmp_path / "x").touch(0o400)
    with pytest.raises(PermissionError):
        etl.save(tmp_path / "x", MATRIX)


@each_format
def test_a_pipe_is_written_to(kind, tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    WRITERS[kind](pipe, MATRIX)
    reader.join(10)
    assert_same(READERS[kind](io.BytesIO(received[0])), MATRIX)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: etl.save("x.npy", {"x": MATRIX}), ValueError, "saved as .npz"),
        (lambda: etl.save("x.npz", MATRIX), ValueError, "saved as .npy"),
        (lambda: etl.save("x.npz", {1: MATRIX}), TypeError, "keys"),
        (lambda: etl.save("x.npz", {"x": MATRIX, "y": None}), TypeError, "dtype object"),
        (lambda: etl.save("absent/x.npy", MATRIX), FileNotFoundError, "absent/x.npy"),
        (lambda: etl.load(io.StringIO("text")), TypeError, "'rb'"),
        (lambda: etl.serialize("x"), TypeError, "at least one"),
        (lambda: etl.serialize("x", MATRIX, order="K"), ValueError, "order"),
        (lambda: etl.deserialize("x", "float32", -1), ValueError, "ndim"),
        (lambda: etl.deserialize("x", object, 1), TypeError, "dtype object"),
    ],
)
def test_mistakes(mistake, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        mistake()
    assert not os.listdir(tmp_path)
