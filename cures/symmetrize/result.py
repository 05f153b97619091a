"""What `symmetrize` returns, and its sentences."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...diagnostics.assessment.card import Assessment
from ...diagnostics.symmetries.pairs import Pairs
from ...diagnostics.symmetries.search import Symmetries
from ...diagnostics.wording import percent
from ...wording import plural
from ..changes import changes
from ..cure import Cure
from .choosing import Average


class Symmetrization(Cure):
    """What `symmetrize` returns. Printing it says what was found, and what came of it.

    `model` is called like the model that was given. If no average helps without harm, it is that
    model itself, and `changed` is False. `cards` has the keys `"before"` and `"after"`.

    Attributes:
        symmetries: Those that `model` averages over, in words.
        calls: How many calls of the given model one step now takes.

    Example:
        >>> result = ts.symmetrize(net, data=runs, free_steps=100, quiet=True)
        >>> result.changed, result.calls  # this model has the data's symmetries already
        (False, 1)
    """

    def __init__(
        self, model: Any, cards: dict[str, Assessment], average: Average | None, notes: list[str]
    ) -> None:
        super().__init__(model, cards, average is not None, notes)
        self.symmetries = average.symmetries if average else []
        self.calls = average.calls if average else 1

    @property
    def before(self) -> Assessment:
        """The given model's card, on runs that did not choose the symmetries."""
        return self.cards["before"]

    @property
    def after(self) -> Assessment:
        """The same for `model`."""
        return self.cards["after"]


def notes_on_the_search(found: Symmetries) -> Iterator[str]:
    if found.found:
        names = _listed(trial.transform.name for trial in found.found)
        yield f"To within the model's error, the data has these symmetries: {names}."
    else:
        yield "The data shows no shift, mirror, turn or change of sign that the model lacks."
    if found.built_in:
        yield f"The model has these already: {_listed(each.name for each in found.built_in)}."


def notes_on_a_change(
    average: Average, before: Assessment, after: Assessment, judged: int
) -> Iterator[str]:
    what, noun = ("step", "other run") if before.rollout else ("output", "other case")
    yield (
        f"Each {what} is now the mean of {average.calls} calls of the model, so it costs "
        f"{average.calls} times as much. It averages over: {_listed(average.symmetries)}."
    )
    yield f"On {plural(judged, noun)}:"
    old, new = before.scores, after.scores
    if old.one_step_error is not None:
        yield f"  one step    {percent(old.one_step_error)}, and now {percent(new.one_step_error)}"
    if old.valid_steps != new.valid_steps:
        yield f"  valid steps {old.valid_steps}, and now {new.valid_steps}"
    for change in changes(before, after):
        now = "as before" if change.old == change.new else f"and now {change.new}"
        yield f"  {change.use:11} {change.old}, {now}"


def notes_on_constant_inputs(pairs: Pairs) -> Iterator[str]:
    for name, values in pairs.arguments.items():
        if name != pairs.first and (values == values[0]).all():
            yield f"`{name}` had one value throughout, and the average holds only for that value."


def note_on_no_change(found: Symmetries, harm: list[str], max_calls: int) -> str:
    if harm:
        return f"The model is unchanged, since with the average {' and '.join(harm)}."
    if found.found:
        return f"The model is unchanged, since no mean of up to {max_calls} calls lowers its error."
    return "The model is unchanged."


def _listed(names: Iterable[str]) -> str:
    return "; ".join(names)
