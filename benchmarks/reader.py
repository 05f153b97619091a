"""A long CSV through the state reader, against pandas alone."""

import io
from functools import partial

import numpy as np
import pandas as pd

from tangentscope import read_state

from .timing import seconds


def run():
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
