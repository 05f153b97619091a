import io
import json
import pickle
import subprocess
import sys

import numpy as np
import psutil
import pytest
from processes import Lab, finished
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import tangentscope
from tangentscope.models import catalog
from tangentscope.solvers import fourier

X = fourier.grid(100)


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def server(lab):
    return lab.serve()


@pytest.fixture(scope="module")
def guarded(lab):
    """A second server on the same home folder."""
    server = lab.serve(token="s3cret")
    server.http.headers["Authorization"] = "Bearer s3cret"
    return server


@pytest.fixture
def http(server):
    return server.http


def test_get_post_and_python_give_one_report(http):
    first = http.get("/audit/burgers?c=0.021&base=steep")
    second = http.post("/audit/burgers", json={"eta": 0.021, "base": "steep", "seed": 0})
    assert [reply.headers["X-Cache"] for reply in (first, second)] == ["miss", "hit"]
    assert first.content == second.content
    own, reply = tangentscope.audit("burgers", c=0.021, base="steep").to_dict(), first.json()
    assert (reply["request"], reply["model"]) == (own["request"], own["model"])
    assert np.allclose(reply["map"]["model"], own["map"]["model"], atol=1e-5)
    assert np.allclose(reply["map"]["true"], own["map"]["true"], atol=1e-12)


def test_every_equation_has_a_model_and_audits(http):
    models = {model["name"] for model in http.get("/models").json()}
    for equation in http.get("/equations").json():
        assert equation["name"] in models
        reply = http.get(f"/audit/{equation['name'].replace('_', '-')}").json()
        assert reply["request"]["eta"] == equation["parameter"]["default"]


def test_a_vector_eta_and_a_model_s_options(http):
    reply = http.get("/audit/elliptic?z=0.5,-0.3&layers=3&demos=64").json()
    assert reply["encoder"]["z_estimate"] == pytest.approx([0.5, -0.3])
    assert len(reply["decoder"]["errors"]) == 3


def test_jvp(http):
    reply = http.post("/jvp/advection", json={"direction": np.cos(2 * np.pi * X).tolist()}).json()
    assert reply["true"] == pytest.approx(np.cos(2 * np.pi * (X - 0.4)))
    distance = np.linalg.norm(np.subtract(reply["model"], reply["true"]))
    assert reply["error"] == pytest.approx(distance / np.sqrt(50))


