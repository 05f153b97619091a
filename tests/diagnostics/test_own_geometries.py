"""Maps whose cases each have their own points, against plain loops."""

import meshio
import numpy as np
import pytest
import skfem
import torch

import tangentscope as ts
from tangentscope.cli.main import main

RNG = np.random.default_rng(0)
WIDTHS = np.linspace(1, 2, 5)
CLOUDS = [RNG.uniform(0, 1, (count, 2)) for count in (20, 31, 26, 40, 23)]
_PLATES = [
    skfem.MeshTri.init_tensor(width * np.linspace(0, 1, 3 + case) ** 2, np.linspace(0, 1, 3))
    for case, width in enumerate(WIDTHS)
]
MESHES = [ts.Mesh(plate.p.T, plate.t.T) for plate in _PLATES]
NODES = [mesh.nodes for mesh in MESHES]


def solver(pos, width):
    """A temperature in kelvin and a pressure in pascals, at each point."""
    pos = torch.as_tensor(pos)
    return torch.stack([280 + width * pos[:, 0], 1e5 + 300 * pos[:, 1] ** 2], dim=1)


def too_steep(pos, width):
    return solver(pos, 1.2 * width)


def outputs_of(function, positions):
    return [function(pos, width).numpy() for pos, width in zip(positions, WIDTHS, strict=True)]


def expected_errors(positions, weights):
    errors = []
    for pos, weight in zip(positions, weights, strict=True):
        x = pos[:, 0]
        spread = np.sqrt(np.cov(x, aweights=weight, ddof=0))
        errors.append(0.2 * np.sqrt(np.average(x**2, weights=weight)) / spread)
    return errors


@pytest.mark.parametrize("meshes", [None, MESHES], ids=["clouds", "meshes"])
def test_each_case_is_scored_on_its_own_points(meshes, tmp_path):
    positions = NODES if meshes else CLOUDS
    given = {"inputs": {"width": WIDTHS, "pos": positions}, "space": meshes}
    card = ts.assess(too_steep, outputs=outputs_of(solver, positions), **given)
    weights = [mesh.cell_sizes() for mesh in MESHES] if meshes else [None] * 5
    assert card.per_run["anomaly_error"].tolist() == pytest.approx(
        expected_errors(positions, weights)
    )
    assert card.per_run["width"].tolist() == WIDTHS.tolist()
    assert "variation in space" in card.uses["forecast"].text
    assert card.grades["gradients"] is None
    assert ts.load(card.save(tmp_path / "card.tscope")).scalars() == card.scalars()
    assert card.figure().axes


def test_the_truth_is_good_and_a_model_that_knows_nothing_is_poor():
    problem = ts.Problem(
        inputs={"pos": NODES, "width": WIDTHS}, truth=solver, space=MESHES, bounds=(280, None)
    )
    assert ts.assess(solver, problem).grades == {
        "forecast": "good",
        "stability": None,
        "statistics": None,
        "physics": "good",
        "gradients": "good",
    }
    flat = ts.assess(lambda pos, width: 0 * pos + torch.tensor([279.0, 1e5]), problem)
    assert set(flat.grades.values()) == {"poor", None}


def test_a_solver_gives_gradients_and_the_derivatives_of_a_quantity():
    quantities = {"heat": lambda u, pos: (u[:, 0] * pos[:, 1]).mean()}
    given = {"inputs": {"pos": CLOUDS, "width": WIDTHS}, "truth": solver}
    card = ts.assess(too_steep, **given, quantities=quantities)
    slopes = card.quantities["heat"].derivatives["width"]
    assert slopes.true == pytest.approx([pos.prod(axis=1).mean() for pos in CLOUDS])
    assert slopes.model == pytest.approx(1.2 * np.array(slopes.true))
    assert card.scalars()["gradient_error"] == pytest.approx(0.2)


def test_one_number_for_each_shape_is_set_against_how_it_varies():
    areas = np.array([pos.prod(axis=1).mean() for pos in CLOUDS])
    assert (
        ts.assess(lambda pos: pos.prod(1).mean(), inputs=CLOUDS, outputs=areas).grades["forecast"]
        == "good"
    )
    blind = ts.assess(lambda pos: 0 * pos.sum() + areas.mean(), inputs=CLOUDS, outputs=areas)
    assert blind.grades["forecast"] == "poor"


