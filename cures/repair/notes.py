"""What a repair did, in words."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ...diagnostics.assessment.assess import FREE_STEPS
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.report import Report
from ...diagnostics.wording import percent
from ...wording import plural
from ..changes import changes, graded

Record: TypeAlias = Mapping[str, Any]

# A ratio under this is called no change.
_NOTICEABLE = 1.1
_FEW_STATES = 4


def table_of(cards: Mapping[str, Assessment]) -> list[str]:
    """A row for each use, and a column for each card."""
    uses = list(cards["before"].uses)
    columns = [["", *uses]]
    columns += [[name, *(graded(card, use) for use in uses)] for name, card in cards.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["   ".join(row).rstrip() for row in zip(*padded, strict=True)]


def on_the_audits(before: Report, after: Report, record: Record) -> list[str]:
    """The errors of one step, and whether they fell."""
    old, new = before.scalars(), after.scalars()
    names = [n for n in ("tangent_error", "map_error", "anomaly_error") if n in old and n in new]
    notes = [
        f"{name.replace('_', ' ').capitalize()}: {percent(old[name])} → {percent(new[name])}."
        for name in names
    ]
    of_tangents = [name for name in names if name != "anomaly_error"]
    if not of_tangents:
        if _weight(record):
            notes.append(
                "It was taught to damp the waves that the data lacks. That makes its Jacobian "
                "quiet there, which is not the same as right."
            )
    elif not any(_is_worse(new[name], old[name]) for name in of_tangents):
        notes.append(f"On these states the operator got no better. {_advice(record)}")
    elif "tangent_error" in names and _is_worse(old["tangent_error"], new["tangent_error"]):
        notes.append(f"Its tangent error got worse. {_advice(record)}")
    if worse := _worse_predictions(_anomaly_errors(before), _anomaly_errors(after)):
        remedy = "a longer run, or a smaller `weight`" if _weight(record) else "a lower `rate`"
        notes.append(f"{worse}. Try {remedy}.")
    return notes


def on_the_choice(record: Record) -> list[str]:
    """Why the weights are not those with the lowest loss, if they are not."""
    if "rejected" in record:
        return [
            f"The model is unchanged, since the trained weights did harm: {record['rejected']}."
        ]
    if not record["kept_step"]:
        return [f"The model got no better, so its weights are unchanged. {_advice(record)}"]
    if "avoided" not in record:
        return []
    kept = f"those of step {record['kept_step']:,}"
    if "kept_share" in record:
        kept = f"{record['kept_share']:.0%} of the change"
    harm = f"The weights with the lowest loss did harm on other states: {record['avoided']}."
    return [f"{harm} So it kept {kept}."]


def on_the_cards(before: Assessment, after: Assessment) -> list[str]:
    """What got worse within its grade, what is still to cure, and what the cards could not show."""
    notes = [
        f"Its {change.use} went from {change.old} to {change.new}."
        for change in changes(before, after)
        if change.is_setback
    ]
    if after.scores.blew_up_at:
        notes.append("Its runs blow up; for long ones, wrap it with `stabilize`.")
    limits = []
    if after.runs and (count := len(after.runs.rows)) < _FEW_STATES:
        limits.append(f"only {plural(count, 'case')}")
    if (free_steps := after.settings.get("free_steps", FREE_STEPS)) < FREE_STEPS:
        limits.append(f"runs of only {plural(free_steps)}")
    if limits:
        notes.append(f"The cards have {' and '.join(limits)}; `assess` can tell more.")
    return notes


def _weight(record: Record) -> float:
    """A checkpoint's record holds it in its recipe."""
    return float(record.get("recipe", record)["tangent_weight"])


def _advice(record: Record) -> str:
    return "Try a longer run." if _weight(record) else "With `weight` 0, it was taught no tangents."


def _is_worse(old: float, new: float) -> bool:
    return new > _NOTICEABLE * old


def _anomaly_errors(report: Report) -> Sequence[float | None]:
    return report.by_channel.anomaly_error if report.by_channel else [report.metrics.anomaly_error]


def _worse_predictions(old: Sequence[float | None], new: Sequence[float | None]) -> str | None:
    """Each channel is judged by itself, since a gain in one must not hide a loss in another."""
    worse = [
        f"channel {channel} ({percent(before)} → {percent(after)})"
        for channel, (before, after) in enumerate(zip(old, new, strict=True))
        if before is not None and after is not None and _is_worse(before, after)
    ]
    if not worse:
        return None
    where = f" in {', '.join(worse)}" if len(old) > 1 else ""
    return f"Its predictions of one step got worse{where}"
