"""What `stabilize` did, and what the two cards show of it."""

from collections.abc import Iterator
from textwrap import fill

import numpy as np

from ...core.arrays import Array
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.wording import percent
from ...wording import plural
from .choosing import Candidate

# A smaller change in an error is called no change.
_NOTICEABLE = 1.1
_FEW_RUNS = 4
_WIDTH = 100
_TRAIN = "Train it for longer, with a loss over several steps in a row."


def notes_on_a_change(
    candidate: Candidate, before: Assessment, after: Assessment, choosing: int, judging: int
) -> list[str]:
    """`choosing` and `judging` count the runs."""
    lines = [f"Stabilized on {plural(choosing, 'run')}. After each step, the new model"]
    lines += [f"  - {action}" for action in _actions(candidate)]
    heading = f"On {plural(judging, 'run')} that did not choose this"
    lines.append(f"{heading:44}{'before':>14}{'after':>14}")
    old, new = _figures(before), _figures(after)
    lines += [f"  {name:42}{old[name]:>14}{new[name]:>14}" for name in old if name in new]
    sentences = list(_judgement(candidate, before, after))
    if min(choosing, judging) < _FEW_RUNS:
        sentences.append("So few runs show little of the data's range. Give 8 or more if you can.")
    return lines + [fill(each, _WIDTH) for each in sentences]


def notes_on_no_change(card: Assessment, harm: list[str], choosing: int, judging: int) -> list[str]:
    """`harm` is what the best correction did, if there was one."""
    if harm:
        text = (
            f"The model is returned as it is, since every correction did harm on the "
            f"{plural(judging, 'run')} that judged. With the best one, {', and '.join(harm)}."
        )
    else:
        text = (
            f"No correction helps on the {plural(choosing, 'run')} that chose, so the model is "
            "returned as it is."
        )
    if card.scores.blew_up_at:
        text += f" It blows up at step {card.scores.blew_up_at:,}. {_TRAIN}"
    elif card.grades["forecast"] == "poor":
        text += f" For a better forecast: {_TRAIN}"
    elif card.scores.bounded_steps:
        text += f" It already stays bounded for {plural(card.scores.bounded_steps)}."
    return [fill(text, _WIDTH)]


def _actions(candidate: Candidate) -> Iterator[str]:
    correction = candidate.correction
    if candidate.filter_text:
        yield candidate.filter_text
    if correction.plan.has_ceiling:
        times = f"{candidate.headroom:.2g} times"
        yield f"lets no band of waves grow past {times} its range in the data"
    if correction.pinned.any():
        points = plural(int(correction.pinned.sum()), "value")
        yield f"keeps {points} at rest{_in_channels(correction.pinned)}, as the data does"
    for channel in np.flatnonzero(correction.has_low | correction.has_high):
        limits = []
        if correction.has_low[channel, 0]:
            limits.append(f"at or above {correction.low[channel, 0]:.4g}")
        if correction.has_high[channel, 0]:
            limits.append(f"at or below {correction.high[channel, 0]:.4g}")
        values = f"channel {channel}" if len(correction.low) > 1 else "its values"
        yield f"keeps {values} {' and '.join(limits)}"
    if correction.restores_mean.any():
        yield f"restores the mean{_in_channels(correction.restores_mean)}, which the data conserves"


def _in_channels(flags: Array) -> str:
    """`flags` has a row for each channel."""
    if len(flags) == 1:
        return ""
    return f" in channel {', '.join(map(str, np.flatnonzero(flags.any(axis=1))))}"


def _forecast_error(card: Assessment) -> float:
    """The mean over the steps, each capped at 100%. A run that has ended counts as that."""
    if not card.rollout:
        return np.nan
    errors = card.rollout.column("anomaly_error")
    ended = card.settings["steps"] - len(errors) if card.rollout.summary["blew_up_at"] else 0
    errors = np.r_[errors[~np.isnan(errors)].clip(max=1), np.ones(ended)]
    return float(errors.mean()) if len(errors) else np.nan


def _figures(card: Assessment) -> dict[str, str]:
    scores, figures = card.scores, {}
    if scores.bounded_steps is not None:
        name = f"step of a blow-up, within {card.settings['free_steps']:,}"
        figures[name] = f"{scores.blew_up_at:,}" if scores.blew_up_at else "none"
    if scores.valid_steps is not None:
        figures[f"valid steps, of {card.settings['steps']:,}"] = f"{scores.valid_steps:,}"
    errors = {
        "error of one step": scores.one_step_error,
        "mean error of the forecast, capped at 100%": _forecast_error(card),
        "gradient error": scores.gradient_error,
    }
    for name, error in errors.items():
        if error is not None and not np.isnan(error):
            figures[name] = percent(error)
    for use in ("statistics", "physics"):
        if grade := card.grades[use]:
            figures[use] = grade
    return figures


def _judgement(candidate: Candidate, before: Assessment, after: Assessment) -> Iterator[str]:
    old, new = _forecast_error(before), _forecast_error(after)
    if after.scores.blew_up_at:
        yield f"It still blows up, so this is no cure. {_TRAIN}"
    elif after.grades["forecast"] == "poor" and new * _NOTICEABLE > old:
        yield f"Its forecast is poor, and no filter mends that. {_TRAIN}"
    if candidate.correction.plan.has_ceiling:
        yield (
            "The ceiling keeps long runs bounded, but they need not be right; see the statistics "
            "in `.after`. It also stops true growth beyond the data's range."
        )
