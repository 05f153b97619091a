"""Meshes, spheres and masks: their weights and bases against closed forms, and audits on them."""

import json

import numpy as np
import pytest
import skfem
import torch
from linear import codes, smooth_states
from scipy.spatial import ConvexHull, Delaunay

import tangentscope as ts
from tangentscope import FixedOperator, RequestError
from tangentscope.problems import arrays as user_arrays
from tangentscope.problems import field_types as fields


def rectangle(refined=False, points=17):
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, 1.3, points), np.linspace(0, 1, points))
    for _ in range(2 * refined):
        mesh = mesh.refined(np.flatnonzero(mesh.p[0, mesh.t].mean(axis=0) < 0.3))
    return ts.Mesh(mesh.p.T, mesh.t.T)


def globe(refined=False, **settings):
    lat = np.linspace(-87.5, 87.5, 36)
    lat = np.r_[lat[lat < 60], np.linspace(60.5, 89.5, 30)] if refined else lat
    return ts.Sphere(lat, np.arange(0, 360, 10), **settings)


def positions(space):
    if isinstance(space, ts.Mesh):
        return space.nodes.T
    lat, lon = np.meshgrid(np.radians(space.lat), np.radians(space.lon), indexing="ij")
    return np.cos(lat) * np.cos(lon), np.sin(lat)


DISC = np.hypot(*(np.indices((20, 16)) - 8)) > 3


@pytest.mark.parametrize(
    "space",
    [
        rectangle(True),
        globe(True),
        ts.Sphere(np.linspace(90, -90, 9), np.arange(-180, 180, 20), channels=2),
        globe(mask=positions(globe())[0] < 0.5),
        ts.Sphere(np.linspace(10, 50, 9), np.linspace(350, 380, 7) % 360),
        ts.Grid((20, 16), mask=DISC, channels=2),
        ts.Grid(40, mask=np.arange(40) % 10 > 0),
    ],
    ids=repr,
)
def test_a_basis_is_orthonormal_in_the_weights_and_starts_with_the_constant(space):
    basis = ts.Basis.on(space)
    standard = basis.columns(np.arange(len(basis)))
    columns = space.physical(standard)
    overlaps = (columns * space.weights).reshape(len(basis), -1) @ columns.reshape(len(basis), -1).T
    assert np.abs(overlaps - np.eye(len(basis))).max() < 1e-7
    assert np.abs(basis.coefficients(standard) - np.eye(len(basis))).max() < 1e-7
    first = columns[0, 0] if space.channels else columns[0]
    assert np.ptp(first[space.weights > 0]) < 1e-9


def test_a_mesh_s_first_modes_are_the_rectangle_s():
    mesh = rectangle(True, 25)
    (x, y), basis = mesh.nodes.T, mesh.basis()
    for rank, mode in enumerate([np.cos(np.pi * x / 1.3), np.cos(np.pi * y)], 1):
        share = basis.coefficients(mesh.standard(mode)[None])[0, rank] / mesh.norms(
            mesh.standard(mode)
        )
        assert abs(share) == pytest.approx(1, abs=1e-3)
    assert mesh.means(x * y) == pytest.approx(1.3 / 4, rel=1e-3)


