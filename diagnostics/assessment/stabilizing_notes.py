"""What `stabilize` did, and what the two cards show of it."""

from collections.abc import Iterator
from textwrap import fill

import numpy as np

from ...models.external.correction import Correction
from ..studies.trajectories import plural
from ..wording import percent
from .card import Assessment
from .stabilizing import Choice

# A smaller change in an error is called no change.
_NOTICEABLE = 1.1
# A step's error is worth a warning if it grows by this factor, and to over this level.
_SPOILED_FACTOR, _SPOILED_ERROR = 2.0, 0.01
_TRAIN = "Train it for longer, with a loss over several steps in a row."


def notes_on(
    choice: Choice, before: Assessment, after: Assessment, runs: tuple[int, int]
) -> list[str]:
    chosen, judged = (plural(count, "run") for count in runs)
    if not choice.correction:
        return [fill(_unchanged(before, chosen, judged), 100)]
    lines = [f"Stabilized on {chosen}. After each step, the new model"]
    lines += [f"  - {action}" for action in _actions(choice)]
    lines += [f"{f'On {judged} that did not choose this':44}{'before':>12}{'after':>12}"]
    old, new = _figures(before), _figures(after)
    lines += [f"  {name:42}{old[name]:>12}{new[name]:>12}" for name in old if name in new]
    return [*lines, *(fill(each, 100) for each in _judgement(choice, before, after, min(runs)))]


def _unchanged(card: Assessment, chosen: str, judged: str) -> str:
    text = f"No correction helps on the {chosen} that chose, so the model is returned as it is."
    if step := card.scores.blew_up_at:
        return (
            f"{text} But from the other {judged} it blows up at step {step:,}. Give more runs, or "
            "`ceiling=True`."
        )
    if card.scores.bounded_steps:
        text += f" It already stays bounded for {plural(card.scores.bounded_steps)}."
    return text + f" For a better forecast: {_TRAIN}" * (card.grades["forecast"] == "poor")


def _actions(choice: Choice) -> Iterator[str]:
    correction = choice.correction
    assert correction
    if choice.filter_text:
        yield choice.filter_text
    if correction.ceilings is not None:
        yield f"holds each band of waves under {choice.headroom:.2g} times its largest in the data"
    if correction.keeps_mean is not None:
        channels = ", ".join(map(str, np.flatnonzero(correction.keeps_mean)))
        of = f" of channel {channels}" * (len(correction.keeps_mean) > 1)
        yield f"restores the mean{of}, which the data conserves"


def _forecast_error(card: Assessment) -> float:
    """The mean over the steps, each capped at 100%. A run that has ended counts as that."""
    assert card.rollout
    errors = card.rollout.column("anomaly_error")
    ended = (
        [1.0] * (card.settings["steps"] - len(errors)) * bool(card.rollout.summary["blew_up_at"])
    )
    return float(np.mean([*errors[~np.isnan(errors)].clip(max=1), *ended] or [np.nan]))


def _figures(card: Assessment) -> dict[str, str]:
    scores, free_steps = card.scores, card.settings["free_steps"]
    blow_up = f"{scores.blew_up_at:,}" if scores.blew_up_at else "none"
    figures = {
        f"step of a blow-up, within {free_steps:,}": scores.bounded_steps is not None and blow_up,
        f"valid steps, of {card.settings['steps']:,}": scores.valid_steps,
        "error of one step": scores.one_step_error and percent(scores.one_step_error),
        "mean error of the forecast, capped at 100%": percent(_forecast_error(card)),
        "gradient error": scores.gradient_error and percent(scores.gradient_error),
        "statistics": card.grades["statistics"],
    }
    return {k: str(v) for k, v in figures.items() if v is not None and v is not False}


def _judgement(choice: Choice, before: Assessment, after: Assessment, runs: int) -> Iterator[str]:
    assert choice.correction
    old, new = _forecast_error(before), _forecast_error(after)
    is_cured = before.scores.blew_up_at and after.grades["stability"] in ("good", "fair")
    if after.scores.blew_up_at:
        yield f"It still blows up, so this is no cure. {_TRAIN}"
    elif choice.leans_on_ceiling:
        yield (
            "Something still grows until it meets the ceiling, so long runs are bounded but need "
            "not be right. See the statistics in `.after`."
        )
    if new > _NOTICEABLE * old:
        yield "On these runs its forecast got worse." + " Keep the plain model." * (not is_cured)
    elif after.grades["forecast"] == "poor" and new * _NOTICEABLE > old:
        yield f"Its forecast is poor, and no filter mends that. {_TRAIN}"
    if choice.correction.ceilings is not None:
        yield from _costs_of_the_ceiling(choice.correction, before, after)
    if runs < 4:
        yield "So few runs show little of the data's range. Give 8 or more if you can."


def _costs_of_the_ceiling(
    correction: Correction, before: Assessment, after: Assessment
) -> Iterator[str]:
    if np.ptp(correction.reference, axis=-1).any():
        yield (
            "The ceiling also holds back true runs that move further from the data's mean state "
            "than the data does, even if they only decay."
        )
    else:
        yield "The ceiling also shrinks true states that are larger or rougher than the data's."
    old, new = (card.scores.one_step_error or 0 for card in (before, after))
    if new > max(_SPOILED_FACTOR * old, _SPOILED_ERROR):
        yield (
            f"The error of one step rose to {percent(new)}. To see whether the ceiling is the "
            "cause, give more runs or `ceiling=False`."
        )
