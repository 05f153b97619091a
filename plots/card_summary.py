"""The top of a card: a tile for each use, and the settings that applied."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..diagnostics.assessment.card import PARTIAL, USES, Assessment, Use
from ..diagnostics.grades.scale import FAIR, GOOD
from ..diagnostics.titles import unusual_settings
from ..formats.resampling import WARNING
from ..solvers.registry import find_equation
from .measures import measure_of, plain_number, written

QUESTIONS = {
    "forecast": "Does it predict the true fields?",
    "stability": "Does a long run stay bounded?",
    "statistics": "Does a long run look like the truth?",
    "physics": "Does it keep what the data keeps?",
    "gradients": "Can you optimise through it?",
}
# The number of each use, and the errors under which that is good and fair.
_SCALES = {
    "forecast": ("anomaly_error", GOOD, FAIR),
    "statistics": ("statistics_error", GOOD, FAIR),
    "physics": ("physics_error", 0.01, 0.1),
    "gradients": ("gradient_error", GOOD, 0.5),
}
_STABILITY_ZONES = ("bounded", "rough", "blows up")
_MIDDLE_OF = {"good": 1 / 6, "fair": 1 / 2, "poor": 5 / 6}
_SETTINGS = {
    "steps": "Steps of a forecast",
    "free_steps": "Steps of a free run",
    "members": "Members of an ensemble",
    "bounds": "Bounds",
    "stationary": "True runs have settled",
    "noise": "Noise in the data",
    "horizon": "Time of one step",
    "n": "Points",
    "length": "Domain length",
    "channels": "Channels",
}
_PROMPT_SETTINGS = {
    "demos": "Demos in the prompt",
    "bandwidth": "Modes in the demos",
    "seed": "Prompt seed",
}


@dataclass(frozen=True)
class Tile:
    """One use of a model, with its grade, its number and that number's place on the scale.

    `zones` label the good, the fair and the poor third of the scale. `place` runs from 0 to 1
    along it, and is None where there is no grade.
    """

    name: str
    question: str
    grade: str | None
    number: str
    unit: str
    zones: tuple[str, ...]
    place: float | None


def tiles(card: Assessment) -> list[Tile]:
    return [_tile(card, name) for name in USES if name in card.grades]


def _tile(card: Assessment, name: str) -> Tile:
    grade, zones = card.grades[name], _zones(name)
    if name not in card.uses:
        needs_runs = name in ("stability", "statistics") and is_steady(card)
        unit = "a steady map makes no runs" if needs_runs else "not measured"
        return Tile(name, QUESTIONS[name], None, "–", unit, zones, None)
    number, unit, place = "–", "not measured", _MIDDLE_OF.get(grade or "")
    if name == "stability":
        if card.scores.blew_up_at is not None:
            number, unit = f"{card.scores.blew_up_at:,}", "steps to the first blow-up"
        elif card.scores.bounded_steps is not None:
            number, unit = f"{card.scores.bounded_steps:,}", "steps with no blow-up"
    else:
        score, good, fair = _SCALES[name]
        # A map's forecast is no better than the worst of the user's quantities.
        if name == "forecast" and is_steady(card):
            of_quantities, of_fields = card.scores.quantity_error, card.scores.anomaly_error
            score = "quantity_error" if (of_quantities or 0) > (of_fields or 0) else score
        if (error := getattr(card.scores, score)) is not None:
            number = written(score, error) if error >= 1e-5 else "< 0.001%"
            unit = measure_of(score).label.lower()
            place = place and _place(error, good, fair, place)
        elif grade:
            unit = "a run blew up" if card.scores.blew_up_at else "see below"
        elif name == "gradients" and not card.fixed.get("truth") and not card.partial:
            unit = "needs a solver" if card.audit else "needs a model and a solver"
    return Tile(name, QUESTIONS[name], grade, number, unit, zones, place)


def _zones(name: str) -> tuple[str, ...]:
    if name == "stability":
        return _STABILITY_ZONES
    _, good, fair = _SCALES[name]
    return f"< {good:.0%}", f"< {fair:.0%}", f"≥ {fair:.0%}"


def _place(error: float, good: float, fair: float, middle: float) -> float:
    """Logarithmic within each third. Other rules can lower a grade, and the mark follows that."""
    ends = np.log([good / 10, good, fair, 10 * fair])
    place = np.interp(np.log(max(error, 1e-300)), ends, [0, 1 / 3, 2 / 3, 1])
    return float(np.clip(place, middle - 0.15, middle + 0.15))


def is_steady(card: Assessment) -> bool:
    return not card.fixed.get("horizon") and "stability" not in card.uses


def worst_first(card: Assessment) -> dict[str, Use]:
    order = ("poor", "fair", "good", None)
    return dict(sorted(card.uses.items(), key=lambda item: order.index(item[1].grade)))


def full_title(card: Assessment) -> str:
    """The card's title, with the settings that tell it from another of the same model."""
    parts = [card.title]
    if parameter := _parameter(card):
        parts.append(" = ".join(parameter))
    if _has_prompt(card):
        of_the_prompt = ("corruption", "corruption_kind", "demos", "seed")
        parts += unusual_settings(
            {name: card.fixed[name] for name in of_the_prompt if name in card.fixed}, {}
        )
    return ", ".join(parts)


