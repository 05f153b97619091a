"""All of `symmetrize`: some runs choose the average, and the others judge it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...diagnostics.assessment.assess import assess
from ...diagnostics.settings import CardSettings
from ...diagnostics.symmetries.sampling import pairs_of
from ...diagnostics.symmetries.search import find_symmetries
from ...diagnostics.work import Progress, Work, between
from ...models.external.model import dispatched_like
from ...models.external.wrappers import ContextModel
from ...models.loading import external_model, model_of
from ...models.model import Model
from ...problems.surrogate import Surrogate
from ..cure import harms
from ..splitting import split
from .averaged import averaged
from .choosing import Average, averages_of, best_of, card_error, forecast_error, map_error
from .result import (
    Symmetrization,
    note_on_no_change,
    notes_on_a_change,
    notes_on_constant_inputs,
    notes_on_the_search,
)

_PAIRS = 32
# The shares of the work that are done after the first card, and after the choice.
_FIRST_CARD, _CHOSEN = 0.2, 0.3
_RANDOM = "The model is unchanged, since it is random, and a mean would shrink its spread."
_NOT_FINITE = "The model is unchanged, since it gives NaN or infinity for some true states."


def symmetrize(
    surrogate: Surrogate, given: Any, settings: CardSettings, max_calls: int
) -> Work[Symmetrization]:
    """`given` is the surrogate's function, module or wrapper. The cured model has the same form."""
    problem = surrogate.problem
    surrogate.model.metadata.refuse_hidden("a symmetrized model")
    choosing, judging = split(problem.definition.run_count, "symmetrize")
    chooser = replace(surrogate, problem=problem.subset(choosing))
    judge = replace(surrogate, problem=problem.subset(judging))
    before = yield from between(0, _FIRST_CARD, assess(judge, settings))
    cards = {"before": before, "after": before}
    if judge.operator.is_random:
        return Symmetrization(given, cards, None, [_RANDOM])
    wrapper = external_model(given, inputs=problem.given.input_names).wrapper
    pairs = pairs_of(chooser, _PAIRS)
    if not np.isfinite(pairs.errors).all():
        return Symmetrization(given, cards, None, [_NOT_FINITE])

    def model_with(average: Average) -> Model:
        model = model_of(averaged(wrapper, average.transforms, pairs), problem.given.device)
        return dispatched_like(model, surrogate.model)

    def error_of(average: Average | None) -> float:
        if not problem.is_stepper:
            return map_error(pairs, average)
        model = model_with(average) if average else surrogate.model
        with model.running():
            return forecast_error(replace(chooser, model=model), before.settings["steps"])

    found = find_symmetries(pairs)
    average = best_of(averages_of(found, max_calls), error_of)
    yield Progress(_CHOSEN)
    notes, harm = [*notes_on_the_search(found)], []
    if average:
        judged = replace(judge, model=model_with(average))
        with judged.running():
            after = yield from between(_CHOSEN, 1, assess(judged, settings))
        harm = harms(before, after)
        if not (harm or card_error(after) < card_error(before)):
            harm = ["its error did not fall"]
        if not harm:
            cured = averaged(wrapper, average.transforms, pairs)
            notes += notes_on_a_change(average, before, after, len(judging))
            notes += notes_on_constant_inputs(pairs)
            model = cured if isinstance(given, ContextModel) else cured.function
            return Symmetrization(model, cards | {"after": after}, average, notes)
    return Symmetrization(given, cards, None, [*notes, note_on_no_change(found, harm, max_calls)])
