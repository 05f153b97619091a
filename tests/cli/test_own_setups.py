import csv
import json

import h5py
import meshio
import numpy as np
import own_code
import pytest
import safetensors.torch
import torch
from linear import zero_mean_states
from scipy.spatial import Delaunay

import tangentscope
from tangentscope.models.header import read_header

OWN = "--model lossy=own_code:make --truth own_code:solver --states test.h5 --frame 1"


@pytest.fixture(autouse=True)
def _test_set(tmp_path):
    with h5py.File(tmp_path / "test.h5", "w") as file:
        file["u"] = zero_mean_states(12, 8, 12, top=2).reshape(3, 2, 2, 8, 12)


def test_an_audit_of_a_test_set_against_an_own_solver(run, tmp_path):
    reply = json.loads(run(f"audit --length 2,3 {OWN} --json")[1])
    assert (len(reply["per_state"]), reply["request"]["length"]) == (3, [2, 3])
    assert run(f"audit {OWN} --fail-over tangent_error=0.05 --fail-over excess_growth=0")[0] == 0
    code, _, err = run(f"audit {OWN} --fail-over tangent_error=0.01 --html a.html")
    assert (code, "Gate failed: tangent_error" in err) == (1, True)
    assert "Error by channel" in (tmp_path / "a.html").read_text()
    assert "set frame to one of 0 to 1" in run(f"audit {OWN.removesuffix('--frame 1')}")[2]


def test_a_layout_says_where_the_axes_of_a_file_are(run, tmp_path):
    with h5py.File(tmp_path / "test.h5") as file:
        np.save(tmp_path / "turned.npy", file["u"][:].transpose(3, 4, 2, 1, 0))
    plain = json.loads(run(f"audit {OWN} --json")[1])
    turned = f"audit {OWN.replace('test.h5', 'turned.npy')} --json"
    reply = json.loads(run(f"{turned} --layout x,y,channel,time,sample")[1])
    assert reply["per_state"] == plain["per_state"]
    assert "names 2 axes" in run(f"{turned} --layout sample,x")[2]
    assert "--layout needs --base FILE" in run("audit burgers --layout x")[2]
    assert "--sample: Input should be a valid integer" in run(f"audit {OWN} --sample one")[2]


def test_a_model_is_audited_against_runs_in_a_file(run, tmp_path):
    frames = [torch.tensor(zero_mean_states(2, 8, 12, top=2))]
    for _ in range(4):
        frames.append(own_code.solver(frames[-1]))
    torch.save(torch.stack(frames, -1), tmp_path / "run.pt")
    command = "audit --model lossy=own_code:make --data run.pt --layout channel,x,y,time"
    code, out, err = run(f"{command} --json")
    assert (code, "1 run of 5 frames" in err) == (0, True), err
    assert json.loads(out)["metrics"]["prediction_error"] == pytest.approx(0.02)
    assert "--frame does not apply" in run(f"{command} --frame 1")[2]


def test_states_on_a_mesh_from_a_file(run):
    points = np.random.default_rng(0).random((16, 2))
    cells = {"triangle": Delaunay(points).simplices}
    meshio.Mesh(np.c_[points, np.zeros(16)], cells).write("a.vtu")
    np.save("u.npy", np.sin(points @ [[1, 2, 3], [3, 2, 1]]))
    own = "--model net=own_code:trainable --truth own_code:halve --states u.npy"
    code, out, err = run(f"audit {own} --space a.vtu --layout node,sample --json")
    assert code == 0, err
    reply = json.loads(out)
    assert (reply["request"]["space"]["kind"], len(reply["per_state"])) == ("mesh", 3)


def test_a_rollout_s_table_gates_and_report(run, tmp_path):
    code, out, _ = run(
        f"rollout {OWN} --steps 20 --fail-under valid_steps=10 --fail-under blew_up_at=9 "
        "--html r.html"
    )
    errors = [float(row["prediction_error"]) for row in csv.DictReader(out.splitlines())]
    assert (code, errors) == (0, pytest.approx(1 - 0.98 ** np.arange(1, 21)))
    assert "for 10 steps" in (tmp_path / "r.html").read_text()
    assert run(f"rollout {OWN} --steps 20 --fail-under valid_steps=11")[0] == 1
    assert run(f"rollout {OWN} --steps 20 --fail-over prediction_error=0.3")[0] == 1
    assert run(f"rollout {OWN} --fail-over cosine=1")[0] == 2


def test_the_other_studies_have_commands(run):
    assert run("lyapunov burgers --steps 5 --exponents 3 --fail-over dimension_true=3")[0] == 0
    assert run("parameter-sensitivity burgers --c 0.03 --fail-over error=0.1")[0] == 0
    rows = json.loads(run(f"adjoint {OWN} --steps 2 --objective own_code:total --json")[1])["rows"]
    assert [row["norm_ratio"] for row in rows] == pytest.approx([0.98, 0.98**2])


def test_repair_writes_a_checkpoint_that_says_how_it_was_made(run, home):
    code, out, _ = run("repair burgers-corrupted --name mine --steps 10 --states 1 --free-steps 5")
    training = read_header(home / "models" / "mine.safetensors").training
    assert (code, "Tangent error:" in out, training["steps_done"]) == (0, True, 10)
    plain = tangentscope.audit("burgers", model="burgers-corrupted")
    assert training["repaired"]["sha256"] == plain.model.sha256
    assert training["recipe"]["tangent_weight"] > 0
    assert "After" in (home / "models" / "mine.html").read_text()
    assert training["kept_step"] > 0
    assert tangentscope.audit("burgers", model="mine").map.model != plain.map.model


def test_a_control_trains_in_the_precision_of_a_repair(run, home, monkeypatch):
    monkeypatch.setattr("tangentscope.models.training.trainer.bf16_is_faster", lambda _: True)
    assert (
        run(
            "repair burgers-corrupted --name control --weight 0 --steps 1 --states 1 --free-steps 5"
        )[0]
        == 0
    )
    assert read_header(home / "models" / "control.safetensors").training["precision"] == "full"


def test_repair_of_a_model_in_code_writes_its_state_dict(run, tmp_path):
    np.save(tmp_path / "train.npy", tangentscope.random_states(0, 20, 16, bandwidth=3))
    own = "repair --model net=own_code:trainable --truth own_code:halve --states train.npy"
    own += " --steps 250 --rate 0.02 --free-steps 5"
    assert "--out" in run(own)[2]
    assert run(f"{own} --out fixed.safetensors")[0] == 0
    weight = safetensors.torch.load_file(tmp_path / "fixed.safetensors")["weight"]
    assert weight.numpy() == pytest.approx(np.eye(16) / 2, abs=0.02)


def test_training_with_a_tangent_weight_from_the_start(run, home):
    assert (
        run("train advection --tangent-weight 1 --steps 3 --operators 4 --no-compile --name t")[0]
        == 0
    )
    assert read_header(home / "models" / "t.safetensors").training["recipe"]["tangent_weight"] == 1
