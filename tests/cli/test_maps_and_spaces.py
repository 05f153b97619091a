"""Maps, named inputs, geometry and data on the command line give what Python gives."""

import csv
import json

import meshio
import numpy as np
import own_maps
import pytest
import torch
from linear import smooth_states
from own_maps import MESH, A, F

import tangentscope as ts

PLATE = "audit --model net=own_maps:plate_anywhere --truth own_maps:plate"
DRAG = "audit --model net=own_maps:drag_net"
PLANE = smooth_states(3, 12, 10)


@pytest.fixture(autouse=True)
def _files(tmp_path):
    np.savez(tmp_path / "plate.npz", a=A, f=F, points=MESH.nodes, cells=MESH.cells)
    np.save(tmp_path / "plane.npy", PLANE)


@pytest.fixture
def reply(run):
    def reply(command):
        code, out, err = run(f"{command} --json")
        assert code == 0, err
        return json.loads(out)

    return reply


def test_named_inputs_on_a_mesh_and_a_gate_for_each(run, reply):
    command = f"{PLATE} --inputs a=plate.npz --inputs f=plate.npz:f --space"
    direct = ts.audit(model=own_maps.plate_net(), truth=own_maps.plate, inputs={"a": A, "f": F})
    meshio.Mesh(np.c_[MESH.nodes, np.zeros(60)], {"triangle": MESH.cells}).write("plate.vtu")
    for space in ("plate.npz:points,cells", "plate.vtu", "a=plate.vtu --space f=plate.vtu"):
        assert reply(f"{command} {space}")["by_input"] == direct.to_dict()["by_input"]
    gates = "--fail-over tangent_error_a=0.02 --fail-over tangent_error_f=0.2"
    code, _, err = run(f"{command} plate.vtu {gates} --fail-over anomaly_error=0.01")
    failed = [line.split()[2] for line in err.splitlines() if line.startswith("Gate failed")]
    assert (code, failed) == (1, ["tangent_error_f", "anomaly_error"])


def test_pairs_in_one_file_keep_their_booleans_and_follow_their_layouts(reply):
    x = torch.tensor(PLANE > 0)
    y = torch.stack([own_maps.drag(each.double()) for each in x])
    torch.save({"x": x, "y": y, "turned": x.permute(1, 2, 0)}, "pairs.pt")
    found = reply(f"{DRAG} --inputs pairs.pt:x --outputs pairs.pt:y")["metrics"]
    assert (found["prediction_error"], found["tangent_error"]) == (pytest.approx(0.05), None)
    np.save("out.npy", 2 * PLANE.transpose(1, 2, 0))
    halving = "audit --model net=own_maps:drag_net --truth own_maps:drag --inputs"
    turned = reply(f"{halving} pairs.pt:turned --layout x,y,sample")
    assert turned["per_state"] == reply(f"{halving} pairs.pt:x")["per_state"]
    np.save("out.npy", A.T / 2)
    np.save("in.npy", A)
    cooling = "audit --model net=own_maps:cooling_net --inputs in.npy --outputs out.npy"
    found = reply(f"{cooling} --output-layout node,sample")["metrics"]
    assert found["prediction_error"] == pytest.approx(0.1)


def test_masks_and_spheres(reply):
    mask = np.hypot(*(np.indices((12, 10)) - 5)) > 2
    lat, lon = np.linspace(-80, 80, 12), np.arange(0, 360, 36)
    np.savez("sea.npz", u=np.where(mask, PLANE, np.nan), mask=mask, lat=lat, lon=lon)
    audit = "audit --model net=own_maps:net_with_inputs --truth own_maps:with_inputs"
    command = f"{audit} --inputs u=sea.npz --inputs nu=0.5 --mask sea.npz"
    for space, kind in (("", "grid"), ("--space sea.npz:lat,lon", "sphere")):
        found = reply(f"{command} {space}")
        assert found["by_input"]["u"]["tangent_error"] == pytest.approx(0.1)
        assert (found["spaces"]["output"]["kind"], found["prediction"]["true"][5][5]) == (
            kind,
            None,
        )


def test_an_output_s_space_is_given_as_json(reply):
    space = '{"kind":"numbers","shape":2}'
    found = reply(f"{DRAG} --truth own_maps:drag --inputs plane.npy --output-space {space}")
    assert found["request"]["output_space"] == {"kind": "numbers", "shape": [2]}


def test_a_study_takes_a_step_s_inputs_and_runs_in_a_file(run):
    nus = np.array([0.5, 0.6, 0.7])
    np.save("nu.npy", nus)
    np.save("runs.npy", PLANE[:, None] * (nus[:, None] ** np.arange(4))[..., None, None])
    own = "rollout --model net=own_maps:net_with_inputs --inputs nu=nu.npy --steps 3"
    for truth in (
        "--truth own_maps:with_inputs --states plane.npy --dimensions 2",
        "--data runs.npy --layout sample,time,x,y",
    ):
        code, out, err = run(f"{own} {truth}")
        errors = [float(row["prediction_error"]) for row in csv.DictReader(out.splitlines())]
        assert (code, errors) == (0, pytest.approx(1.1 ** np.arange(1, 4) - 1)), err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--inputs plate.npz", "holds 'a', 'f', 'points', 'cells'; write plate.npz:ARRAY"),
        ("--inputs plate.npz:b", "has no array 'b'"),
        ("--inputs nowhere.npy", "cannot read 'nowhere.npy'"),
        ("--inputs plane.npy --inputs f=plane.npy", "write --inputs NAME=VALUE"),
        ("--inputs a=plate.npz --inputs f=plate.npz:points", "input a has 3 values"),
        ("--inputs plane.npy --space plate.npz:points", "needs two arrays"),
        ("--inputs plane.npy --space {kind}", "cannot be used"),
        ("--inputs plane.npy --space 9,9", "needs (9, 9)"),
        ("--inputs plane.npy --mask bad.npz:nothing", "leaves no point"),
        ("--inputs plane.npy --space bad.npz:points,cells", "is inverted"),
        ("--inputs plane.npy --fail-over tangent_error_b=1", "takes METRIC=NUMBER"),
    ],
)
def test_bad_inputs_and_spaces_name_their_cause(run, options, cause):
    points = [[0, 0], [1, 0], [1, 1], [0, 1], [1.5, 0.5]]
    cells = [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
    np.savez("bad.npz", nothing=np.zeros((12, 10)), points=points, cells=cells)
    code, _, err = run(f"{PLATE} {options}")
    assert (code, cause in " ".join(err.split())) == (2, True), err
