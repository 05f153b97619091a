"""Everything that an assessment measures, in order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.operator import Operator
from ...core.trees import Tree
from ...errors import ModelError, NotFiniteError, SolverError
from ..audit.run import audit
from ..grades.forecast import forecast_grade
from ..grades.physics import Kept, Violation, kept_by, violations
from ..grades.stability import BLOWN_UP, ROUGHER, Range
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..report import Report
from ..studies.request import Settings
from .by_channel import bounds_of, noise_of
from .forecasting import CardForecasts
from .free_run import FreeRuns, cases_to_run
from .growing import growing
from .map_outputs import MapOutputs
from .misfit_gradients import STEPS, MisfitGradients
from .pieces import Pieces
from .solved import Solved
from .true_runs import TrueRuns
from .windows import Windows

# The Jacobian only explains the grades, so a few states are enough for it.
_AUDITED_STATES = 16

Stage = tuple[float, Callable[[], Iterator[float]]]


@dataclass
class Measurements:
    """What a map and a step in time share: the audit and the gradients."""

    setup: Setup
    settings: Settings
    solved: Solved = field(default_factory=Solved)
    # Without the audit there are no causes, and no false growth.
    explains: bool = True
    audit: Report | None = None
    # Of the state or a map's main input first, and then of the other inputs.
    gradients: list[MisfitGradients] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    kept: Kept = field(init=False)

    def take(self) -> Iterator[float]:
        """Yields the share that is done."""
        self.model: Operator = self.setup.operator(prompt_of(self.setup))
        self.bounds = bounds_of(self.setup, self.settings.get("bounds"))
        stages = self._stages()
        done, total = 0.0, sum(share for share, _ in stages)
        for share, stage in stages:
            yield from ((done + share * part) / total for part in stage())
            done += share

    def _stages(self) -> list[Stage]:
        raise NotImplementedError

    def violations(self) -> list[Violation]:
        raise NotImplementedError

    def has_finding(self, code: str) -> bool:
        return bool(self.audit and any(each.code == code for each in self.audit.findings))

    def _audit(self) -> Iterator[float]:
        if not self.explains:
            return
        yield 0.0
        try:
            shown = self.setup.request.shown or 0
            self.audit = audit(self.setup.first(max(_AUDITED_STATES, shown + 1)))
        except ModelError as error:
            self.notes.append(f"There is no audit to explain the grades: {error}.")

    def _gradients_of(self, views: list[Setup], steps: int = 1) -> Iterator[float]:
        for index, view in enumerate(views):
            model = self.model if view.is_stepper else view.operator(prompt_of(self.setup))
            found = MisfitGradients(view, model, steps if view.is_stepper else 1, self.solved)
            yield from ((index + part) / len(views) for part in found.follow())
            self.gradients.append(found)


class MapMeasurements(Measurements):
    def _stages(self) -> list[Stage]:
        return [(0.1, self._outputs), (0.45, self._audit), (0.45, self._gradients)]

    def _outputs(self) -> Iterator[float]:
        self.outputs = MapOutputs(self.setup, self.model, self.bounds)
        self.kept = self.outputs.kept
        return self.outputs.follow()

    def _gradients(self) -> Iterator[float]:
        return self._gradients_of(self.setup.views())

    def violations(self) -> list[Violation]:
        return self.outputs.violations()


class RunMeasurements(Measurements):
    growing: Tree | None = None
    is_explained_by_noise = False

    def _stages(self) -> list[Stage]:
        return [
            (0.1, self._true_runs),
            (0.1, self._forecasts),
            (0.02, self._film),
            (0.03, self._true_window),
            (0.25, self._free_runs),
            (0.2, self._audit),
            (0.05, self._second_opinions),
            (0.25, self._gradients),
        ]

    def _true_runs(self) -> Iterator[float]:
        space = self.setup.domain
        stated = noise_of(self.setup, self.settings.get("noise"))
        self.pieces = Pieces.of(self.setup, self.settings["steps"])
        if not self.solved.runs:
            runs = TrueRuns(self.pieces)
            with self.solved.timing():
                yield from runs.follow()
            self.solved.runs = runs
        self.true = true = self.solved.runs
        if not true.steps:
            raise SolverError("the truth gave NaN or infinity at its first step")
        self.noise = np.where(np.isnan(stated), true.noise, stated)
        self.kept = kept_by(space, true.summary, self.bounds)

    def _forecasts(self) -> Iterator[float]:
        steps, members = self.settings["steps"], self.settings.get("members", 1)
        self.forecasts = CardForecasts(
            self.pieces.setup, self.model, self.kept, self.true.steps, steps, members
        )
        return self.forecasts.follow()

    @cached_property
    def piece_errors(self) -> Array:
        """Each piece's largest error, from any start."""
        return np.asarray(np.fmax.reduce(self.forecasts.errors, axis=(0, 1, 3)))

    @cached_property
    def shown(self) -> int:
        """The piece that is drawn: the one asked for, or the worst from the worst start."""
        errors, asked = np.nan_to_num(self.forecasts.worst_errors), self.setup.request.shown
        if asked is not None and asked in self.pieces.runs:
            return int(np.argmax(self.pieces.runs == asked))
        return int(errors.max(axis=(0, 2)).argmax())

    def _film(self) -> Iterator[float]:
        return self.forecasts.film(self.shown)

    def _true_window(self) -> Iterator[float]:
        pieces, extent = self.pieces, self.true.summary.extent
        sizes = (np.ptp([extent.low, extent.high], axis=(0, 1)) / self.true.summary.spread).max(1)
        inputs = pieces.setup.scalar_inputs().values()
        cases = cases_to_run(np.nan_to_num(self.piece_errors), sizes, inputs)
        self.free = FreeRuns(pieces, self.model, self.true, cases, self.settings["free_steps"])
        shortest = int(min(self.free.steps, pieces.forced_steps[cases].min()))
        self.windows = Windows(
            pieces.setup, cases, self.true.steps, shortest, self.settings.get("stationary")
        )
        return self.windows.follow_the_truth()

    def _free_runs(self) -> Iterator[float]:
        yield from self.free.follow([self.windows.watch])
        if blow_up := self.free.first_blow_up():
            with suppress(ModelError):
                self.growing = growing(self.pieces.setup, self.model, self.true, *blow_up)

    def _audit(self) -> Iterator[float]:
        yield from super()._audit()
        if self.audit and not self.growing:
            excess = np.array([row["excess_growth"] for row in self.audit.per_state or ()], float)
            is_known = len(excess) and not np.isnan(excess).any()
            case = int(excess.argmax()) if is_known else self.audit.shown_state or 0
            window = self.setup.framing.first_window(self.setup.history(case).to_model).output
            with suppress(NotFiniteError):
                self.growing = growing(self.setup, self.model, self.true, case, 0, window, window)

    def _second_opinions(self) -> Iterator[float]:
        """Chance or the data's noise may be what spoils a forecast."""
        forecasts = self.forecasts
        is_bounded = not self.forecast_faults[0].any() and forecasts.motion.moves.any()
        is_doubted = is_bounded and forecast_grade(forecasts.worst_errors) != "good"
        has_members = is_bounded and forecasts.worst.members > 1
        if self.model.is_random and (is_doubted or has_members):
            yield from forecasts.calibrate(self.true.summary.mean_map)
        is_unstable = (
            self.blew_up_at.any() or self.rough_at.any() or self.has_finding("false_growth")
        )
        if is_doubted and not is_unstable:
            self.is_explained_by_noise = forecasts.is_explained_by(self.noise)

    def _gradients(self) -> Iterator[float]:
        setup = self.setup.from_the_start()
        if not setup.request.has_solver:
            return self._gradients_of([setup], min(STEPS, self.true.steps))
        return self._gradients_of(setup.views(), STEPS)

    @cached_property
    def forecast_faults(self) -> list[Array]:
        """For each piece, the first step at which a forecast was out of bounds, and too rough."""
        data, extent = Range.of(self.setup.domain, self.true.summary.extent), self.forecasts.extent
        faults = data.reach(extent) > BLOWN_UP, data.rougher(extent) > ROUGHER
        return [(each.any(axis=0).argmax(axis=0) + 1) * each.any(axis=(0, 1)) for each in faults]

    @cached_property
    def blew_up_at(self) -> Array:
        """For each piece, in a forecast or in its free run; 0 if it was not seen to."""
        return self._earlier(self.forecast_faults[0], self.free.blew_up_at)

    @cached_property
    def rough_at(self) -> Array:
        return self._earlier(self.forecast_faults[1], self.free.rough_at)

    def _earlier(self, of_each_piece: Array, of_free_runs: Array) -> Array:
        steps = np.array([of_each_piece, 0 * of_each_piece])
        steps[1, self.free.cases] = of_free_runs
        return np.where(steps.all(axis=0), steps.min(axis=0), steps.max(axis=0))

    def violations(self) -> list[Violation]:
        forecasts, whole = self.forecasts, self.forecasts.yardsticks[..., 1]
        held, mean = (forecasts.largest(name) / whole for name in ("held_error", "mean_error"))
        space, summary = self.setup.domain, self.true.summary
        return violations(space, self.kept, summary, forecasts.extent, held, mean)


def measurements_of(
    setup: Setup, settings: Settings, solved: Solved | None = None, *, explains: bool = True
) -> Measurements:
    kind = RunMeasurements if setup.is_stepper else MapMeasurements
    return kind(setup, settings, solved or Solved(), explains)