def test_tetrahedra_and_surfaces_have_their_volumes_and_modes():
    cube = skfem.MeshTet.init_tensor(*(np.linspace(0, size, 6) for size in (2, 1, 1)))
    solid = ts.Mesh(cube.p.T, cube.t.T)
    assert solid.cell_sizes().sum() == pytest.approx(2)
    assert (
        abs(
            np.corrcoef(
                solid.physical(solid.basis().columns([1]))[0], np.cos(np.pi * cube.p[0] / 2)
            )[0, 1]
        )
        > 0.99
    )
    points = np.random.default_rng(0).standard_normal((500, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    ball = ts.Mesh(points, ConvexHull(points).simplices)
    assert ball.cell_sizes().sum() == pytest.approx(4 * np.pi, rel=0.02)
    height = ball.standard(points[:, 2])
    in_degree_1 = np.linalg.norm(ball.basis().coefficients(height[None])[0, 1:4])
    assert in_degree_1 == pytest.approx(ball.norms(height), rel=1e-3)


def test_a_harmonic_lies_in_the_shell_of_its_degree():
    sphere = globe(True)
    (x, z), basis = positions(sphere), sphere.basis()
    energy = np.bincount(basis.shells, basis.coefficients(sphere.standard(x * z)[None])[0] ** 2)
    assert energy[2] / energy.sum() == pytest.approx(1, abs=1e-4)
    assert sphere.means(z**2) == pytest.approx(1 / 3, rel=2e-3)


@pytest.mark.parametrize("make", [rectangle, globe])
def test_refining_a_part_changes_no_error(make):
    def audited(space):
        x, y = positions(space)
        # The model is wrong just where the points are added.
        wrong = torch.tensor(np.exp(-8 * x**2) if make is rectangle else np.exp(4 * (y - 1)))
        states = 280 + np.array(
            [np.sin(2 * x + phase) * np.cos(3 * y - phase) for phase in range(5)]
        )

        def step(u, error=0.0):
            return 280 + (0.5 + error * wrong) * torch.tanh(u - 280)

        model = FixedOperator(lambda u: step(u, 0.2))
        fields = {"model": model, "truth": step, "states": states, "space": space}
        found = ts.audit(**fields).scalars()
        found["run"] = ts.rollout(steps=3, **fields).rows[-1]["anomaly_error"]
        return [
            found[name] for name in ("tangent_error", "anomaly_error", "compounded_error", "run")
        ]

    assert audited(make(True)) == pytest.approx(audited(make(False)), rel=0.02)


def test_what_the_data_holds_beyond_a_mesh_s_basis_is_scored_too():
    mesh = rectangle()
    basis, rng = mesh.basis(), np.random.default_rng(0)
    smooth = torch.tensor(mesh.physical(basis.columns(np.arange(len(basis)))))
    weights = torch.tensor(mesh.weights)
    inputs = rng.standard_normal((6, len(mesh.nodes)))

    def kept(a):
        return (smooth @ (weights * a)) @ smooth

    report = ts.audit(model=kept, truth=torch.clone, inputs=inputs, space=mesh)
    assert report.metrics.map_error == pytest.approx(0, abs=1e-7)
    assert report.metrics.tangent_error == pytest.approx(np.sqrt(1 - 65 / 17**2), abs=0.03)


@pytest.mark.parametrize("arrays", ["torch", "numpy", "jax"])
def test_masked_values_go_through_as_they_came_and_are_never_scored(arrays):
    states = np.where(DISC, smooth_states(3, 20, 16) / 4, np.nan)
    states[:, 8, 8] = -999
    seen = []

    def truth(u):
        seen.append(np.asarray(u)[~DISC])
        return np.where(DISC, np.asarray(u) ** 2 / 4 + np.asarray(u) / 2, 7)

    model = FixedOperator(lambda u: 1.02 * (u * u / 4 + u / 2), arrays=arrays)
    fields = {
        "model": model,
        "truth": truth,
        "states": states,
        "space": ts.Grid((20, 16), mask=DISC),
    }
    report = ts.audit(**fields)
    assert (codes(report), report.request.basis) == (["operator_matches"], "laplacian")
    assert report.metrics.map_error == pytest.approx(0.02, rel=1e-3)
    assert report.prediction.model[8][8] is None
    assert ts.rollout(steps=3, **fields).summary["valid_steps"] == 3
    assert all(np.array_equal(each, states[0][~DISC], equal_nan=True) for each in seen)
    resent = json.loads(report.model_dump_json())["request"] | {"model": model, "truth": truth}
    assert ts.audit(**resent).metrics == report.metrics


def test_a_model_can_declare_its_space_and_its_output_may_lie_on_another():
    mesh, grid = rectangle(), ts.Grid((17, 17))
    inputs = smooth_states(3, 17, 18)[..., :17]
    model = FixedOperator(lambda a: 1.1 * a.T.flatten(), space=grid, output_space=mesh, horizon=0)
    report = ts.audit(model=model, truth=lambda a: a.T.flatten(), inputs=inputs)
    assert (report.spaces.output.kind, len(report.spaces.output.triangles)) == ("mesh", 512)
    assert (report.metrics.tangent_error, report.metrics.phase_error) == (pytest.approx(0.1), None)
    on_mesh = FixedOperator(lambda u: u / 2, space=mesh)
    report = ts.audit(model=on_mesh, truth=lambda u: u / 2, states=inputs.reshape(3, -1))
    assert (report.spaces.input.kind, report.request.basis) == ("mesh", "laplacian")


SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0.5]])
FAN = np.array([[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]])


