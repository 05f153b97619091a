"""All of `stabilize`: a card, the choice among corrections, and a card for the best ones."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from ...core.arrays import Array
from ...diagnostics.assessment.assess import assess, completed
from ...diagnostics.assessment.by_channel import bounds_of
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.grades.physics import kept_by
from ...diagnostics.settings import CardSettings
from ...diagnostics.work import Progress, Work, between
from ...errors import RequestError
from ...models.external.model import ExternalModel, dispatched_like
from ...models.external.wrappers import ContextModel, FixedOperator
from ...models.loading import external_model, model_of
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ..splitting import split
from .calls import Layout
from .choosing import Candidate, candidates
from .envelope import Envelope
from .exporting import Example, example_of
from .judging import Verdict
from .notes import notes_on_a_change, notes_on_no_change
from .result import Stabilization
from .runs import check_length, summary_of_runs, trials_of
from .stabilized import stabilized
from .trials import Trials

# The first card's share of the work. A trial takes this share of the rest, and a later card half.
_FIRST_CARD, _TRIAL = 0.3, 0.015


def stabilize(
    surrogate: Surrogate,
    given: Any,
    settings: CardSettings,
    focus: Focus | None = None,
    *,
    ceiling: bool | None = None,
) -> Work[Stabilization]:
    """`given` is the surrogate's function, module or wrapper. The cured model has the same form."""
    problem = surrogate.problem
    if not problem.is_stepper:
        raise RequestError("a steady map makes no runs, so it has none to stabilize")
    recorded = problem.definition.recorded_steps(surrogate.framing.reads)
    if recorded is not None:
        check_length(recorded, surrogate.framing.reads)
    choosing, judging = split(problem.definition.run_count, "stabilize")
    judged = problem.subset(judging)
    wrapper = external_model(given, inputs=problem.given.input_names).wrapper
    layout = _layout_of(surrogate, wrapper)

    def card_of(model: Any) -> Work[Assessment]:
        loaded = dispatched_like(model_of(model, problem.given.device), surrogate.model)
        on_judged = Surrogate(loaded, judged, surrogate.prompting)
        with on_judged.running():
            return (yield from assess(on_judged, settings, focus))

    before = yield from between(0, _FIRST_CARD, card_of(surrogate.model))
    trials, envelope, found = _choose(surrogate, choosing, settings, before, ceiling)
    verdict, done = Verdict(before), _FIRST_CARD
    for candidate in found:
        if candidate is None:
            done += _TRIAL * (1 - done)
            yield Progress(done)
            continue
        card = card_of(stabilized(wrapper, candidate.correction, layout))
        verdict.consider(candidate, (yield from between(done, (1 + done) / 2, card)))
        done = (1 + done) / 2
        if verdict.is_final:
            break

    if taken := verdict.candidate:
        notes = notes_on_a_change(taken, before, verdict.card, len(choosing), len(judging))
    else:
        notes = notes_on_no_change(before, verdict.harm, len(choosing), len(judging))
    return Stabilization(
        stabilized(given, taken.correction, layout) if taken else given,
        {"before": before, "after": verdict.card},
        taken is not None,
        notes,
        plain=wrapper.function,
        correction=taken.correction if taken else envelope.blank,
        layout=layout,
        example=_example(surrogate, layout, trials),
    )


def _choose(
    surrogate: Surrogate,
    choosing: Array,
    settings: CardSettings,
    before: Assessment,
    ceiling: bool | None,
) -> tuple[Trials, Envelope, Iterator[Candidate | None]]:
    problem, space = surrogate.problem, surrogate.problem.domain
    full = completed(settings, problem.definition, surrogate.model.metadata)
    assert full.steps and full.free_steps
    # A card's forecast is cut short by default, but all that the data holds shows its range.
    recorded = problem.definition.recorded_steps(surrogate.framing.reads)
    steps = settings.steps or recorded or full.steps
    from_the_start = surrogate.on(problem.from_the_start())
    trials = trials_of(from_the_start, choosing, steps, full.free_steps)
    summary = summary_of_runs(from_the_start, steps)
    kept = kept_by(space, summary, bounds_of(problem, settings.bounds))
    # A POD has no fine waves to cut.
    basis = problem.weighting.basis_name
    envelope = Envelope(space, space.default_basis if basis == "pod" else basis, trials.runs)
    grade = before.grades["stability"]
    found = candidates(trials, kept, envelope, stability=grade, ceiling=ceiling)
    return trials, envelope, found


def _layout_of(surrogate: Surrogate, wrapper: ContextModel) -> Layout:
    space, framing = surrogate.problem.domain, surrogate.framing
    return Layout(
        space.given_shape,
        space.is_complex,
        framing.reads,
        framing.writes,
        position=0 if isinstance(wrapper, FixedOperator) else 2,
        form=surrogate.form,
        has_hidden=wrapper.declared.hidden,
    )


def _example(surrogate: Surrogate, layout: Layout, trials: Trials) -> Example | None:
    model = surrogate.model
    if isinstance(model, ExternalModel) and isinstance(model.wrapper.function, nn.Module):
        return example_of(model.wrapper.function, layout, trials.take_a_step)
    return None
