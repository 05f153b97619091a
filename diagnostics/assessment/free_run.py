"""The model alone, for far longer than any true run."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...core.arrays import Array, State
from ...core.tensors import beside, to_numpy
from ...core.trees import Tree
from ...errors import ModelError, RequestError
from ...problems.predictions import SavedPredictions
from ...problems.surrogate import Surrogate
from ..grades.stability import BLOWN_UP, ROUGHER, Range, extent_of, fastest_growth, is_still_growing
from .cycles import CycleFinder
from .pieces import Pieces
from .true_runs import TrueRuns
from .windows import Watch

FREE_RUNS, _WORST, _MOST_RUNS = 16, 4, 32
# A run is still like the data within this many half widths of the middle of its range.
_SANE = 1.5
_KEPT_POINTS = 250
# A truth that is larger than this is about to overflow a model in float32.
_OVERFLOWING = 1e30


def cases_to_run(errors: Array, sizes: Array, inputs: Iterable[Array]) -> Array:
    """The worst forecasts, the extremes of the size and of each input, and a spread of the rest."""
    ranked = np.lexsort((sizes, errors))[::-1]
    extremes = [
        ranked[pick(values[ranked])]
        for values in (*inputs, sizes)
        for pick in (np.argmin, np.argmax)
    ]
    chosen = [*dict.fromkeys([*ranked[:_WORST], *extremes])][:_MOST_RUNS]
    rest = ranked[~np.isin(ranked, chosen)]
    count = int(np.clip(FREE_RUNS - len(chosen), 0, len(rest)))
    return np.sort([*chosen, *rest[np.linspace(0, len(rest) - 1, count).astype(int)]])


def _can_repeat(surrogate: Surrogate) -> bool:
    """Whether a step depends on nothing but the state."""
    if isinstance(surrogate, SavedPredictions) or surrogate.model.metadata.hidden:
        return False
    return not (surrogate.problem.cases.inputs.change_in_time or surrogate.operator.is_random)


class FreeRuns:
    """The model's runs from some cases. Each goes on until it blows up, or its forcing ends."""

    def __init__(self, pieces: Pieces, true: TrueRuns, cases: Array, steps: int) -> None:
        self._problem, self._true, self.cases = pieces.problem, true, cases
        self._ends = np.minimum(steps, pieces.forced_steps[cases]).astype(int)
        self.steps = int(self._ends.max())
        self.runs = pieces.surrogate.trajectory(cases)
        self.runs.on_device = self.runs.outlives = True
        self._cycles = CycleFinder(self.runs) if _can_repeat(pieces.surrogate) else None
        space, extent = self._problem.domain, true.summary.extent
        self._range, self._longer = Range.of(space, extent), None
        if is_still_growing(space, extent, self.steps):
            self._longer = pieces.surrogate.true_trajectory(cases)
            self._growth = fastest_growth(space, extent)
            self._longer.on_device = True
        # For each run, the first step at which it was out of bounds, or too rough; else 0.
        self.blew_up_at, self.rough_at = 0 * cases, 0 * cases
        # The step at which it left the bounds of true runs that were themselves still growing.
        self.doubt_at: int | None = None
        # What the model raised, which says nothing of its stability.
        self.refusal: str | None = None
        self._reaches: list[Array] = []
        # For each run, the last step at which it was sane, and its window there.
        self._sane_steps, self._sane = 0 * cases, self.runs.states.copy()
        self._first_to_blow_up: tuple[int, State] | None = None

    def follow(self, watches: list[Watch]) -> Iterator[float]:
        """Make the runs, show each step to the `watches`, and yield the share that is done."""
        runs = self.runs
        while (is_going := (self.blew_up_at == 0) & (runs.steps < self._ends)).any():
            before, step = runs.frame, runs.steps + 1
            try:
                has_advanced = runs.advance()
            except ModelError as error:
                if step == 1:
                    raise
                self.refusal = str(error)
                return
            if not self._judge(step, is_going) or not has_advanced:
                return
            for watch in watches:
                watch.add(step, before, runs.frame)
            # A run that has ended goes back to a state that the model can take.
            if len(ended := np.flatnonzero((self.blew_up_at > 0) | (step >= self._ends))):
                runs.states[ended] = self._sane[ended]
            if self._cycles:
                self._cycles.look()
            yield step / self.steps

    def _judge(self, step: int, is_going: Array) -> bool:
        """Note what has blown up or turned rough at this step, and say whether to go on."""
        runs, is_lost = self.runs, self.runs.lost_at > 0
        extent = extent_of(self._problem.domain, runs.frame)

        def faults() -> tuple[Array, Array, Array]:
            reach = np.where(is_lost, np.inf, self._range.reach(extent))
            is_rough = (self._range.rougher(extent) > ROUGHER) & (not self.rough_at.any())
            return reach, is_going & (reach > BLOWN_UP), is_going & is_rough

        reach, is_out, is_rough = faults()
        if (is_out | is_rough).any() and self._longer and step > self._true.steps:
            if self.blew_up_at.any():  # the grade is settled, and more solving would not change it
                return False
            is_followed = not self.doubt_at and self._follow_the_truth(step)
            reach, is_out, is_rough = faults()
            if (is_out | is_rough).any() and not is_followed:
                # Only what outgrows the truth's own growth is still sure to be a blow-up.
                self.doubt_at = self.doubt_at or step
                excused = np.exp(self._growth * (step - self._true.steps))
                if excused * self._range.width.max() > _OVERFLOWING:
                    return False
                is_out &= reach > excused * BLOWN_UP
                is_rough[:] = False
        if is_out.any() and not self.blew_up_at.any():
            run = int(np.where(is_going, reach, 0).argmax())
            self._first_to_blow_up = run, np.array(to_numpy(runs.states[run]))
        if not self.blew_up_at.any():
            self._reaches.append(np.where(is_going, reach, np.nan))
        self.blew_up_at[is_out], self.rough_at[is_rough] = step, step
        sane = np.flatnonzero(is_going & (reach <= _SANE))
        self._sane = beside(self._sane, runs.states)
        self._sane[sane], self._sane_steps[sane] = runs.states[sane], step
        return True

    def _follow_the_truth(self, step: int) -> bool:
        """Widen the range by a truth that was still growing, if it can reach this step."""
        truth = self._longer
        if not (truth and self._problem.has_tangents):
            return False
        try:
            for frame in truth.until(step):
                self._range = self._range.including(extent_of(self._problem.domain, frame))
        except RequestError:
            return False
        return truth.steps >= step and self._range.width.max() < _OVERFLOWING

    @property
    def bounded_steps(self) -> int:
        """The steps that were taken and judged before any blow-up."""
        return len(self._reaches)

    def first_blow_up(self) -> tuple[int, int, State, State] | None:
        """The first blow-up: its case, its last sane step, its window there and at the end."""
        if not self._first_to_blow_up:
            return None
        run, last = self._first_to_blow_up
        return int(self.cases[run]), int(self._sane_steps[run]), to_numpy(self._sane[run]), last

    def mean_share(self) -> float:
        """How much of the first blow-up's energy lies in its means."""
        if not self._first_to_blow_up:
            return 0.0
        space, state = self._problem.domain, self.runs.present(self._first_to_blow_up[1])
        offsets = ((space.means(state) - space.centre) / space.scale)[space.scored]
        energy = space.norms(space.anomalies(state)) ** 2
        return float(np.sum((offsets * space.typical_norm) ** 2) / (energy or 1))

    def curves(self) -> Tree:
        reaches = np.ma.masked_invalid(np.reshape(self._reaches, (-1, len(self.cases))))
        steps = np.geomspace(1, max(len(reaches), 1), _KEPT_POINTS).round().astype(int)
        kept = np.unique(steps)[: len(reaches)]
        return {
            "step": kept,
            "largest": reaches[kept - 1].max(axis=1).filled(np.nan),
            "mean": reaches[kept - 1].mean(axis=1).filled(np.nan),
            "limit": BLOWN_UP,
        }
