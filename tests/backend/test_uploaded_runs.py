"""Uploads of whole runs, and of states with a sphere or a mask."""

import io

import numpy as np
import own_code
import pytest
import torch
import xarray
from linear import zero_mean_states
from processes import finished

import tangentscope


@pytest.fixture
def http(shared_server):
    return shared_server.http


def upload(http, content, **data):
    return http.post("/states", files={"file": ("set", content)}, data=data)


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def true_runs():
    frames = [torch.tensor(zero_mean_states(6, 8, 12, top=2).reshape(3, 2, 8, 12))]
    for _ in range(4):
        frames.append(torch.stack([*map(own_code.solver, frames[-1])]))
    return torch.stack(frames, 1).numpy()


def test_uploaded_runs_keep_what_their_file_says_and_are_assessed_as_in_python(http):
    content = npz(u=true_runs().transpose(3, 4, 2, 1, 0), t=np.arange(5) / 4, nu=[1.0, 2.0, 4.0])
    asked = upload(http, content, runs=True).json()
    assert (asked["option"], "time sample" in asked["detail"]) == ("layout", True)
    layout = "x y channel time sample"
    stored = upload(http, content, runs=True, layout=layout).json()
    assert (stored["runs"], stored["count"], stored["shape"]) == (True, 3, [5, 2, 8, 12])
    assert (stored["time_step"], stored["parameters"]) == (0.25, {"nu": [1, 2, 4]})
    assert np.array(stored["values"]) == pytest.approx(true_runs()[0, 0])
    assert http.get(f"/states/{stored['id']}").json() == stored

    fields = {"model": "lossy", "data": stored["id"]}
    report = http.get("/audit", params=fields).json()
    assert report["request"]["horizon"] == 0.25
    assert report["metrics"]["prediction_error"] == pytest.approx(0.02)
    job = finished(
        http, http.post("/jobs", json=fields | {"study": "assess", "free_steps": 5}).json()
    )
    runs = tangentscope.read_runs(content, layout=layout)
    own = tangentscope.assess(own_code.make(), data=runs, free_steps=5)
    assert job["result"]["uses"]["forecast"] == own.to_dict()["uses"]["forecast"]
    refused = http.get(
        "/audit", params={"model": "lossy", "truth": "waves", "states": stored["id"]}
    )
    assert "give it as `data`" in refused.json()["detail"]


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"u": np.ones((2, 3, 8))}, {"frame": 1}, "kept whole"),
        ({"u": np.full((2, 3, 8), 1j)}, {}, "the runs are complex"),
        ({"u": np.arange(8.0) % 3}, {}, "two frames or more"),
    ],
)
def test_what_cannot_be_kept_as_runs_is_refused(http, arrays, options, cause):
    reply = upload(http, npz(**arrays), runs=True, **options)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


def test_a_stored_test_set_keeps_its_sphere_and_its_mask(http, tmp_path):
    def stored(u):
        axes = {"sample": range(3), "channel": [0, 1], "lat": np.arange(8) * 20.0 - 70}
        axes["lon"] = np.arange(12) * 30.0
        xarray.DataArray(u, axes, name="u").to_netcdf(tmp_path / "u.nc")
        return upload(http, (tmp_path / "u.nc").read_bytes(), stack=True).json()

    u = true_runs()[:, 0]
    fields = {"model": "lossy", "truth": "waves", "states": stored(u)["id"]}
    report = http.get("/audit", params=fields).json()
    assert report["request"]["space"]["kind"] == "sphere"
    assert report["metrics"]["prediction_error"] == pytest.approx(0.02)
    u[..., 2, 5] = np.nan
    masked = stored(u)
    assert (masked["space"], masked["values"][1][2][5]) == ("sphere", None)
    assert "Masked 1 of 96 points" in " ".join(masked["notes"])


def test_saved_predictions_and_a_mesh_for_each_case_go_over_rest_too(http):
    def card_of(**fields):
        job = http.post("/jobs", json={"study": "assess", **fields})
        assert job.is_success, job.text
        return finished(http, job.json())

    runs = true_runs()[:, :, 0]
    saved = runs * 1.01 ** np.arange(runs.shape[1]).reshape(-1, *[1] * (runs.ndim - 2))
    scores = card_of(data=runs.tolist(), predictions=saved.tolist())["result"]["scores"]
    assert scores == tangentscope.assess(data=runs, predictions=saved).to_dict()["scores"]

    clouds = [np.linspace(0, 1, 2 * count).reshape(count, 2).tolist() for count in (5, 7, 6)]
    given = {"inputs": {"pos": clouds}, "outputs": clouds}
    given["predictions"] = [(1.1 * np.array(each)).tolist() for each in clouds]
    assert card_of(**given)["result"]["scores"] == tangentscope.assess(**given).to_dict()["scores"]
    refused = card_of(data=runs.tolist(), predictions="runs.npy")
    assert "stored array's id" in refused["detail"]
