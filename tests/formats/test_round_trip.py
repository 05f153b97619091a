import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tangentscope.formats.reader import read_state
from tangentscope.formats.resampling import resampled

WITH_X = {
    "columns": lambda write, x, u: write.txt(np.c_[x, u]),
    "rows": lambda write, x, u: write.txt([x, u], delimiter=","),
    "pandas": lambda write, x, u: pd.DataFrame(np.c_[x, u]).to_csv(index=False).encode(),
    "excel": lambda write, x, u: write.txt(np.c_[x, u], delimiter=";").replace(b".", b","),
    "xlsx": lambda write, x, u: write.xlsx(data=[("x", "u"), *np.c_[x, u]]),
    "json": lambda write, x, u: json.dumps({"x": list(x), "u": list(u)}).encode(),
    "npz": lambda write, x, u: write.npz(x, u),
    "mat": lambda write, x, u: write.mat(x=x[:, None], u=u[:, None]),
    "mat73": lambda write, x, u: write.mat73(x=x, usol=np.c_[u, -u]),
    "hdf5": lambda write, x, u: write.h5({"x-coordinate": x, "tensor": u[None, None]}),
    "netcdf3": lambda write, x, u: write.netcdf3(x, np.stack([u, -u])),
    "pt": lambda write, x, u: write.pt({"x": torch.tensor(x), "u": torch.tensor(u)}),
}
VALUES_ONLY = {
    "column": lambda write, x, u: write.txt(u),
    "series": lambda write, x, u: pd.Series(u).to_csv(index=False).encode(),
    "list": lambda write, x, u: json.dumps(list(u)).encode(),
    "npy": lambda write, x, u: write.npy(np.stack([u, -u])[..., None]),
}
DOMAINS = [(0, 1), (-1, 1), (0, 2 * np.pi), (-np.pi, np.pi), (-5, 5), (2, 3), (0, 0.05)]


@pytest.mark.parametrize("form", [*WITH_X, *VALUES_ONLY])
@settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**16),
    bandwidth=st.integers(1, 8),
    n=st.integers(24, 200),
    amplitude=st.sampled_from([1e-6, 1, 1e4]),
    domain=st.sampled_from(DOMAINS),
    layout=st.sampled_from(["open", "closed", "centres"]),
)
def test_a_band_limited_state_comes_back(
    write, form, seed, bandwidth, n, amplitude, domain, layout
):
    coefficients = np.random.default_rng(seed).standard_normal((bandwidth + 1, 2)) @ [1, 1j]

    def function(x):
        return (np.exp(2j * np.pi * np.outer(x, range(bandwidth + 1))) @ coefficients).real

    offset = 0.5 if layout == "centres" and form in WITH_X else 0
    unit = (np.arange(n + (layout == "closed")) + offset) / n
    x = domain[0] + (domain[1] - domain[0]) * unit
    data = (WITH_X | VALUES_ONLY)[form](write, x, amplitude * function(unit))
    np.testing.assert_allclose(read_state(data).values / amplitude, function(unit), atol=1e-12)

    state = read_state(data, regrid=True)
    assert len(state.values) == n
    found = resampled(state.values, (100,)) / amplitude
    np.testing.assert_allclose(found, function(np.arange(100) / 100 + offset / n), atol=1e-9)