def test_the_order_of_a_cell_s_nodes_does_not_matter_and_an_unused_node_does_not_count():
    points = np.random.default_rng(0).random((40, 3))
    cells = Delaunay(points).simplices
    mixed = np.random.default_rng(1).permuted(cells, axis=1)
    assert ts.Mesh(points, mixed).weights == pytest.approx(ts.Mesh(points, cells).weights)
    assert ts.Mesh(np.r_[SQUARE, [[9, 9]]], FAN).mask.tolist() == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: ts.Mesh(np.r_[SQUARE[:4], [[1.5, 0.5]]], FAN),
            r"cell 1 \(nodes \[1, 2, 4\]\) is inverted",
        ),
        (lambda: ts.Mesh(np.r_[SQUARE[:4], [[1, 0.5]]], FAN), "cell 1 .* has no size"),
        (lambda: ts.Mesh(SQUARE, FAN + 1), "cell 0 names the node 5.*from 0 to 4"),
        (lambda: ts.Mesh(SQUARE.T, FAN), "transpose"),
        (lambda: ts.Mesh(SQUARE, [[0, 1, 2, 3]]), "3\\) for triangles"),
        (lambda: ts.Mesh(SQUARE * np.nan, FAN), "points must be an array of finite"),
        (lambda: ts.Mesh(SQUARE, FAN, mask=[False] * 5), "leaves no point"),
        (lambda: ts.Grid((4, 5), mask=np.ones((5, 4))), r"mask has the shape \(5, 4\)"),
        (lambda: ts.Grid(4, mask=[0, 0.5, 1, 1]), "True where"),
        (lambda: ts.Sphere([0, 10, 5, 20], [0, 90, 180, 270]), "rise or fall"),
        (lambda: ts.Sphere([0, 10, 20, 30], [0, 90, 180, 270, 360]), "repeats the first"),
        (lambda: ts.Sphere([-1, -0.5, 0, 1], np.arange(8) * np.pi / 4), "radians"),
        (lambda: rectangle().basis("sine"), "no sine basis"),
    ],
)
def test_a_bad_space_names_its_cause(make, cause):
    with pytest.raises(RequestError, match=cause):
        make()


def test_a_reply_that_holds_only_hashes_is_read_and_titled_but_not_run_again(monkeypatch):
    monkeypatch.setattr(fields, "MAX_ECHOED", 10)
    monkeypatch.setattr(user_arrays, "MAX_ECHOED", 10)
    mesh, model = rectangle(points=7), FixedOperator(lambda u: 0.9 * u)
    states = np.random.default_rng(0).normal(size=(2, 49))
    report = ts.audit(model=model, truth=lambda u: u, states=states, space=mesh)
    reply = json.loads(report.model_dump_json())
    assert reply["request"]["space"] == {"kind": "mesh", "sha256": mesh.digest}
    read = ts.Report.model_validate(reply)
    assert (read.title(), json.loads(read.model_dump_json())) == (report.title(), reply)
    with pytest.raises(RequestError, match="only the hash of so large a space"):
        ts.audit(model=model, truth=lambda u: u, states=states, space=reply["request"]["space"])
