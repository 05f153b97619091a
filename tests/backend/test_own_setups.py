"""Users' solvers, test sets, fields and long studies, over REST."""

import io

import numpy as np
import own_code
import pytest
from linear import zero_mean_states
from processes import finished, until

import tangentscope

STACK = zero_mean_states(6, 8, 12, top=2).reshape(3, 2, 8, 12)
OWN = {"truth": "waves", "model": "lossy"}


@pytest.fixture
def http(shared_server):
    return shared_server.http


def upload(http, values, **data):
    np.save(file := io.BytesIO(), values)
    return http.post("/states", files={"file": ("test.npy", file.getvalue())}, data=data)


def test_a_stored_stack_is_audited_against_an_offered_solver(http):
    stored = upload(http, STACK, stack=True, dimensions=2, channels=2).json()
    assert (stored["count"], stored["shape"]) == (3, [2, 8, 12])
    assert [card["name"] for card in http.get("/truths").json()] == ["waves"]
    reply = http.get("/audit", params=OWN | {"states": stored["id"]}).json()
    own = tangentscope.audit(model=own_code.make(), truth=own_code.solver, states=STACK)
    assert reply["per_state"] == [pytest.approx(row) for row in own.per_state]
    assert reply["metrics"]["map_error"] == pytest.approx(0.02)
    inline = http.post("/audit", json=OWN | {"states": STACK.tolist()}).json()
    assert inline["metrics"] == reply["metrics"]
    assert "give it as `states`" in http.get("/audit", params=OWN | {"base": stored["id"]}).text


def test_a_jvp_on_a_plane(http):
    fields = OWN | {"base": STACK[0].tolist(), "direction": STACK[1].tolist()}
    reply = http.post("/jvp", json=fields).json()
    assert np.array(reply["true"][1]) == pytest.approx(np.roll(STACK[1, 1], 2, 1))
    assert reply["error"] == pytest.approx(0.02)


def test_a_large_inline_stack_reaches_the_worker_and_is_not_echoed(http):
    states = tangentscope.random_states(0, 9, 8192).round(3)
    reply = http.post("/audit/burgers", json={"states": states.tolist()}).json()
    assert (len(reply["per_state"]), reply["request"]["states"][:7]) == (9, "sha256:")


def test_code_never_arrives_over_http(http):
    reply = http.get("/audit", params={"truth": "own_code:solver", "model": "lossy"})
    assert (reply.status_code, "on offer: waves" in reply.text) == (404, True)


def test_a_formula_in_x_and_y_is_a_flow_s_base_state(http):
    formula = "2*sin(2*pi*x)*cos(4*pi*y)"
    base = http.post("/states", data={"formula": formula}).json()["id"]
    reply = http.get(f"/audit/navier_stokes?nu=0.02&base={base}").json()
    x = np.arange(32) * np.pi / 16
    expected = 2 * np.outer(np.sin(x), np.cos(2 * x)) * np.exp(-0.02 * 5 * 0.25)
    assert np.array(reply["prediction"]["true"]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("study", ["rollout", "lyapunov", "adjoint", "parameter_sensitivity"])
def test_each_study_is_a_job_that_gives_what_python_gives(http, study):
    fields = {"states": 2, "contexts": 2} | ({} if "_" in study else {"steps": 3})
    job = finished(
        http, http.post("/jobs", json={"study": study, "equation": "burgers"} | fields).json()
    )
    own = tangentscope.study(study, "burgers", **fields)
    assert (job["status"], job["progress"], job["result"]["summary"]) == (
        "done",
        1,
        pytest.approx(own.summary, abs=1e-3),
    )
    for row, expected in zip(job["result"]["rows"], own.rows, strict=True):
        assert row == pytest.approx(expected, abs=1e-3)


def test_a_long_rollout_fills_in_lets_audits_pass_and_can_be_cancelled(http):
    fields = {"study": "rollout", "equation": "advection", "steps": 100_000}
    path = http.post("/jobs", json=fields).headers["Location"]
    first = until(lambda: http.get(path).json()["partial"])
    assert http.get("/audit/advection?seed=77").status_code == 200
    until(lambda: len(http.get(path).json()["partial"]["rows"]) > len(first["rows"]))
    assert http.delete(path).json()["status"] == "cancelled"
    after = http.post("/jobs", json=OWN | {"study": "rollout", "base": STACK[0].tolist()}).json()
    assert finished(http, after)["result"]["summary"]["valid_steps"] == 12
    assert http.post("/jobs", json=fields | {"steps": 100_001}).status_code == 422


def test_an_assessment_is_a_job_that_gives_python_s_card(http):
    fields = {"states": STACK.tolist(), "steps": 20, "free_steps": 30}
    job = finished(http, http.post("/jobs", json=OWN | fields | {"study": "assess"}).json())
    own = tangentscope.assess(own_code.make(), truth=own_code.solver, **fields)
    assert (job["progress"], job["result"]["grades"]) == (1, own.grades)
    assert job["result"]["scores"] == pytest.approx(dict(own.scores))
    assert http.get(f"/jobs/{job['id']}/csv").text.startswith("forecast,stability")


def test_a_job_grades_only_the_uses_that_it_names(http):
    fields = OWN | {"study": "assess", "states": STACK.tolist(), "steps": 5}
    job = finished(http, http.post("/jobs", json=fields | {"uses": "physics,forecast"}).json())
    assert list(job["result"]["uses"]) == ["forecast", "physics"]
    assert job["result"]["free_run"] is None
    for wrong, cause in (
        ({"uses": ["speed"]}, "uses must be some of forecast"),
        ({"uses": ["forecast"], "study": "rollout"}, "takes no uses"),
    ):
        refusal = http.post("/jobs", json=fields | wrong)
        assert refusal.status_code == 422
        assert cause in refusal.json()["detail"]
