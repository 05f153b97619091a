"""The top of an audit: its verdict in one sentence, and its main figures with their meanings."""

from dataclasses import dataclass

from ..diagnostics.audit.responses import GOOD, POOR
from ..diagnostics.report import Report
from ..diagnostics.wording import further_figures, percent
from .measures import MEASURES, written

VERDICTS = {
    "operator_matches": "The model has learned the operator here.",
    "operator_differs": "The model has learned the operator only roughly.",
    "operator_wrong": "The model has not learned the operator here.",
    "operator_uncertain": "The audit cannot tell whether the operator is right.",
    "setup_mismatch": "The setup looks wrong, and not the model.",
    "no_solver": "Without a solver, only the model's own Jacobian can be shown.",
    "no_true_response": "The truth does not respond here, so there is nothing to compare.",
}
_MEANINGS = {
    "tangent_error": f"Jacobian, for changes like the data; good under {GOOD:.0%}",
    "anomaly_error": "Prediction, over how much the truth varies",
    "map_error": "Jacobian, with all waves weighted alike",
    "trusted_modes": "The response is reliable up to this wave",
    "excess_growth": "Growth of a change, beyond the truth's",
}
# A spectral radius over this is more than rounding.
_GROWS = 1.005
# A test set is only as good as its worst state in these.
_OF_THE_WORST = ("trusted_modes", "excess_growth")
# The findings measure these for changes like the data, which gives other numbers.
_RENAMED = {"Gain error": "Gain error, every mode weighted alike"}


@dataclass(frozen=True)
class Figure:
    """A main number. For a test set, `scope` says whether it is a mean or the worst."""

    label: str
    value: str
    meaning: str
    scope: str = ""


def verdict_sentence(report: Report) -> str:
    """The verdict in a few words. The first finding has its details."""
    verdict = report.findings[0]
    if verdict.code == "no_solver" and (report.stability.spectral_radius.model or 0) > _GROWS:
        return "The model amplifies some perturbation at every step."
    if verdict.code in ("operator_differs", "operator_wrong") and report.request.corruption:
        return "With this corrupted prompt, the model misses the true operator."
    if verdict.code == "operator_matches" and verdict.severity == "error":
        return "The Jacobian matches here, but the prediction is wrong."
    if verdict.code == "operator_matches" and verdict.severity == "warning":
        return "The operator matches here, but a long run may blow up."
    if verdict.code == "operator_matches" and _failing_states(report):
        return "The model has learned the operator on average, but not at every state."
    return VERDICTS.get(verdict.code, verdict.text.partition(". ")[0])


def _failing_states(report: Report) -> bool:
    return any((state.get("tangent_error") or 0) >= POOR for state in report.per_state or ())


def main_metrics(report: Report) -> list[str]:
    """The names of the metrics that sum an audit up."""
    if not report.request.has_solver:
        return ["anomaly_error"]
    return [name for name in _MEANINGS if report.request.horizon or name != "excess_growth"]


def main_figures(report: Report) -> list[Figure]:
    return [_figure(report, name) for name in main_metrics(report)]


def frame_figures(report: Report) -> list[Figure]:
    """The main figures, and what the Jacobian says by itself if there is no true one."""
    figures = main_figures(report)
    if report.request.has_solver:
        return figures
    radius, gains = report.stability.spectral_radius.model, report.stability.singular_values.model
    if report.request.horizon and radius is not None:
        meaning = "Over 1, some perturbation grows at every step"
        figures.append(Figure("Spectral radius", f"{radius:.4g}", meaning))
    if gains and gains[0] is not None:
        meaning = "The most that one call amplifies any perturbation"
        figures.append(Figure("Largest gain", f"{gains[0]:.4g}", meaning))
    return figures


def _figure(report: Report, name: str) -> Figure:
    value, scope = getattr(report.metrics, name), ""
    values = [own for state in report.per_state or () if (own := state.get(name)) is not None]
    if len(values) > 1:
        worst = min(values) if name == "trusted_modes" else max(values)
        if name in _OF_THE_WORST:
            value, scope = worst, "at the worst state"
        else:
            scope = f"mean; worst {written(name, worst)}"
    elif report.spread and name not in _OF_THE_WORST:
        spread = getattr(report.spread.metrics, name)
        scope = f"± {percent(spread)} over the prompts" if spread else ""
    return Figure(MEASURES[name].label, written(name, value), _MEANINGS[name], scope)


def other_figures(report: Report) -> dict[str, str]:
    """The remaining numbers by their labels, and how the report was made."""
    whole = "Relative L2 error of the prediction, its mean included"
    figures = {whole: percent(report.metrics.prediction_error)} | further_figures(report)
    return {_RENAMED.get(label, label): text for label, text in figures.items()}