def test_a_study_as_a_job_and_as_csv(http):
    fields = {"study": "eta", "equation": "burgers", "values": [0.01, 0.03], "contexts": 2}
    started = http.post("/jobs", json=fields)
    job = finished(http, started.json())
    assert (started.status_code, job["status"], job["progress"]) == (202, "done", 1)
    audit = http.get("/audit/burgers?c=0.03&contexts=2").json()
    assert job["result"]["rows"][1]["map_error"] == pytest.approx(audit["metrics"]["map_error"])
    assert http.get(f"/jobs/{job['id']}/csv").text.splitlines()[2].startswith("0.03,")


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        ("/audit/heat", None, 404, "advection, burgers"),
        ("/audit/burgers?model=nope", None, 404, "choose from"),
        ("/audit/burgers?model=models/weights/burgers.safetensors", None, 404, "unknown model"),
        ("/audit/burgers?model=x=puppet:make", None, 404, "unknown model"),
        ("/audit/burgers?base=pyproject.toml", None, 422, "unknown base"),
        ("/audit/burgers?model=kdv", None, 422, "is for kdv"),
        ("/audit/burgers?c=nan", None, 422, "finite"),
        ("/audit/burgers?c=-3", None, 422, "positive"),
        ("/audit/burgers?cc=0.02", None, 422, "unknown field 'cc'"),
        ("/audit/burgers?c=0.02&c=0.03", None, 422, "twice"),
        ("/audit/burgers?contexts=101", None, 422, "100"),
        ("/audit/elliptic?z=4,0", None, 422, "positive"),
        ("/audit/burgers", '{"base": [0, NaN, 0, 1]}', 422, "NaN"),
        ("/audit/burgers", "{", 422, "not JSON"),
        pytest.param("/audit/burgers", "[" * 100_000, 422, "nest", id="deep"),
        pytest.param("/audit/burgers", " " * (2**22 + 1), 413, "4 MiB", id="large"),
        ("/jvp/burgers", '{"direction": [1, 2]}', 422, "100 finite numbers, got 2"),
        ("/jobs", '{"study": "eta"}', 422, "name an equation"),
        ("/jobs", '{"study": "gains", "equation": "kdv", "values": [-9]}', 422, "accepts"),
        ("/jobs/123", None, 404, "no job"),
        ("/states/123", None, 404, "no stored state"),
    ],
)
def test_bad_requests_name_their_cause(http, target, body, status, cause):
    reply = http.request("POST" if body else "GET", target, content=body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


def test_an_uploaded_state_is_audited_outlives_the_server_and_can_be_deleted(http, guarded):
    x = np.linspace(0, 2 * np.pi, 301)
    text = "x,u\n" + "\n".join(f"{at},{np.sin(at) / 2}" for at in x)
    state = http.post("/states", files={"file": ("../../wave.csv", text)}).json()
    assert state["values"] == pytest.approx(np.sin(2 * np.pi * X) / 2)
    assert state["points"] == 301
    other = guarded.http
    assert state["id"] in [each["id"] for each in other.get("/states").json()]
    target = f"/audit/burgers?base={state['id']}"
    assert other.get(target).json()["base"] == pytest.approx(state["values"])
    assert http.delete(f"/states/{state['id']}").status_code == 204
    assert other.get(target).status_code == 404


def test_an_uneven_upload_is_stored_as_it_is_and_resampled_for_our_equation(http):
    x = np.linspace(0, 1, 81) ** 1.5
    text = "x,u\n" + "\n".join(f"{at},{np.sin(2 * np.pi * at) / 2}" for at in x)
    state = http.post("/states", files={"file": ("wave.csv", text)}).json()
    assert state["file_points"][0] == pytest.approx(x)
    base = http.get(f"/audit/burgers?base={state['id']}").json()["base"]
    assert base == pytest.approx(np.sin(2 * np.pi * X) / 2, abs=1e-4)
    assert state["values"] == pytest.approx(base)


def test_bad_and_ambiguous_uploads(http):
    def upload(content, **options):
        return http.post("/states", files={"file": ("file", content)}, data=options)

    np.savez(two := io.BytesIO(), p=np.sin(X), q=np.cos(X))
    assert upload(two.getvalue()).json()["choices"] == ["p", "q"]
    assert upload(two.getvalue(), variable="q").json()["values"] == pytest.approx(np.cos(X))
    for content, status, cause in [
        (b"", 422, "empty"),
        (pickle.dumps([1.0] * 8), 422, "pickle"),
        (two.getvalue()[:300], 422, "cut"),
        (bytes(65 * 2**20), 413, "64 MiB"),
    ]:
        reply = upload(content)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


def test_a_preview_is_not_stored_and_a_stored_state_keeps_its_name(http):
    def upload(name, **options):
        text = "x,u\n" + "\n".join(f"{22 * x},{np.cos(4 * np.pi * x)}" for x in X)
        return http.post("/states", files={"file": (name, text)}, data=options).json()

    preview = upload("tried", store=False)
    assert (preview["length"], preview["saved"]) == (22, None)
    assert np.allclose(preview["file_points"], [X, np.cos(4 * np.pi * X)])
    assert http.get(place := f"/states/{preview['id']}").status_code == 404
    first = upload("first")
    assert upload("second")["name"] == "first"
    renamed = http.patch(place, json={"name": "third"}).json()
    assert (renamed["name"], renamed["saved"], renamed["length"]) == ("third", first["saved"], 22)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit is Linux's")
def test_an_upload_that_fits_neither_in_memory_nor_on_disk_is_refused():
    with Lab(upload_gib=0.4, allowed_hosts="lab.invalid") as lab:
        (lab.folder / "states").touch()
        http = lab.api().http  # an upload needs neither Redis nor a worker
        http.headers["Host"] = "lab.invalid"
        np.savez_compressed(zeros := io.BytesIO(), u=np.zeros((600, 10**5), "i1"))
        reply = http.post("/states", files={"file": zeros.getvalue()}, data={"stack": True})
        assert (reply.status_code, "UPLOAD_GIB" in reply.json()["detail"]) == (413, True)
        reply = http.post("/states", files={"file": b"1 3 2 5"})
        assert (reply.status_code, str(lab.folder) in reply.text) == (507, False)


@pytest.mark.skipif(sys.platform != "linux", reason="a limit on file sizes stands for a full disk")
def test_a_checkpoint_that_the_disk_has_no_room_for_is_507_and_leaves_nothing(server, lab):
    def upload():
        return server.http.post("/models", files={"file": ("roomy.safetensors", content)})

    content = (catalog.BUNDLED / "burgers.safetensors").read_bytes()
    server.http.post("/states", data={"formula": "sin(x)", "store": False})  # starts the reader
    before, family = {*lab.folder.rglob("*")}, server.family()
    for process in family:
        process.rlimit(psutil.RLIMIT_FSIZE, (2**19, psutil.RLIM_INFINITY))
    reply = upload()
    for process in family:
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert (reply.status_code, {*lab.folder.rglob("*")}) == (507, before), reply.text
    assert upload().status_code == 201


def test_health_and_metrics(http):
    assert http.get("/healthz").json()["status"] == "ok"
    assert http.get("/readyz").json()["workers"] == 1
    text = http.get("/metrics").text
    for line in (
        'request_seconds_count{route="/readyz"',
        'total{result="hit"}',
        "queue_depth{lane",
    ):
        assert line in text


def test_it_listens_on_loopback_and_computes_in_another_process(server):
    process = psutil.Process(server.popen.pid)
    assert {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    if sys.platform == "linux":
        assert not any("libtorch" in mapped.path for mapped in process.memory_maps())
    assert process.children()[0].environ()["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_another_site_can_neither_open_the_websocket_nor_post(server):
    origin = "http://other.invalid"
    with pytest.raises(InvalidStatus, match="403"):
        connect(server.url.replace("http", "ws") + "/ws", origin=origin, proxy=None)
    assert server.http.post("/audit/burgers", headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize(
    ("target", "headers", "status"),
    [
        ("/equations", {"Host": "rebound.invalid"}, 403),
        ("/equations", {"Host": "localhost:9000"}, 200),
        ("/audit/burgers", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ("/audit/burgers", {"Sec-Fetch-Site": "same-site"}, 403),
        ("/audit/burgers", {"Origin": "http://other.invalid"}, 403),
        ("/audit/burgers", {"Sec-Fetch-Site": "none"}, 200),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("/docs", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_only_local_names_and_the_service_s_own_page_are_served(server, target, headers, status):
    reply = server.http.get(target, headers=headers)
    assert (reply.status_code, "ALLOWED_HOSTS" in reply.text) == (status, status == 403)


def test_a_checkpoint_is_uploaded_as_weights_only(http, lab, fixtures):
    def upload(content, name):
        return http.post("/models", files={"file": (name, content)})

    tiny = (fixtures / "home-v1" / "models" / "tiny.safetensors").read_bytes()
    card = upload(tiny, "tiny.safetensors").json()
    assert http.get(f"/audit/{card['equation']}?model=tiny").json()["model"]["name"] == "tiny"
    for content, name, cause in [
        (tiny, "tiny.safetensors", "exists"),
        (tiny[:-9], "cut.safetensors", "not a whole"),
        (pickle.dumps([1.0]), "net.pt", "never opened"),
        (b"\x80", "flax.msgpack", "equation"),
        ((fixtures / "flax_icon_tiny.msgpack").read_bytes(), "flax", "does not name its equation"),
        (b"\x89PNG\r\n\x1a\n\0\0", "pic.png", "'pic.png' is neither"),
    ]:
        assert cause in upload(content, name).json()["detail"]
    assert upload(tiny, "LOUD.SAFETENSORS").json()["name"] == "LOUD"
    (lab.folder / "models" / "net.pt").write_bytes(b"0")
    assert "pickled" in http.get("/models/ignored").json()["net.pt"]


def test_a_token_guards_all_but_health(guarded, monkeypatch):
    http = guarded.http
    monkeypatch.delitem(http.headers, "Authorization")
    for path in ("/", "/audit/burgers", "/docs", "/metrics", "/states", "/?token=wrong"):
        assert http.get(path).status_code == 401
    assert http.get("/models", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert http.get("/models", headers={"Authorization": "Bearer s3cret"}).status_code == 200
    assert http.get("/readyz").status_code == 200
    with pytest.raises(InvalidStatus, match="403"):
        connect(guarded.url.replace("http", "ws") + "/ws", proxy=None)


def test_schemathesis_finds_no_server_error_and_no_reply_off_its_schema(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--seed=1"]
    command += ["--phases=examples,fuzzing", "--max-examples=15", "--suppress-health-check=all"]
    command += ["--request-timeout=120"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    "target",
    [
        "burgers?c=0.2&modes=49",
        "allen_cahn?eps=0.2&contexts=2",
        "elliptic?ridge=1e12&preconditioner=jacobi",
        "elliptic?corruption=1&corruption_kind=noise&demos=1&tests=4&layers=64&ridge=0",
    ],
)
def test_extreme_audits_are_strict_json(http, target):
    reply = http.get(f"/audit/{target}")
    assert json.loads(reply.text, parse_constant=pytest.fail)["findings"]
