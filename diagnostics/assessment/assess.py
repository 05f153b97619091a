"""A card: what one model is good for on one problem."""

from collections.abc import Collection

from ...errors import RequestError
from ...models.metadata import ModelMetadata
from ...problems.definition import CompleteDefinition, Definition
from ...problems.predictions import SavedPredictions
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ...wording import plural
from ..grades.motion import WINDOW
from ..settings import MAX_TIME_STEPS, CardSettings
from ..studies.limits import forecast_steps
from ..work import Work, finished, reported
from .card import LONG_USES, USES, Assessment
from .grading import card_of
from .measuring import MapMeasurements, Measurements, RunMeasurements

FREE_STEPS = 1000
# One named state says little about a model, so an equation draws this many.
DRAWN_STATES = 8
_OF_RUNS = ("steps", "free_steps", "threshold", "members", "stationary", "noise")


def assess(
    surrogate: Surrogate,
    settings: CardSettings,
    focus: Focus | None = None,
    uses: Collection[str] | None = None,
    *,
    explains: bool = True,
) -> Work[Assessment]:
    """Measure and grade each use. Without `explains` there is no audit, and so no causes."""
    found = measurements(surrogate, settings, focus, uses, explains=explains)
    yield from reported(found.take())
    return card_of(found)


def measurements(
    surrogate: Surrogate,
    settings: CardSettings,
    focus: Focus | None = None,
    uses: Collection[str] | None = None,
    *,
    explains: bool = True,
) -> Measurements:
    """The measurements that these uses need, which are still to be taken."""
    problem = surrogate.problem
    if isinstance(surrogate, SavedPredictions) and problem.dt:
        settings = _within(settings, surrogate)
    settings = completed(settings, problem.definition, surrogate.model.metadata)
    kind = RunMeasurements if problem.is_stepper else MapMeasurements
    chosen = chosen_uses(uses, is_stepper=problem.is_stepper)
    return kind(surrogate, settings, focus or Focus(), chosen, explains)


def chosen_uses(uses: Collection[str] | None, *, is_stepper: bool) -> list[str]:
    """The uses that were asked for, in the card's order. By default they are all."""
    known = [use for use in USES if is_stepper or use not in LONG_USES]
    if uses is None:
        return known
    asked = [uses] if isinstance(uses, str) else uses
    if not (isinstance(asked, Collection) and asked and all(use in known for use in asked)):
        of = "" if is_stepper else " for a steady map"
        raise RequestError(f"uses{of} must be some of {', '.join(known)}; got {uses!r:.80}")
    return [use for use in known if use in asked]


def card_for(surrogate: Surrogate, settings: CardSettings, *, explains: bool = True) -> Assessment:
    """The card, with no report of progress."""
    return finished(assess(surrogate, settings, explains=explains), surrogate)


def completed(
    settings: CardSettings, definition: CompleteDefinition, model: ModelMetadata
) -> CardSettings:
    """The settings with their defaults. Those that this problem cannot take are refused."""
    if not definition.horizon:
        for name in _OF_RUNS:
            if getattr(settings, name) is not None:
                raise RequestError(f"a steady map makes no runs, so it takes no {name}")
        return settings
    steps = forecast_steps(definition, model.framing, settings, most_by_default=WINDOW)
    return settings.model_copy(
        update={"steps": steps, "free_steps": settings.free_steps or FREE_STEPS}
    )


def _within(settings: CardSettings, predictions: SavedPredictions) -> CardSettings:
    """The settings for saved runs, whose lengths and members are what was saved."""
    saved, definition = predictions.saved, predictions.problem.definition
    for name in ("steps", "free_steps"):
        if (asked := getattr(settings, name)) and asked > saved.steps:
            raise RequestError(
                f"the predictions last {plural(saved.steps)}, and {name} is {asked:,}"
            )
    if settings.members and settings.members > saved.members:
        raise RequestError(
            f"the predictions have {plural(saved.members, 'member')}, not {settings.members}"
        )
    recorded = definition.recorded_steps(saved.given_frames) or saved.steps
    usual = {
        "steps": min(WINDOW, saved.steps, recorded),
        "free_steps": min(saved.steps, MAX_TIME_STEPS),
        "members": saved.members if saved.members > 1 else None,
    }
    return settings.changed({name: getattr(settings, name) or usual[name] for name in usual})


def draws_its_states(given: Definition) -> bool:
    """Whether only an equation is given, with no states to assess the model on."""
    return bool(given.equation) and not given.gives("base", "states", "data", "inputs")


def check_one_prompt(contexts: int | None) -> None:
    if contexts and contexts > 1:
        raise RequestError("an assessment keeps one prompt; choose it with `seed`")
