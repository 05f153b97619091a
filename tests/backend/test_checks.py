"""Checking an uploaded model on uploaded data, over REST."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from processes import finished
from uploaded import POINTS, RUNS, SHIFT, UNSTABLE, npz, onnx_of

import tangentscope as ts
from tangentscope.backend.app import create_app
from tangentscope.backend.settings import Settings
from tangentscope.solvers import fourier

TIMES = 0.1 * np.arange(13)


@pytest.fixture(scope="module")
def http(shared_server):
    return shared_server.http


def upload(http, name, content):
    return http.put(f"/uploads/{name}", content=content).json()["id"]


def job_of(http, fields, route="/checks"):
    return finished(http, http.post(route, json=fields).json(), seconds=180)


@pytest.fixture(scope="module")
def check(http):
    data = upload(http, "runs.npz", npz(u=RUNS, t=TIMES))
    model = upload(http, "net.onnx", onnx_of(0.98 * SHIFT, square=0.01))
    return {"data": data, "onnx": model, "free_steps": 20}


def test_the_card_is_the_one_that_python_gives(http, check, tmp_path):
    (tmp_path / "net.onnx").write_bytes(http.get(f"/uploads/{check['onnx']}").content)
    own = ts.assess(tmp_path / "net.onnx", data=RUNS, free_steps=20)
    card = ts.Assessment(**job_of(http, check)["result"])
    assert card.scalars() == pytest.approx(own.scalars())
    assert card.data_file == "runs.npz"
    assert [*card.models] == ["net"]


def test_any_run_is_played_from_any_frame(http, check):
    played = http.post("/checks/run", json=check | {"run": 4, "frame": 9}).json()
    expected = [RUNS[4, 9]]
    for _ in range(3):
        expected.append(0.98 * SHIFT @ expected[-1] + 0.01 * expected[-1] ** 2)
    assert np.array(played["frames"]["true"]) == pytest.approx(RUNS[4, 9:])
    assert np.array(played["frames"]["model"]) == pytest.approx(np.array(expected), abs=1e-5)
    assert played["last_audited"] == 11


def test_the_audit_is_at_the_frame_that_is_asked_for(http, check):
    report = http.post("/checks/audit", json=check | {"run": 2, "frame": 5}).json()
    basis = fourier.basis(POINTS, len(report["map"]["model"]) // 2)
    jacobian = 0.98 * SHIFT + np.diag(0.02 * RUNS[2, 5])
    assert report["base"] == pytest.approx(RUNS[2, 5])
    assert np.array(report["map"]["model"]) == pytest.approx(basis.T @ jacobian @ basis, abs=1e-4)


def test_the_cured_file_stays_bounded_without_tangentscope(http, check):
    fields = check | {"onnx": upload(http, "wild.onnx", onnx_of(UNSTABLE)), "free_steps": 120}
    cured = job_of(http, fields, "/checks/stabilize")["result"]
    assert cured["before"]["grades"]["stability"] == "poor"
    assert cured["after"]["grades"]["stability"] == "good"
    session = onnxruntime.InferenceSession(http.get(f"/uploads/{cured['file']['id']}").content)
    u = np.float32(RUNS[:, 0])
    for _ in range(10 * POINTS):
        [u] = session.run(None, {"u": u})
    assert u == pytest.approx(RUNS[:, 0], abs=0.05)


def test_steady_pairs_may_come_in_two_files(http):
    inputs = upload(http, "a.npz", npz(a=RUNS[:, 0]))
    fields = {"data": inputs, "output_file": upload(http, "u.npz", npz(u=RUNS[:, 1]))}
    fields["onnx"] = upload(http, "map.onnx", onnx_of(0.95 * SHIFT))
    own = ts.assess(lambda a: 0.95 * np.roll(a, 1, -1), inputs=RUNS[:, 0], outputs=RUNS[:, 1])
    scores = job_of(http, fields)["result"]["scores"]
    assert scores["anomaly_error"] == pytest.approx(own.scores.anomaly_error, rel=1e-4)
    played = http.post("/checks/run", json=fields | {"run": 3}).json()
    assert played["input"]["values"] == pytest.approx(RUNS[3, 0])
    assert played["frames"]["model"][0] == pytest.approx(0.95 * RUNS[3, 1], abs=1e-6)


def test_predictions_alone_are_graded_and_played(http, check):
    predicted = RUNS[:, :9] * 0.98 ** np.arange(9)[:, None]
    fields = {"data": check["data"], "predictions": upload(http, "saved.npz", npz(u=predicted))}
    own = ts.assess(predictions=predicted, data=RUNS)
    card = ts.Assessment(**job_of(http, fields)["result"])
    assert card.scalars() == pytest.approx(own.scalars())
    played = http.post("/checks/run", json=fields | {"run": 5}).json()
    assert np.array(played["frames"]["model"]) == pytest.approx(predicted[5])
    assert "predictions are not enough" in http.post("/checks/audit", json=fields).text


def test_a_graph_with_its_channels_last_is_recognised(http):
    fields = np.stack([RUNS[:, 0], 3 * RUNS[:, 4]], axis=-1)
    swap = np.array([[0.0, 1], [1, 0]])
    model = onnx_of(swap, shape=["batch", POINTS, 2])
    data = upload(http, "last.npz", npz(x=fields, y=fields @ swap))
    request = {"data": data, "kind": "pairs", "onnx": upload(http, "last.onnx", model)}
    assert job_of(http, request)["result"]["scores"]["anomaly_error"] < 1e-6


def test_a_served_model_on_a_plane_needs_no_equation(http):
    frames = [torch.randn(4, 2, 8, 12, generator=torch.Generator().manual_seed(0))]
    frames += [0.9 * frames[0], 0.8 * frames[0]]
    data = upload(http, "plane.npz", npz(u=torch.stack(frames, 1)))
    fields = {"data": data, "model": "lossy", "layout": "sample time channel x y", "free_steps": 2}
    assert "on a grid of 8 × 12" in job_of(http, fields)["result"]["read"]


def with_external_weights():
    model = onnx.load_from_string(onnx_of(SHIFT))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    return model.SerializeToString()


def torch_file():
    torch.save(torch.nn.Linear(2, 2).state_dict(), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("net.pt", torch_file, "ts.load_weights(model, 'net.pt')"),
        ("cut.onnx", lambda: onnx_of(SHIFT)[:99], "cut.onnx is not a whole ONNX file"),
        ("apart.onnx", with_external_weights, "external_data=False"),
        ("coarse.onnx", lambda: onnx_of(np.eye(8)), "takes 8 points, and the data was read as 16"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused_with_the_cause(http, check, name, content, cause):
    assert cause in job_of(http, check | {"onnx": upload(http, name, content())})["detail"]


@pytest.mark.parametrize(
    ("route", "fields", "cause"),
    [
        ("/checks", {"model": "lossy"}, "exactly one of"),
        ("/checks", {"data": "0" * 24}, "no uploaded file has the id"),
        ("/checks", {"data": "../states"}, "data:"),
        ("/checks", {"onnx": None, "model": "nobody"}, "unknown model"),
        ("/checks", {"onnx": None, "model": "(script)"}, "no such objects of a script"),
        ("/checks/run", {"run": 6}, "run must be from 0 to 5"),
        ("/checks/audit", {"frame": 12}, "frame must be from 0 to 11"),
    ],
)
def test_a_bad_request_names_its_cause(http, check, route, fields, cause):
    reply = http.post(route, json=check | fields)
    assert reply.is_client_error
    assert cause in reply.json()["detail"]


def test_a_file_over_the_limit_leaves_nothing_behind(home):
    client = TestClient(create_app(Settings(data_gib=2**-10)), "http://localhost")
    without_a_length = (bytes(2**19) for _ in range(3))
    assert client.put("/uploads/large.h5", content=without_a_length).status_code == 413
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_files_are_listed_once_known_by_their_content_and_deleted():
    client = TestClient(create_app(), "http://localhost")
    first = upload(client, "first.pt", content := torch_file())
    assert upload(client, "again.pt", content) == first
    [listed] = client.get("/uploads").json()["files"]
    assert listed["name"] == "again.pt"
    assert listed["holds_weights"]
    assert client.delete(f"/uploads/{first}").status_code == 204
    assert client.get(f"/uploads/{first}").status_code == 404


def test_a_file_that_was_stored_in_the_first_format_is_listed(fixtures, monkeypatch):
    monkeypatch.setenv("TANGENTSCOPE_HOME", str(fixtures / "uploads-v1"))
    client = TestClient(create_app(), "http://localhost")
    [listed] = client.get("/uploads").json()["files"]
    assert listed["name"] == "runs.csv"
    assert client.get(f"/uploads/{listed['id']}").text.startswith("t,x,u")
