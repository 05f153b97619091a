import holoviews as hv
import numpy as np
import pytest
from bokeh.plotting import figure

import tangentscope
from tangentscope.diagnostics.studies.registry import STUDIES
from tangentscope.plots import static
from tangentscope.plots.audit_charts import audit_sheet, in_space
from tangentscope.plots.documents import audit_html
from tangentscope.plots.elements import element
from tangentscope.plots.sheets import overlaid
from tangentscope.plots.study_charts import study_sheet


def test_a_notebook_plot_has_outputs_down_and_inputs_across():
    report = tangentscope.audit("advection")
    layout = tangentscope.plot(report)
    learned, true = layout[0], layout[1]
    assert true[0.75, 1.25, "value"] == pytest.approx(np.sin(0.8 * np.pi))  # cos 1 → sin 1
    assert learned.opts["clim"] == true.opts["clim"]
    assert len(list(hv.render(layout).select({"type": hv.render(true).__class__}))) == 12


def test_a_figure_s_maps_have_the_first_output_on_top():
    report = tangentscope.audit("advection")
    image = static.draw(audit_sheet(report)).axes[2].images[0]
    true = np.array(report.map.true)  # on a scale of three powers of ten below 2
    assert np.allclose(image.get_array(), np.sign(true) * np.log1p(500 * abs(true)) / np.log(1001))
    assert (image.origin, image.axes.get_ylim()) == ("lower", (16.5, 0.5))


def test_odd_names_and_undefined_numbers_survive_the_html_report():
    model = tangentscope.FixedOperator(lambda u: 0 * u, name=r"<script>$\bad$ {x}", n=16)
    report = tangentscope.audit("burgers", model=model, base=[0] * 16)
    html = audit_html(report)
    assert ("<script>" in html, "&lt;script&gt;" in html, "undefined" in html) == (
        False,
        True,
        True,
    )
    assert hv.render(tangentscope.plot(report, log_gains=True)).children


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_plots_its_own_numbers(name):
    fields = {"models": {"models": ["advection", "advection-8modes"]}, "gains": {"values": [0.5]}}
    fields |= {name: {"steps": 4} for name in ("rollout", "lyapunov", "adjoint")}
    equation = "advection" if name in fields else "elliptic"
    result = tangentscope.study(name, equation, contexts=2, **fields.get(name, {}))
    plotted = study_sheet(result).table()
    columns = [column for plot in STUDIES[name].plots for column in plot.curves]
    columns = [c for c in columns or ["model_cos", "true_sin", "error_cos"] if c in result.columns]
    assert columns
    for column in columns:
        assert set(result.distinct(column)) <= set(plotted.distinct("value"))
        assert set(result.distinct(f"{column}_std")) - {0} <= set(plotted.distinct("std"))
    figures = hv.render(tangentscope.plot(result)).select({"type": figure})
    assert {each.title.text for each in figures} == set(plotted.distinct("panel"))


def test_overlaid_reports_share_their_truth_and_keep_their_names():
    halved, kept = (
        tangentscope.audit("advection", model=tangentscope.FixedOperator(lambda u, a=a: a * u))
        for a in (0.5, 1)
    )
    gains = overlaid({"half": halved, "same": kept}).charts[0][0]
    curves = {series.name: series.y for series in gains.series}
    assert [*curves] == ["true cos", "true sin", "half cos", "half sin", "same cos", "same sin"]
    assert (curves["half sin"], curves["same cos"]) == (
        pytest.approx([0.5] * 40),
        pytest.approx([1] * 40),
    )
    assert len(tangentscope.plot({"half": halved, "same": kept})) == 5


def test_a_picture_has_x_across_and_y_up_in_both_renderers():
    state = np.add.outer(np.arange(8.0), 100 * np.arange(6.0))
    model = tangentscope.FixedOperator(lambda u: u / 2)
    report = tangentscope.audit(model=model, truth=lambda u: u / 3, base=state, length=(8, 3))
    base = in_space(report)[0][0]
    assert element(base)[5, 1.0, "value"] == 205
    axes = next(axes for axes in report.figure().axes if axes.get_title() == "Base state")
    image = axes.images[0]
    assert (image.origin, image.get_array()[2, 5]) == ("lower", 205)
    assert (axes.get_xlim(), axes.get_ylim()) == ((-0.5, 7.5), (-0.25, 2.75))
