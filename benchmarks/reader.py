"""A long CSV and a file of many chunks through the reader, against pandas and h5py alone.

The CSV holds x and u and lies in memory; its figure is the best of nine, in turns with pandas. The
HDF5 files are on disk and not compressed, with a state of 64 points in each chunk.
"""

import io
import tempfile
from functools import partial

import h5py
import numpy as np
import pandas as pd

from tangentscope import random_states, read_runs, read_state, read_states

from .timing import seconds


def run():
    yield from table()
    yield from chunks()


def table():
    times = {}
    for rows in (30_000, 300_000):
        x = np.arange(rows) / rows
        data = pd.DataFrame({"x": x, "u": np.sin(2 * np.pi * x)}).to_csv(index=False).encode()
        calls = partial(read_state, data), lambda data=data: pd.read_csv(io.BytesIO(data))
        times[rows] = np.min([[seconds(call) for call in calls] for _ in range(9)], axis=0)
    (few, _), (many, pandas) = times.values()
    measured = f"{many:.2f} s, {many / pandas:.1f}× pandas"
    yield "Reading 300,000 rows", measured, "3×", many <= 3 * pandas
    yield "300,000 rows, against 30,000", f"{many / few:.1f}× the time", "11×", many <= 11 * few


def chunks():
    def by_h5py():
        with h5py.File(path) as file:
            return file["u"][:]

    for what, shape, read in [
        ("A test set", (5000, 64), read_states),
        ("A test set", (50_000, 64), read_states),
        ("Runs", (200, 50, 64), lambda path: read_runs(path)[:]),
    ]:
        count = np.prod(shape[:-1])
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(path := f"{folder}/set.h5", "w") as file:
                values = random_states(0, count, 64).reshape(shape)
                file.create_dataset("u", data=values, chunks=(*[1] * (len(shape) - 1), 64))
            calls = partial(read, path), by_h5py
            ours, plain = np.min([[seconds(call) for call in calls] for _ in range(9)], axis=0)
        measured = f"{ours:.2f} s, {ours / plain:.1f}× h5py"
        yield f"{what} in {count:,} HDF5 chunks", measured, "3×", ours <= 3 * plain
