"""How many steps a study or a card takes, and how large it may be."""

from ...core.stepping import Framing
from ...errors import RequestError
from ...problems.definition import CompleteDefinition
from ..grades.motion import WINDOW
from ..settings import ForecastSettings

# Values in all the states and directions that are held at once, and numbers in a result.
MAX_HELD, MAX_MEASURED = 2**26, 2**21
# How many perturbations a rollout carries along each run.
DIRECTIONS = 4


def check_size(
    definition: CompleteDefinition, framing: Framing, steps: int, *, held: int, measured: int
) -> None:
    """Refuse work that holds `held` states, and measures `measured` numbers a step and run."""
    if not definition.horizon:
        what = definition.equation if definition.equation and not definition.truth else "this map"
        raise RequestError(f"{what} is a steady problem, so it has no steps to take")
    if (values := held * framing.window * definition.grid.size) > MAX_HELD:
        raise RequestError(
            f"this study would hold {values:,} values at once, and the limit is {MAX_HELD:,}; "
            "ask for fewer states, steps or exponents"
        )
    if (count := steps * definition.run_count * measured) > MAX_MEASURED:
        raise RequestError(
            f"this study would measure {count:,} numbers, and the limit is {MAX_MEASURED:,}; ask "
            "for fewer steps, states or contexts"
        )


def forecast_steps(
    definition: CompleteDefinition,
    framing: Framing,
    settings: ForecastSettings,
    *,
    contexts: int = 1,
    most_by_default: int | None = None,
) -> int:
    """The length of a forecast: as asked, or else as far as the data reaches, or else 50."""
    recorded, members = definition.recorded_steps(framing.reads), settings.members or 1
    usual = recorded or WINDOW
    steps = settings.steps or min(usual, most_by_default or usual)
    if recorded and steps > recorded:
        history = f", of which the model's history takes {framing.reads}" if framing.history else ""
        raise RequestError(
            f"the runs have {recorded + framing.reads} frames{history}, so they allow {recorded} "
            f"steps and not {steps}"
        )
    held = (1 + members) * (1 + DIRECTIONS)
    check_size(definition, framing, steps, held=held, measured=members * contexts)
    return steps
