import io
import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import torch

from tangentscope.errors import StateError, StateTooLargeError
from tangentscope.formats.reader import read_state
from tangentscope.formats.state import MAX_BYTES, MAX_POINTS

X = np.arange(64) / 64


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MAX_BYTES / 8


def test_pickles_are_never_loaded(write, refuses):
    objects = np.array([Trap()] * 4)
    refuses(write.npy(objects), "object array, which is a pickle")
    refuses(write.npz(u=objects), "'u' is an object array")
    refuses(pickle.dumps(Trap()), "a pickle")
    refuses(write.pt({"u": Trap()}), "holds a pickled")
    refuses(write.pt({"u": bytearray(4)}), "holds a pickled")
    refuses(write.pt(torch.ones(8), _use_new_zipfile_serialization=False), "old pickle format")


def test_hdf5_never_opens_another_file(write, refuses, tmp_path):
    other = tmp_path / "other.h5"
    other.write_bytes(write.h5({"u": np.sin(X)}))
    layout = h5py.VirtualLayout((64,), "f8")
    layout[:] = h5py.VirtualSource(str(other), "u", (64,))

    def external(file):
        file.create_dataset("u", (64,), "f8", external=[(str(other), 0, 512)])

    refuses(write.h5({"group/u": h5py.ExternalLink(str(other), "u")}), "external link")
    refuses(write.h5(edit=external), "external storage")
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
    refuses(tmp_path / "virtual.h5", "virtual dataset")


def test_hdf5_cycles_end(write, reads, wave):
    def cycles(file):
        file["again"], file["soft"] = file["/"], h5py.SoftLink("/soft")

    reads(write.h5({"u": wave(X)}, cycles), wave, 64)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"shape": (10**11,), "chunks": (64,)}, "100,000,000,000 points"),
        ({"shape": (64,), "maxshape": (None,), "chunks": (10**8,)}, "one chunk"),
        ({"shape": (10**6,), "chunks": (1,)}, "1,000,000 chunks"),
        ({"shape": (64,)}, "never written"),
        ({"shape": (64,), "chunks": (8,)}, "never written"),
    ],
)
def test_hdf5_declarations(write, refuses, little_memory, layout, message):
    refuses(write.h5(edit=lambda file: file.create_dataset("u", dtype="f8", **layout)), message)


def test_an_hdf5_chunk_that_outgrows_its_shape(write, refuses):
    def overfull(file):
        dataset = file.create_dataset("u", (64,), "f8", chunks=(64,), compression="gzip")
        dataset.id.write_direct_chunk((0,), zlib.compress(bytes(10**6)))

    refuses(write.h5(edit=overfull), "more than it declares", StateTooLargeError)


def test_declared_sizes_are_checked_first(write, refuses, little_memory):
    header = io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(header, declared)
    refuses(header.getvalue(), "declares 800,000,000,000 bytes", StateTooLargeError)

    packed = zlib.compress(struct.pack("<II", 14, 2**31))
    matlab = write.mat()[:128] + struct.pack("<II", 15, len(packed)) + packed
    refuses(matlab, "unpacks to 2,147", StateTooLargeError)

    refuses(write.pt(torch.ones(1).expand(10**11)), "points; the limit", StateTooLargeError)


@pytest.mark.parametrize("member", ["u.npy", "xl/workbook.xml", "archive/data.pkl"])
def test_zip_members_are_measured_first(refuses, member):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member, b"0")
        archive.filelist[0].file_size = MAX_BYTES + 1
    refuses(stream.getvalue(), "unpacks to", StateTooLargeError)


def test_size_limits(write, refuses, tmp_path):
    refuses(bytes(MAX_BYTES + 1), "limit is 64 MiB", StateTooLargeError)
    refuses(write.npy(np.zeros(MAX_POINTS + 1, "i1")), "1,000,001 points", StateTooLargeError)
    refuses(b"1\n" * 2 * MAX_POINTS, "1,000,000 rows", StateTooLargeError)
    refuses(b"1," * 6 * MAX_POINTS, "cells", StateTooLargeError)
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    refuses(tmp_path / "long.csv", "limit is 64 MiB", StateTooLargeError)


def test_large_files_on_disk_are_sliced(reads, wave, tmp_path, little_memory):
    shape = (2000, 100, 64)
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("tensor", shape, "f8")[1999, 7] = wave(X)
    np.lib.format.open_memmap(tmp_path / "large.npy", "w+", "f8", shape)[1999, 7] = wave(X)
    for path in tmp_path.iterdir():
        assert path.stat().st_size > MAX_BYTES
        reads(path, wave, 64, sample=1999, frame=7)


def test_other_files(refuses, tmp_path):
    refuses(b"\x89PNG\r\n\x1a\n\0\0", "not recognised; use text")
    refuses(b"\x1f\x8b\x08\0", "compressed")
    refuses(b"\xd0\xcf\x11\xe0", "old .xls")
    refuses(tmp_path / "absent.npy", "cannot read")
    refuses(tmp_path, "cannot read")


def test_cut_and_damaged_files_raise_only_state_errors(write, refuses, wave):
    u, rng = wave(X), np.random.default_rng(0)
    for data in (
        write.npy(u),
        write.npz(u=u),
        write.mat(u=u),
        write.mat(compress=False, u=u),
        write.h5({"u": u}),
        write.netcdf3(X, u[None]),
        write.pt(torch.tensor(u)),
        write.xlsx(data=u[:, None]),
    ):
        for length in (20, len(data) // 2, len(data) - 9):
            refuses(data[:length], "cut or damaged|is cut")
        for position in rng.integers(len(data), size=20):
            try:
                state = read_state(data[:position] + b"\xff" + data[position + 1 :])
            except StateError:
                continue
            assert np.isfinite(state.values).all()


def test_importing_the_reader_loads_no_file_library():
    code = (
        "import sys, tangentscope.formats.reader\n"
        "sys.exit(' '.join({'torch', 'h5py', 'openpyxl', 'scipy.io'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
