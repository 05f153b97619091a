"""One panel in a figure of the user's own, two on one scale, and curves over epochs."""

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from saved_runs import SAVED, save_epoch

import tangentscope as ts
from tangentscope.diagnostics.listing import listing_of
from tangentscope.plots.epoch_charts import over_epochs
from tangentscope.plots.panels import on_one_scale, panels_of

CARD, REPORT, STUDY = (ts.load(SAVED / f"{name}.tscope") for name in ("card", "report", "study"))


def scaled_by(factor):
    model = ts.FixedOperator(lambda u: factor * u)
    return ts.audit("advection", model=model, n=16, base=np.sin(np.arange(16)))


@pytest.mark.parametrize("result", [CARD, REPORT])
def test_the_gains_are_drawn_in_the_user_s_axes_and_style(result):
    with matplotlib.rc_context({"axes.titlesize": 6, "lines.linewidth": 3}):
        figure = Figure()
        own, ax, third = figure.subplots(1, 3)
        own.plot([0, 1], [5, 7])
        before = dict(matplotlib.rcParams), own.get_position().bounds, own.get_ylim()
        assert result.figure("gains", ax=ax) is result.figure("true_map", third) is figure
        assert (dict(matplotlib.rcParams), own.get_position().bounds, own.get_ylim()) == before
    assert (figure.get_layout_engine(), figure.texts, len(own.lines)) == (None, [], 1)
    lines = {line.get_label(): line for line in ax.lines}
    k, gain = lines["true cos"].get_data()  # of (u + its neighbour) / 2, and 0.9 times that
    assert gain == pytest.approx(np.cos(np.pi * k / 16))
    assert lines["model sin"].get_ydata() == pytest.approx(0.9 * gain)
    assert (ax.title.get_fontsize(), lines["true cos"].get_linewidth()) == (6, 3)


def test_every_name_that_is_listed_draws():
    assert {*REPORT.panels(), *STUDY.panels()} <= {*CARD.panels()}
    for name, chart in panels_of(CARD).items():
        CARD.figure(name, ax := Figure().subplots())
        assert ax.has_data() and ax.get_title() == chart.title
    (ax,) = STUDY.figure("Error against time").axes
    assert STUDY.column("anomaly_error").tolist() in [[*line.get_ydata()] for line in ax.lines]


def test_a_wrong_name_or_axes_is_refused_before_anything_is_drawn():
    axes = Figure().subplots(2)
    with pytest.raises(ts.NotFoundError, match="no panel 'gain'; choose from model_map, .*gains"):
        REPORT.figure("gain", ax=axes[0])
    with pytest.raises(ts.RequestError, match="name the panel to draw: forecast"):
        CARD.figure(ax=axes[0])
    with pytest.raises(ts.RequestError, match="one Matplotlib Axes"):
        REPORT.figure("gains", ax=axes)
    assert not axes[0].has_data()


def test_two_panels_on_one_scale_both_stay_in_view():
    large, small = scaled_by(30), scaled_by(0.5)
    left, right = Figure().subplots(1, 2, sharey=True)
    large.figure("gains", left), small.figure("gains", right)
    assert left.get_ylim()[1] > 30
    gains, maps = (
        on_one_scale(panels_of(small)[name], panels_of(large)[name])
        for name in ("gains", "model_map")
    )
    assert gains[0].y_limits() == gains[1].y_limits() and gains[0].y_limits()[1] > 30
    assert [each.limit for each in maps] == [50, 50]


def test_runs_of_one_name_in_two_folders_are_two_curves(tmp_path):
    for seed, epoch in [(1, 10), (1, 2), (2, 2), (2, 3)]:
        save_epoch(tmp_path / f"seed-{seed}", "fno", epoch, seed / epoch)
    for epoch in (0, 1):
        CARD.save(tmp_path / f"{epoch}.tscope", labels={"epoch": epoch})
    REPORT.save(tmp_path / "no-epoch.tscope")
    (chart,) = over_epochs(listing_of(tmp_path), ["model", "step", "gradients", "gradient_error"])
    assert {each.name: (each.x, each.y) for each in chart.series} == {
        "damped": ([0, 1], [CARD.scores.gradient_error] * 2),
        "fno, in seed-1/": ([2, 10], [1 / 2, 1 / 10]),
        "fno, in seed-2/": ([2, 3], [2 / 2, 2 / 3]),
    }