def caveats(card: Assessment) -> list[str]:
    """What a reader must know before the grades."""
    found = [card.opening] if card.has_older_rules else []
    if card.partial:
        found.append(PARTIAL)
    if _has_prompt(card) and (level := card.fixed.get("corruption")):
        found.append(
            f"The prompt was corrupted ({card.fixed.get('corruption_kind')}, level {level:g}). "
            "A poor grade may be the fault of the prompt, and not of the model."
        )
    # Such a card is about other data than the user gave.
    return found + [note.removeprefix(WARNING) for note in card.notes if "Resampled" in note]


def settings_of(card: Assessment) -> dict[str, str]:
    """The settings that had a part in this card, by their labels. Guesses are left out."""
    values = card.fixed | card.settings
    labels = dict(_SETTINGS)
    for name in ("horizon", "length"):
        # Without an equation, 1 is what stands for a step or a length that nobody gave.
        if not card.fixed.get("equation") and np.all(np.equal(values.get(name) or 1, 1)):
            del labels[name]
    if is_steady(card):
        labels.pop("horizon", None)
    if values.get("members") == 1:
        del labels["members"]
    if _has_prompt(card):
        labels |= _PROMPT_SETTINGS
    found = {}
    if equation := find_equation(card.fixed.get("equation")):
        found["Equation"] = f"{equation.title or equation.name}: {equation.formula}"
    if parameter := _parameter(card):
        found[f"Parameter {parameter[0]}"] = parameter[1]
    for name, label in labels.items():
        if values.get(name) is not None:
            found[label] = _as_text(values[name], " × " if name in ("n", "length") else ", ")
    if "threshold" in card.settings:
        found["A forecast is valid under"] = f"{card.settings['threshold']:.0%}"
    if _has_prompt(card) and (level := values.get("corruption")):
        found["Corruption of the prompt"] = f"{level:g}, {values.get('corruption_kind')}"
    return found


def _has_prompt(card: Assessment) -> bool:
    return card.audit is not None and card.audit.prompt is not None


def _parameter(card: Assessment) -> tuple[str, str] | None:
    """The name and the value of the equation's parameter."""
    if (eta := card.fixed.get("eta")) is None:
        return None
    equation = find_equation(card.fixed.get("equation"))
    name = equation.parameter.name if equation else "η"
    return name, ", ".join(f"{value:g}" for value in np.ravel(eta))


def _as_text(value: Any, between: str) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_as_text(each, between)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return between.join(_as_text(each, between) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return plain_number(value) if value == round(value) else f"{value:.4g}"
    return "open" if value is None else str(value)
