"""The cards of a repair: how large they can be in the time, and the weights that they choose."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.operator import MAX_DENSE
from ..cures.changes import changes, net_gain, newly_blows_up
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.grading import card_of
from ..diagnostics.assessment.measuring import RunMeasurements, measurements_of
from ..diagnostics.assessment.misfit_gradients import STEPS, states_for
from ..diagnostics.assessment.solved import Solved
from ..diagnostics.assessment.study import FREE_STEPS
from ..diagnostics.audit.run import audit
from ..diagnostics.grades.motion import WINDOW
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.studies.trajectories import first_frames, model_side
from ..errors import ModelError
from ..models.training.fine_tuning import RepairSettings, Trained
from ..models.training.shortlist import Candidate
from .preparing import chosen_model

_TIMED_SECONDS = 0.05
# The share of a repair's minutes that its cards or audits may be expected to take.
_JUDGING = 1 / 3
# States and free steps, from the most that a card has to the least that is worth making.
_SIZES = [(16, FREE_STEPS), (8, FREE_STEPS)]
_SIZES += [(states, steps) for steps in (FREE_STEPS, 300, 100, 30) for states in (4, 2, 1)]
# For each step of training, cards may run for this many steps, and make this many calls for true
# gradients. A few calls are always allowed.
_STEPS_EACH, _CALLS_EACH, _FEW_CALLS = 2, 32, 2000
_NO_GRADIENTS = "the solver's would take too long for this run; `assess` takes it"


@dataclass(frozen=True)
class CardSize:
    states: int
    free_steps: int = FREE_STEPS
    has_gradients: bool = True
    # What one step of the model's runs takes, if that was timed.
    step_seconds: float = 0.0

    @property
    def steps(self) -> int:
        """Of the forecast."""
        return min(WINDOW, self.free_steps)


class Cards:
    """Of several models on the states of one setup, for which the truth is solved once."""

    def __init__(self, setup: Setup, size: CardSize, *, explains: bool = True) -> None:
        with setup.running():
            self._setup, self._explains = setup.remembering(), explains
        self._solved = Solved(None if size.has_gradients else _NO_GRADIENTS)
        lengths = {"steps": size.steps, "free_steps": size.free_steps}
        self._settings: Any = lengths if setup.is_stepper else {}
        self._step_seconds = size.step_seconds
        # What one more card would take, even of a model that lasts longer.
        self.seconds = 0.0

    def of(self, model: Any) -> Assessment:
        start, setup = time.perf_counter() - self._solved.seconds, copy.copy(self._setup)
        setup.model = chosen_model(model, setup.request.equation, setup.device)
        setup.request = setup.request.model_copy(update={"model": setup.model.metadata.name})
        found = measurements_of(setup, self._settings, self._solved, explains=self._explains)
        with setup.running(), np.errstate(all="ignore"):
            for _ in found.take():
                pass
            card = card_of(found)
        self.seconds = time.perf_counter() - self._solved.seconds - start
        if isinstance(found, RunMeasurements):
            self.seconds += (found.free.steps - found.free.side.steps) * self._step_seconds
        return card


class Costs:
    """What the parts of a card take, from a few calls at the states of `setup`."""

    def __init__(self, setup: Setup, settings: RepairSettings) -> None:
        self._setup, self._settings, self._most = setup, settings, len(setup.sample)
        self._gradient_steps = STEPS if setup.is_stepper else 1
        self._run = self._pull = 0.0
        with setup.running():
            tangent = setup.true_step([0]).linearize(setup.sample[0])
            self._has_reverse_mode = tangent.has_reverse_mode
            if settings.minutes:
                self._take_times()

    def _take_times(self) -> None:
        setup, cases = self._setup, np.arange(self._most)
        model, states = setup.operator(prompt_of(setup)), setup.sample.stack(cases)
        self._solve = _timed(lambda: setup.true_step(cases)(states)) / len(cases)
        if setup.is_stepper:
            frames = first_frames(setup, cases)
            self._run = _timed(lambda: model_side(setup, model, cases, frames).advance())
        start = time.perf_counter()
        audit(setup.first(1))
        self._audit = time.perf_counter() - start
        if self._has_reverse_mode:
            seed = np.ones((1, *setup.codomain.state_shape))
            self._pull = _timed(lambda: setup.true_step([0]).linearize(states[0]).pull(seed))

    @property
    def _seconds(self) -> float:
        return _JUDGING * 60 * (self._settings.minutes or math.inf)

    @property
    def _models(self) -> int:
        return 2 + self._settings.control

    def states_to_audit(self) -> int:
        """Where there are no cards."""
        if not self._settings.minutes:
            return self._most
        return max(1, min(self._most, int(self._seconds / (self._models * self._audit))))

    def largest_card(self) -> CardSize | None:
        fitting = (size for size in self._sizes() if self._fits(size))
        return next(fitting, None)

    def _sizes(self) -> Iterator[CardSize]:
        settings = self._settings
        # A run of given steps must not depend on the clock, so its steps set the limits.
        steps = math.inf if settings.control else settings.steps or math.inf
        longest = max(STEPS, _STEPS_EACH * steps)
        for has_gradients in (True, False):
            for states, free_steps in _SIZES:
                free_steps = settings.free_steps or int(min(free_steps, longest))
                size = CardSize(min(states, self._most), free_steps, has_gradients, self._run)
                if self._gradient_calls(size) <= max(_FEW_CALLS, _CALLS_EACH * steps):
                    yield size
                elif not settings.minutes:
                    break

    def _gradient_states(self, size: CardSize) -> int:
        most = states_for(self._setup.grid.size, has_reverse_mode=self._has_reverse_mode)
        return min(size.states, most)

    def _gradient_calls(self, size: CardSize) -> int:
        """Of a solver with no reverse mode, for both sets of states."""
        values = self._setup.grid.size
        if self._has_reverse_mode or not size.has_gradients or values > MAX_DENSE:
            return 0
        return 2 * self._gradient_states(size) * self._gradient_steps * 2 * values

    def _fits(self, size: CardSize) -> bool:
        if not self._settings.minutes:
            return True
        pulls = self._gradient_states(size) * self._gradient_steps
        runs = (size.states * size.steps + pulls) * self._setup.is_stepper
        truth = (2 * runs + self._gradient_calls(size)) * self._solve
        truth += 2 * pulls * self._pull * size.has_gradients
        # Each model has a card that chooses, and one with an audit that is reported.
        model = (size.free_steps + size.steps + 3 * pulls) * self._run
        return truth + self._models * (2 * model + (1 + size.states) * self._audit) <= self._seconds


def _timed(work: Callable[[], object]) -> float:
    """After a first call, which finds out how to make it. One quick call would hide a busy CPU."""
    work()
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < _TIMED_SECONDS:
        work()
        calls += 1
    return (time.perf_counter() - start) / calls


class Chooser:
    """Keeps the weights with the lowest loss, unless the card shows that they do harm."""

    def __init__(self, setup: Setup, size: CardSize, given: Any) -> None:
        self.cards = Cards(setup, size, explains=False)
        self._given = self.cards.of(given)

    def choose(self, trained: Trained, has_time: Callable[[], bool]) -> tuple[Candidate, str]:
        """Also returns the harm that the first choice would have done, if it was not kept."""
        shortlist, harm = trained.shortlist, ""
        kept, highest = shortlist.first, 0.0
        for tried, candidate in enumerate(shortlist.in_turn()):
            trained.describe(candidate)
            gain, setbacks = self._weigh(trained, candidate)
            harm = harm or ", ".join(setbacks)
            if gain > highest or not (setbacks or highest):
                kept, highest = candidate, gain
            if not setbacks or (highest and tried) or not has_time():
                break
        shortlist.load(kept)
        return kept, harm * (kept is not shortlist.best)

    def _weigh(self, trained: Trained, candidate: Candidate) -> tuple[float, list[str]]:
        try:
            card = self.cards.of(trained.declared)
        except ModelError as error:
            return -math.inf, [str(error)]
        found = [each for each in changes(self._given, card) if each.is_setback]
        setbacks = [f"{each.use} from {each.old} to {each.new}" for each in found]
        if newly_blows_up(self._given, card):
            return -math.inf, setbacks
        gain = net_gain(self._given, card)
        if card.grades["gradients"] is None:  # the loss stands in for them
            gain += math.log2(trained.shortlist.first.score / max(candidate.score, 1e-12))
        return gain, setbacks
