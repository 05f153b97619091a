"""The paper's Figures 1 to 19, and E1 to E5 for variable coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..diagnostics.audit.evaluation import evaluated_etas
from ..diagnostics.report import Report
from ..diagnostics.studies.diversity import SLIGHT_NOISE
from ..diagnostics.table import Table
from ..plots import audit_charts, elliptic_charts, map_charts
from ..plots.charts import Band, Chart, Curves, Sheet, colour, in_rows
from ..plots.study_charts import gain_rows, measured, study_sheet, sweep
from .experiments import PROMPTS, QUERIES, SHARED_BANDWIDTH, Experiments, log_slope

_OVER_PROMPTS = f"Means over {PROMPTS} prompts."
_WITH_BANDS = f"Means over {PROMPTS} prompts; bands are one standard deviation."
_OVER_QUERIES = (
    f"Means over {QUERIES} prompts, each with a random query of its own; bands are one standard "
    "deviation. The trained range is shaded."
)
_MAPS = (
    "One prompt. Learned and true maps share a colour scale; each mode has a cos and a sin "
    "column. The error is |learned − true| over the true map's Frobenius norm."
)
_SHARED = f"Both models get the same prompts, of {SHARED_BANDWIDTH} modes."
_SUBJECTS = {
    "advection": "Advection",
    "burgers": "Burgers",
    "burgers-corrupted": "Burgers trained on corrupted prompts",
    "allen_cahn": "Allen–Cahn",
}


def _over_eta(lab: Experiments, role: str, table: Table, error: str, by: str = "") -> Curves:
    parameter = lab.equation(role).parameter
    band = Band("trained range", *(lab.model(role).metadata.trained_range or parameter.trained))
    label = f"{parameter.meaning} {parameter.name}"
    return sweep(table, "eta", error, label, by, band=band, log_x=parameter.logarithmic)


def _at(report: Report) -> str:
    return f"{Experiments.equation(report.request.reference).parameter.name} = {report.request.eta}"


def errors(role: str, lab: Experiments) -> Sheet:
    table = lab.errors_over_eta(role)
    charts = [_over_eta(lab, role, table, error) for error in ("prediction_error", "map_error")]
    return Sheet(f"{_SUBJECTS[role]}: relative errors", [charts], _OVER_QUERIES)


def gains(role: str, lab: Experiments) -> Sheet:
    rows = gain_rows(lab.gains(role))
    charts = rows if len(rows) > 1 else in_rows(rows[0], 2)
    caption = f"Solid is the model, dashed the truth; equal curves hide each other. {_WITH_BANDS}"
    return Sheet(f"{_SUBJECTS[role]}: gains of the query Jacobian", charts, caption)


def phases(lab: Experiments) -> Sheet:
    speeds = evaluated_etas(lab.equation("advection"))
    reports = [lab.audit("advection", eta=speed) for speed in speeds]
    names = list(map(_at, reports))
    kinds = (audit_charts.phase_error, audit_charts.block_error)
    charts = [chart(*reports, names=names) for chart in kinds]
    return Sheet("Advection: phase and block errors", [charts], _OVER_PROMPTS)


def maps(role: str, modes: int, lab: Experiments) -> Sheet:
    reports = lab.bases(role, modes=modes)
    charts = map_charts.maps(*reports.values(), linear=True)
    rows = [
        audit_charts.titled([true, learned, error], base)
        for base, (learned, true, error) in zip(reports, charts, strict=True)
    ]
    where = _at(next(iter(reports.values())))
    return Sheet(f"{_SUBJECTS[role]}: Fourier maps at {where}", rows, _MAPS)


def predictions(role: str, lab: Experiments) -> Sheet:
    reports = lab.bases(role, contexts=1)
    charts = [
        replace(audit_charts.prediction(r), title=f"{base}: {r.metrics.prediction_error:.2%} off")
        for base, r in reports.items()
    ]
    where = _at(next(iter(reports.values())))
    return Sheet(f"{_SUBJECTS[role]}: predictions at {where}", [charts], "One prompt.")


def bandwidth_errors(lab: Experiments) -> Sheet:
    charts = []
    for bandwidth in (8, 16):
        table = Table.of(
            {"model": lab.model(role).metadata.name} | row
            for role in ("advection", "advection-8modes")
            for row in lab.errors_over_eta(role, bandwidth=bandwidth).rows
        )
        chart = _over_eta(lab, "advection", table, "prediction_error", by="model")
        charts.append(replace(chart, title=f"Test functions of {bandwidth} modes"))
    return Sheet("Training bandwidth: prediction errors", [charts], _OVER_QUERIES)


def bandwidth_pair(what: str, kinds: Sequence[Callable[..., Chart]], lab: Experiments) -> Sheet:
    reports = lab.bandwidth_pair()
    charts = [chart(*reports) for chart in kinds]
    title = f"Training bandwidth: {what} at {_at(reports[0])}"
    return Sheet(title, [charts], f"{_OVER_PROMPTS} {_SHARED}")


def bandwidth_maps(lab: Experiments) -> Sheet:
    reports = lab.bandwidth_pair()
    charts = map_charts.maps(*reports, linear=True)
    rows = [
        [true, *audit_charts.titled([learned, error], report.model.name)]
        for report, (learned, true, error) in zip(reports, charts, strict=True)
    ]
    title = f"Training bandwidth: Fourier maps at {_at(reports[0])}"
    return Sheet(title, rows, f"{_MAPS} {_SHARED}")


def recovery(lab: Experiments) -> Sheet:
    reports = {
        "clean": lab.audit("elliptic", contexts=1),
        "20% noise": lab.audit("elliptic", contexts=1, **SLIGHT_NOISE | {"corruption": 0.2}),
    }
    rows = [
        audit_charts.titled(elliptic_charts.budget_charts(report)[:3], name)
        for name, report in reports.items()
    ]
    return Sheet("Variable coefficients: recovery and solution", rows, "Noise is on the sources.")


def conditioning(lab: Experiments) -> Sheet:
    charts = elliptic_charts.budget_charts(lab.audit("elliptic", contexts=1))[3:5]
    caption = "One clean prompt of 5 demos, with 16 test functions for each."
    return Sheet("Variable coefficients: the prompt's spectrum and leverage", [charts], caption)


def prompt_size(lab: Experiments) -> Sheet:
    runs = {noisy: lab.noisy_demos(noisy) for noisy in ("source", "solution")}
    charts = []
    for error in ("z_error", "prediction_error"):
        series = []
        for index, (noisy, run) in enumerate(runs.items()):
            label = f"noise on the {noisy}, slope {log_slope(run, 'demos', error):.2f}"
            series.append(measured(run, "demos", error, label, colour(index)))
        chart = sweep(runs["source"], "demos", error, "demos", log_x=True)
        charts.append(replace(chart, series=series))
    caption = "1% noise; means over 20 prompts. Slopes are least-squares fits in these axes."
    return Sheet("Variable coefficients: errors over the prompt's size", [charts], caption)


def preconditioners(lab: Experiments) -> Sheet:
    charts = study_sheet(lab.study("preconditioners", "elliptic", **SLIGHT_NOISE)).charts
    caption = f"1% noise on the sources sets the floor. {_WITH_BANDS}"
    return Sheet("Variable coefficients: three preconditioners", charts, caption)


def diversity(lab: Experiments) -> Sheet:
    charts = study_sheet(lab.study("diversity", "elliptic")).charts
    caption = f"One random z for each K, with 1% noise on the sources. {_WITH_BANDS}"
    return Sheet("Variable coefficients: task diversity", charts, caption)


FIGURES: dict[str, Callable[[Experiments], Sheet]] = {
    "1": partial(errors, "advection"),
    "2": partial(gains, "advection"),
    "3": phases,
    "4": partial(maps, "advection", 16),
    "5": partial(errors, "burgers"),
    "6": partial(gains, "burgers"),
    "7": partial(maps, "burgers", 14),
    "8": partial(errors, "burgers-corrupted"),
    "9": partial(gains, "burgers-corrupted"),
    "10": partial(maps, "burgers-corrupted", 14),
    "11": partial(errors, "allen_cahn"),
    "12": partial(gains, "allen_cahn"),
    "13": partial(maps, "allen_cahn", 16),
    "14": partial(predictions, "burgers"),
    "15": partial(predictions, "allen_cahn"),
    "16": bandwidth_errors,
    "17": partial(bandwidth_pair, "gains", [audit_charts.gains, audit_charts.accumulated_error]),
    "18": partial(bandwidth_pair, "phases", [audit_charts.phase_error, audit_charts.block_error]),
    "19": bandwidth_maps,
    "E1": recovery,
    "E2": conditioning,
    "E3": prompt_size,
    "E4": preconditioners,
    "E5": diversity,
}
