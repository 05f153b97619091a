"""What the user's quantities say on a card, and how they limit its grades."""

from dataclasses import replace

import numpy as np

from ...core.arrays import rms
from ...core.trees import Tree
from ..grades.physics import Violation, physics_grade
from ..grades.quantities import quantity_scores, share_of_right_signs
from ..grades.scale import GOOD, RANKS, Grade, grade_of
from ..wording import percent
from .quantities import Quantities, Values
from .uses import FAIR_GRADIENT, Graded

# A parameter that moves a quantity by less than this share of its spread is not judged.
_NEGLIGIBLE = 0.01


def sections_of(quantities: Quantities) -> Tree:
    """The card's `quantities`."""
    return {each.quantity.name: _section(each) for each in quantities.values}


def _section(values: Values) -> Tree:
    model, true = np.transpose(values.pairs)
    scores = quantity_scores(model, true)._asdict()
    for name in ("best_rank", "rank_of_highest"):
        scores[name] = None if np.isnan(scores[name]) else int(scores[name])
    derivatives = {}
    for label, pairs in values.derivatives.items():
        own, exact = np.transpose(pairs)
        derivatives[label] = {
            "model": own,
            "true": exact,
            "sign_right": share_of_right_signs(own, exact),
        }
    return scores | {
        "model": model,
        "true": true,
        "drift": values.drift,
        "derivatives": derivatives,
    }


def limited_by(
    quantities: Quantities, graded: dict[str, Graded], *, is_map: bool
) -> dict[str, Graded]:
    """The uses, each no better than the worst quantity that bears on it."""
    if not quantities.values:
        return graded
    if not is_map:
        return graded | {"physics": _physics(quantities, graded["physics"])}
    limited = {"forecast": _forecast(quantities, graded["forecast"])}
    if "gradients" in graded:
        limited["gradients"] = _gradients(quantities, graded["gradients"])
    return graded | limited


def _forecast(quantities: Quantities, graded: Graded) -> Graded:
    errors = {
        each.quantity.name: quantity_scores(*np.transpose(each.pairs)).error
        for each in quantities.values
    }
    errors = {name: error for name, error in errors.items() if not np.isnan(error)}
    if not errors:
        return graded
    name = max(errors, key=errors.__getitem__)
    graded = replace(graded, scores=graded.scores | {"quantity_error": errors[name]})
    if graded.grade is None:
        return graded
    text = f"Its {name} is {percent(errors[name])} off, beside how that varies from case to case."
    cause = f"Small errors of the field make a large one of {name}."
    return _limited(
        graded, grade_of(errors[name]), text, cause, f"Add the error of {name} to its loss."
    )


def _gradients(quantities: Quantities, graded: Graded) -> Graded:
    found = []
    for each in quantities.values:
        spread = np.transpose(each.pairs)[1].std()
        for label, pairs in each.derivatives.items():
            own, exact = np.transpose(pairs)
            reach = np.std(each.parameters[label]) or rms(np.array(each.parameters[label]))
            if rms(exact) * reach > _NEGLIGIBLE * spread and exact.any():
                signs = share_of_right_signs(own, exact)
                found.append((rms(own - exact) / rms(exact), each.quantity.name, label, signs))
    if not found:
        return graded
    error, name, label, signs = max(found)
    text = (
        f"The derivative of {name} in {label} is {percent(error)} off, and its sign is right in "
        f"{signs:.0%} of the cases."
    )
    cause = f"Its {name} does not follow {label} as the true one does."
    advice = f"Train it on more values of {label}, or on the true tangents with `repair`."
    return _limited(graded, grade_of(error, GOOD, FAIR_GRADIENT), text, cause, advice)


def _physics(quantities: Quantities, graded: Graded) -> Graded:
    drifts = {
        each.quantity.name: each.drift for each in quantities.values if each.drift is not None
    }
    if not drifts:
        return graded
    name = max(drifts, key=drifts.__getitem__)
    grade = physics_grade([Violation("quantity", 0, drifts[name])])
    how = f"drifts by {percent(drifts[name])} of what the true motion could change it by"
    if not np.isfinite(drifts[name]):
        how = "is not finite"
    text = f"The true runs conserve {name}, and the model's {how}."
    if graded.grade is None:
        graded = Graded("good", "")
    worst = max(drifts[name], graded.scores.get("physics_error", 0))
    graded = replace(graded, scores=graded.scores | {"physics_error": worst})
    advice = f"Restore {name} after each step, or add its drift to the loss."
    return _limited(graded, grade, text, None, advice)


def _limited(
    graded: Graded, grade: Grade | None, text: str, cause: str | None, next_step: str
) -> Graded:
    """With one more sentence, and with this grade and its advice if that is the lower one."""
    graded = replace(graded, text=f"{graded.text} {text}".strip())
    if grade and RANKS[grade] < RANKS[graded.grade or "good"]:
        return replace(graded, grade=grade, advise=lambda: (cause, next_step))
    return graded
