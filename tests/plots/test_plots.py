import holoviews as hv
import numpy as np
import pytest

import tangentscope
from tangentscope.plots import static
from tangentscope.plots.audit_charts import audit_sheet
from tangentscope.plots.documents import audit_html
from tangentscope.plots.study_charts import TITLES, study_sheet


def test_a_notebook_plot_has_outputs_down_and_inputs_across():
    report = tangentscope.audit("advection")
    layout = tangentscope.plot(report)
    learned, true = layout[0], layout[1]
    assert true[0.75, 1.25] == pytest.approx(np.sin(0.8 * np.pi))  # cos 1 → sin 1
    assert learned.opts["clim"] == true.opts["clim"]
    assert len(list(hv.render(layout).select({"type": hv.render(true).__class__}))) == 12


def test_a_figure_s_maps_have_the_first_output_on_top():
    report = tangentscope.audit("advection")
    image = static.draw(audit_sheet(report)).axes[2].images[0]
    assert (image.get_array() == np.array(report.map.true)).all()
    assert (image.origin, image.axes.get_ylim()) == ("upper", (16.5, 0.5))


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


@pytest.mark.parametrize("name", TITLES)
def test_every_study_plots_its_own_numbers(name):
    fields = {"models": {"models": ["advection", "advection-8modes"]}, "gains": {"values": [0.5]}}
    equation = "advection" if name in fields else "elliptic"
    result = tangentscope.study(name, equation, contexts=2, **fields.get(name, {}))
    measured = {value for row in result.rows for value in row.values()}
    plotted = study_sheet(result).table()
    assert {*plotted.distinct("value"), *plotted.distinct("std")} - {None} <= measured
    assert hv.render(tangentscope.plot(result)).children