def test_saved_outputs_a_subset_and_the_audit_of_one_mesh():
    problem = ts.Problem(inputs={"pos": NODES, "width": WIDTHS}, truth=solver, space=MESHES)
    errors = ts.assess(too_steep, problem).per_run["anomaly_error"].tolist()
    saved = ts.assess(problem, predictions=outputs_of(too_steep, NODES))
    assert saved.per_run["anomaly_error"].tolist() == pytest.approx(errors)
    some = ts.assess(too_steep, problem.subset([3, 1]))
    assert some.per_run["anomaly_error"].tolist() == pytest.approx([errors[3], errors[1]])
    assert ts.audit(too_steep, problem.subset([4])).by_input[
        "width"
    ].tangent_error == pytest.approx(0.2)
    with pytest.raises(ts.RequestError, match=r"only `assess` takes"):
        ts.audit(too_steep, problem)


def test_a_folder_of_mesh_files_is_a_data_set(tmp_path, monkeypatch):
    for case, (mesh, output) in enumerate(zip(MESHES, outputs_of(solver, NODES), strict=True)):
        fields = {"T": output[:, 0], "p": output[:, 1], "height": mesh.nodes[:, 1]}
        nodes = np.c_[mesh.nodes, 0 * output[:, 0]]
        meshio.Mesh(nodes, {"triangle": mesh.cells}, fields).write(tmp_path / f"case_{case}.vtu")
    card = ts.assess(lambda height: 1e5 + 300 * height**2, data=tmp_path, outputs="p")
    assert card.scalars()["anomaly_error"] < 1e-9
    both = ts.assess(lambda pos: solver(pos, 1.5), data=tmp_path, outputs=["T", "p"])
    assert both.per_run["anomaly_error"].idxmin() == 2
    (tmp_path / "plates.py").write_text("def make():\n    return lambda y: 1e5 + 300 * y**2\n")
    monkeypatch.syspath_prepend(tmp_path)
    options = ["--model=net=plates:make", f"--data={tmp_path}", "--inputs=y=height", "--outputs=p"]
    assert main(["assess", *options, "--require=forecast=good"]) == 0
    with pytest.raises(ts.RequestError, match="names 'q', and the mesh files hold pos, cells, T"):
        ts.assess(lambda pos: pos, data=tmp_path, outputs="q")


TRUE = outputs_of(solver, NODES)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outputs": TRUE[:4]}, "`outputs` has 4 cases, and the input pos has 5"),
        ({"space": MESHES[:3]}, "`space` has 3 cases"),
        ({"space": [*MESHES[:2], *MESHES[:3]]}, "in case 2: pos has 15 points"),
        ({"outputs": [*TRUE[:3], TRUE[3][1:], TRUE[4]]}, r"in case 3: .*\(17, 2\)"),
        ({"outputs": [TRUE[0], TRUE[1][:, 0], *TRUE[2:]]}, "in case 1: the output has the shape"),
        ({"model": None, "predictions": TRUE[:2]}, "`predictions` has 2 cases"),
        ({"model": None, "predictions": TRUE[::-1]}, "in case 0: `predictions` has the shape"),
    ],
)
def test_the_first_mismatch_is_named(changes, message):
    given = {"inputs": {"pos": NODES, "width": WIDTHS}, "outputs": TRUE, "space": MESHES}
    with pytest.raises(ts.RequestError, match=message):
        ts.assess(**{"model": solver} | given | changes)


def test_ctrl_c_during_the_gradients_leaves_the_forecast_s_grade():
    def interrupted(pos, width):
        if pos.requires_grad or width.requires_grad:
            raise KeyboardInterrupt
        return too_steep(pos, width)

    given = {"inputs": {"width": WIDTHS, "pos": CLOUDS}, "truth": solver}
    card, whole = ts.assess(interrupted, **given), ts.assess(too_steep, **given)
    assert card.partial
    assert not whole.partial
    assert card.uses["forecast"] == whole.uses["forecast"]
    assert card.grades["gradients"] is None
    assert "stopped" in card.uses["gradients"].text
