"""Fields are drawn where they lie, and a chart shows only what was measured."""

import re
from functools import cache

import holoviews as hv
import numpy as np
import pytest
import skfem
import torch
from linear import smooth_states
from scipy.spatial import ConvexHull

import tangentscope as ts
from tangentscope.plots import static
from tangentscope.plots.canvas import on_a_sphere
from tangentscope.plots.charts import Curves, Sheet
from tangentscope.plots.documents import audit_html
from tangentscope.plots.elements import element
from tangentscope.plots.sheets import sheet_of

LINE, PLANE = 2 + smooth_states(4, 16), smooth_states(4, 12, 10)
DISC = np.hypot(*(np.indices((12, 10)) - 5)) > 2
LAT, LON = np.r_[-80:60:20, 60:90:5], np.arange(0, 360, 20)


def holed():
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, 2, 17), np.linspace(0, 1, 9))
    centres = mesh.p[:, mesh.t].mean(axis=1)
    return ts.Mesh(mesh.p.T, mesh.t.T[np.hypot(*(centres - 0.5)) > 0.25])


def solid():
    mesh = skfem.MeshTet.init_tensor(*[np.linspace(0, 1, 5)] * 3)
    return ts.Mesh(mesh.p.T, mesh.t.T)


def ball():
    points = np.random.default_rng(0).standard_normal((200, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return ts.Mesh(points, ConvexHull(points).simplices)


def halved(u):
    return u / 2


def on(space, states):
    model = ts.FixedOperator(lambda u: 0.55 * u)
    return {"model": model, "truth": halved, "states": states, "space": space, "shown": 0}


def on_mesh(mesh):
    """The first state is x + 2y + 3z."""
    slopes = np.array([[1, 2, 3], [2, -1, 0], [0, 1, -1]])[:, : mesh.nodes.shape[1]]
    return on(mesh, slopes @ mesh.nodes.T)


def steady(function, inputs, **fields):
    def model(*values, **named):
        return 1.1 * function(*values, **named)

    return {"model": ts.FixedOperator(model), "truth": function, "inputs": inputs, **fields}


CASES = {
    "triangles": lambda: on_mesh(holed()),
    "tetrahedra": lambda: on_mesh(solid()),
    "surface": lambda: on_mesh(ball()),
    "sphere": lambda: on(ts.Sphere(LAT, LON), 290 + smooth_states(3, len(LAT), len(LON))),
    "mask": lambda: on(ts.Grid((12, 10), mask=DISC), np.where(DISC, PLANE, np.nan)),
    "complex": lambda: on(None, LINE + 1j * LINE[::-1]),
    "data": lambda: {"model": halved, "data": PLANE[:, None] * 0.6 ** np.arange(4)[:, None, None]},
    "pairs": lambda: {"model": torch.sin, "inputs": LINE, "outputs": np.sin(1.1 * LINE)},
    "to numbers": lambda: steady(lambda a: torch.stack([a[0].sum(), (a**2).mean()]), PLANE),
    "from numbers": lambda: steady(lambda a: a.sin() @ torch.tensor(LINE[:3]), LINE[:, :3]),
    "to channels": lambda: steady(lambda a: torch.stack([a[::2], a[::2] ** 2]), PLANE),
    "to a plane": lambda: steady(lambda a: torch.outer(a, a[:6]), LINE),
    "named": lambda: steady(lambda a, f: a * f, {"a": LINE, "f": LINE[::-1]}),
}


@cache
def audited(case):
    return ts.audit(**CASES[case]())


def charts_of(result):
    return {chart.title: chart for row in sheet_of(result).charts for chart in row}


def positions(picture):
    return np.meshgrid(*picture.centres())


@pytest.mark.parametrize("case", CASES)
def test_no_chart_is_empty_and_none_of_a_map_speaks_of_steps(case):
    report = audited(case)
    for chart in charts_of(report).values():
        assert not chart.is_empty
        for series in chart.series if isinstance(chart, Curves) else ():
            assert len(series.x) == len(series.y)
            assert any(value is not None for value in series.y)
        if not report.request.horizon:
            assert not re.search("step|grow|rollout", f"{chart.title} {chart.caption}")


def test_a_mesh_s_picture_is_linear_in_each_triangle_and_blank_in_the_hole():
    base = charts_of(audited("triangles"))["Base state"]
    (x, y), blank = positions(base), np.isnan(base.values)
    assert base.values[~blank] == pytest.approx((x + 2 * y)[~blank])
    from_the_hole = np.hypot(x - 0.5, y - 0.5)
    assert (blank[from_the_hole < 0.15].all(), blank[from_the_hole > 0.35].any()) == (True, False)
    assert all(row["value"] == pytest.approx(row["x"] + 2 * row["series"]) for row in base.rows())
    assert len(hv.render(element(base)).renderers) == 2  # the field, and the triangles' edges
    axes = static.draw(Sheet("", [[base]])).axes[0]
    assert (axes.get_aspect(), axes.get_xlim(), bool(axes.lines)) == (1, (0, 2), True)


def test_tetrahedra_are_cut_half_way_up():
    report = audited("tetrahedra")
    base, z = charts_of(report)["Base state"], report.spaces.input.cut.z
    x, y = positions(base)
    assert np.abs(base.values - (x + 2 * y + 3 * z)).max() < 1e-9
    assert (abs(z - 0.5) < 0.1, f"z = {z:.3g}" in base.caption) == (True, True)


def test_a_surface_shows_its_near_side():
    base = charts_of(audited("surface"))["Base state"]
    middle = base.values[tuple(np.array(base.values.shape) // 2)]
    assert middle == pytest.approx((1 - 2 + 3) / np.sqrt(3), abs=0.1)


@pytest.mark.parametrize("lat", [LAT, LAT[::-1], np.linspace(90, -90, 13)])
def test_north_is_up_and_uneven_latitudes_keep_their_places(lat):
    canvas = on_a_sphere([lat, LON])
    picture = canvas.picture("", np.add.outer(lat, 0.0 * LON), (-90, 90), "")
    _, north = picture.centres()
    nearest = lat[np.abs(north[:, None] - lat).argmin(axis=1)]
    assert (picture.values[:, 0].tolist(), picture.extent[2] < 0) == (nearest.tolist(), True)
    assert set(nearest) == set(lat)


def test_a_sphere_s_gains_are_over_the_degree():
    charts = charts_of(audited("sphere"))
    gain = charts["True gain"]
    order, degree = positions(gain)
    assert np.array_equal(np.isnan(gain.values), abs(order) > degree)
    assert gain.values[abs(order) <= degree] == pytest.approx(0.5)
    assert charts["Gains"].x_label == "input degree l"
    assert charts["Base state"].value_limits[0] > 280


def test_a_mask_is_blank_in_an_audit_and_in_a_run_whose_line_is_its_threshold():
    run = charts_of(ts.rollout(steps=2, threshold=0.15, **CASES["mask"]()))
    for picture in (charts_of(audited("mask"))["Difference"], run["True state, t = 1"]):
        assert np.array_equal(np.isnan(picture.values), ~DISC.T)
        assert np.isfinite(picture.value_limits).all()
    assert run["Error against time"].series[-1].y == [0.15, 0.15]


def test_a_run_on_a_mesh_is_drawn_on_it():
    true = charts_of(ts.rollout(steps=2, **CASES["triangles"]()))["True state, t = 2"]
    x, y = positions(true)
    assert np.nanmax(abs(true.values - (x + 2 * y) / 4)) < 1e-9


def test_the_parts_of_a_complex_field_are_named():
    imaginary = charts_of(audited("complex"))["Prediction, imaginary part"]
    assert imaginary.series[0].y == pytest.approx(LINE[-1])


@pytest.mark.parametrize("case", ["data", "pairs"])
def test_without_a_solver_the_gains_stand_beside_the_data_s_spectrum(case):
    report = audited(case)
    charts = charts_of(report)
    assert charts["Spectrum of the data"].series[0].y == report.gains.data
    assert {series.name for series in charts["Gains"].series} == {"model cos", "model sin"}
    assert not charts.keys() & {"A_true", "True gain", "True response", "Error", "Block error"}


def test_a_few_numbers_are_bars_and_named_inputs_have_theirs():
    report = audited("to numbers")
    bars = charts_of(report)["Prediction"]
    assert [row["value"] for row in bars.rows()] == report.prediction.true + report.prediction.model
    assert {series.style for series in bars.series} == {"bar"}
    errors = [*charts_of(audited("named"))["Errors by input"].rows()]
    assert {row["x"]: round(row["value"], 9) for row in errors} == {"a": 0.1, "f": 0.1}


def test_each_channel_of_either_side_is_drawn_once():
    charts = charts_of(audited("to channels"))
    fields = [title for title in charts if title.startswith(("Input", "True prediction"))]
    assert fields == ["Input", "True prediction, channel 0", "True prediction, channel 1"]
    assert charts["True channels"].values.shape == (2, 1)


def test_an_html_report_names_its_inputs_and_leaves_their_values_out():
    assert "a: given values, f: given values" in audit_html(audited("named"))
