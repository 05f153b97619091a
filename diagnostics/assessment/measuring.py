"""Everything that an assessment measures, in order."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tree
from ...errors import ModelError, NotFiniteError, NotHeldError, SolverError
from ...problems.predictions import SavedPredictions
from ...problems.problem import Problem
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ..audit.run import auditing
from ..grades.forecast import forecast_grade
from ..grades.physics import Kept, Violation, kept_by, violations
from ..grades.stability import BLOWN_UP, ROUGHER, Range
from ..report import Report
from ..settings import CardSettings
from .allowance import Allowance
from .by_channel import bounds_of, noise_of
from .card import LONG_USES
from .forecasting import CardForecasts
from .free_run import FREE_RUNS, FreeRuns, cases_to_run
from .growing import growing
from .map_outputs import MapOutputs
from .misfit_gradients import STEPS, MisfitGradients
from .pieces import Pieces
from .quantities import Quantities
from .true_runs import TrueRuns
from .windows import Windows

# About how long the audit and the gradients take beside the runs.
_AUDITING, _DIFFERENTIATING = 0.25, 0.05
_TOO_LARGE = (
    "There is no audit to explain the grades: on states of this size it would cost far more than "
    "the runs. So slow growth was not looked for either. `ts.audit` makes one."
)


class Stage(NamedTuple):
    """A part of the work, with about how many states it gives to the model or to the solver."""

    name: str
    calls: float
    take: Callable[[], Iterator[float]]


@dataclass
class Measurements:
    """What a map and a step in time share: the audit and the gradients."""

    surrogate: Surrogate
    settings: CardSettings
    focus: Focus
    # The uses to grade.
    uses: Collection[str]
    # Without the audit there are no causes, and no false growth.
    explains: bool = True
    audit: Report | None = None
    # Of the state or a map's main input first, and then of the other inputs.
    gradients: list[MisfitGradients] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The names of the stages that are still to do. A card can be made once "forecast" is done.
    unfinished: set[str] = field(default_factory=lambda: {"forecast"})
    kept: Kept = field(init=False)

    @property
    def problem(self) -> Problem:
        return self.surrogate.problem

    @property
    def saved(self) -> SavedPredictions | None:
        """The saved predictions, if there is no model to call."""
        return self.surrogate if isinstance(self.surrogate, SavedPredictions) else None

    def take(self) -> Generator[float, None, None]:
        """Take every measurement, and yield the share that is done."""
        self.bounds = bounds_of(self.problem, self.settings.bounds)
        self.quantities = Quantities(self.settings.quantities)
        stages = self._stages()
        run_calls = sum(stage.calls for stage in stages)
        self._allowance = Allowance(self.surrogate, round(run_calls))
        if self.explains and not self.saved:
            stages.append(Stage("audit", _AUDITING * run_calls, self._audit))
        if "gradients" in self.uses:
            stages.append(Stage("gradients", _DIFFERENTIATING * run_calls, self._gradients))
        self.unfinished = {stage.name for stage in stages}
        done, total = 0.0, sum(stage.calls for stage in stages)
        for stage in stages:
            yield from ((done + stage.calls * part) / total for part in stage.take())
            done += stage.calls
            self.unfinished.remove(stage.name)

    def _stages(self) -> list[Stage]:
        """The stages before the audit and the gradients."""
        raise NotImplementedError

    def _gradients(self) -> Iterator[float]:
        raise NotImplementedError

    def violations(self) -> list[Violation]:
        raise NotImplementedError

    def has_finding(self, code: str) -> bool:
        return bool(self.audit and any(each.code == code for each in self.audit.findings))

    def _audit(self) -> Iterator[float]:
        yield 0.0
        states, most_columns = self._allowance.for_the_audit()
        if not states:
            self.notes.append(_TOO_LARGE)
            return
        few = self.problem.first(max(states, (self.focus.shown or 0) + 1))
        try:
            self.audit = yield from auditing(self.surrogate.on(few), self.focus, most_columns)
        except (ModelError, NotHeldError) as error:
            self.notes.append(f"There is no audit to explain the grades: {error}.")

    def _follow(self, gradients: list[MisfitGradients]) -> Iterator[float]:
        for index, found in enumerate(gradients):
            yield from ((index + part) / len(gradients) for part in found.follow(self._allowance))
            self.gradients.append(found)


class MapMeasurements(Measurements):
    """The measurements of a steady map."""

    def _stages(self) -> list[Stage]:
        return [Stage("forecast", len(self.problem.cases), self._outputs)]

    def _outputs(self) -> Iterator[float]:
        self.outputs = MapOutputs(self.surrogate, self.bounds)
        self.kept = self.outputs.kept
        return self.outputs.follow(self.quantities)

    def _gradients(self) -> Iterator[float]:
        views = [] if self.saved else self.surrogate.views()
        yield from self._follow([MisfitGradients(view, 1) for view in views])
        yield from (1.0 for _ in self.quantities.differentiate(self.surrogate))
        if self.quantities.obstacle:
            self.notes.append(f"The quantities have no derivatives: {self.quantities.obstacle}.")

    def violations(self) -> list[Violation]:
        return self.outputs.violations()


class RunMeasurements(Measurements):
    """The measurements of a step in time."""

    growing: Tree | None = None
    free: FreeRuns | None = None
    _is_within_noise = False

    def _stages(self) -> list[Stage]:
        runs = len(self.problem.from_the_start().cases)
        forecasts, free_runs = runs * self.steps, min(runs, FREE_RUNS)
        stages = [
            Stage("true runs", forecasts, self._true_runs),
            Stage("errors", forecasts, self._forecasts),
            Stage("snapshots", self.steps, self._snapshots),
            Stage("quantities", forecasts if self.settings.quantities else 0, self._quantities),
            Stage("forecast", self.steps, self._second_opinions),
        ]
        if any(use in LONG_USES for use in self.uses):
            stages.append(Stage("true window", 0.1 * forecasts, self._true_window))
            stages.append(Stage("free runs", free_runs * self.free_steps, self._free_runs))
        return stages

    @property
    def steps(self) -> int:
        return self.settings.steps or 0

    @property
    def free_steps(self) -> int:
        return self.settings.free_steps or 0

    def _true_runs(self) -> Iterator[float]:
        problem, stated = self.problem, noise_of(self.problem, self.settings.noise)
        self.pieces = pieces = Pieces.of(self.surrogate, self.steps)
        assert problem.truth
        key = "runs", len(pieces.cases), pieces.steps, self.surrogate.framing.reads
        true: TrueRuns | None = problem.truth.cache.get(key)
        if true is None:
            true = TrueRuns(pieces)
            yield from true.follow()
            problem.truth.cache.put(key, true, 0)
        if not true.steps:
            raise SolverError("the truth gave NaN or infinity at its first step")
        self.true = true
        self.noise = np.where(np.isnan(stated), true.noise, stated)
        self.kept = kept_by(problem.domain, true.summary, self.bounds)

    def _forecasts(self) -> Iterator[float]:
        self.forecasts = CardForecasts(
            self.pieces.surrogate,
            self.kept,
            self.pieces.forecast_starts(self.true.steps, self.steps),
            self.true.steps,
            self.steps,
            self.settings.members or 1,
        )
        return self.forecasts.follow()

    @cached_property
    def piece_errors(self) -> Array:
        """Each piece's largest error, from any start."""
        return np.asarray(np.fmax.reduce(self.forecasts.errors, axis=(0, 1, 3)))

    @cached_property
    def shown(self) -> int:
        """The piece that is drawn: the one asked for, or the worst from the worst start."""
        errors, asked = np.nan_to_num(self.forecasts.worst_errors), self.focus.shown
        if asked is not None and asked in self.pieces.runs:
            return int(np.argmax(self.pieces.runs == asked))
        return int(errors.max(axis=(0, 2)).argmax())

    def _quantities(self) -> Iterator[float]:
        steps = min(self.steps, self.true.steps)
        return self.quantities.follow_runs(self.pieces.surrogate, steps, self.forecasts.motion)

    def _snapshots(self) -> Iterator[float]:
        return self.forecasts.take_snapshots(self.shown)

    def _true_window(self) -> Iterator[float]:
        pieces, extent = self.pieces, self.true.summary.extent
        sizes = (np.ptp([extent.low, extent.high], axis=(0, 1)) / self.true.summary.spread).max(1)
        inputs = pieces.problem.scalar_inputs().values()
        cases = cases_to_run(np.nan_to_num(self.piece_errors), sizes, inputs)
        if self.saved:
            cases = np.union1d(cases, np.array([*self.saved.suspects], dtype=int))
        shortest = int(min(self.free_steps, pieces.forced_steps[cases].min()))
        self.windows = Windows(
            pieces.surrogate, cases, self.true.steps, shortest, self.settings.stationary
        )
        yield from self.windows.follow_the_truth()
        self.free = FreeRuns(pieces, self.true, cases, self.free_steps)

    def _free_runs(self) -> Iterator[float]:
        assert self.free
        yield from self.free.follow([self.windows.watch])
        blow_up = self.free.first_blow_up()
        # What grows in a model with a memory is not in the Jacobian of one step.
        if blow_up and not (self.saved or self.surrogate.model.metadata.hidden):
            with suppress(ModelError):
                self.growing = growing(self.pieces.surrogate, self.true, *blow_up)

    def _audit(self) -> Iterator[float]:
        yield from super()._audit()
        if self.audit and not (self.growing or self.surrogate.model.metadata.hidden):
            excess = np.array([row["excess_growth"] for row in self.audit.per_state or ()], float)
            is_known = len(excess) and not np.isnan(excess).any()
            case = int(excess.argmax()) if is_known else self.audit.shown_state or 0
            window = self.surrogate.framing.first_window(
                self.surrogate.history(case).to_model
            ).output
            with suppress(NotFiniteError):
                self.growing = growing(self.surrogate, self.true, case, 0, window, window)

    def _second_opinions(self) -> Iterator[float]:
        """Try an ensemble and a noisy twin, since chance or noise may be what spoils a forecast."""
        forecasts = self.forecasts
        is_bounded = not self.forecast_faults[0].any() and forecasts.motion.moves.any()
        is_doubted = is_bounded and forecast_grade(forecasts.worst_errors) != "good"
        has_members = is_bounded and forecasts.worst.members > 1
        if self.surrogate.operator.is_random and (is_doubted or has_members):
            yield from forecasts.calibrate(self.true.summary.mean_map)
        if is_doubted and not self.forecast_faults[1].any():
            self._is_within_noise = forecasts.is_explained_by(self.noise)

    @property
    def is_explained_by_noise(self) -> bool:
        """An unstable model amplifies noise too, which does not excuse it."""
        is_unstable = (
            self.blew_up_at.any() or self.rough_at.any() or self.has_finding("false_growth")
        )
        return self._is_within_noise and not is_unstable

    def _gradients(self) -> Iterator[float]:
        if self.saved:
            return iter(())
        starts = self.surrogate.on(self.problem.from_the_start())
        if not self.problem.has_tangents:
            return self._follow([MisfitGradients(starts, min(STEPS, self.true.steps), self.true)])
        of_inputs = [MisfitGradients(view, 1) for view in starts.views()[1:]]
        return self._follow([MisfitGradients(starts, STEPS, self.true), *of_inputs])

    @cached_property
    def forecast_faults(self) -> list[Array]:
        """For each piece, the first step at which a forecast was out of bounds, and too rough."""
        data, extent = (
            Range.of(self.problem.domain, self.true.summary.extent),
            self.forecasts.extent,
        )
        faults = data.reach(extent) > BLOWN_UP, data.rougher(extent) > ROUGHER
        return [(each.any(axis=0).argmax(axis=0) + 1) * each.any(axis=(0, 1)) for each in faults]

    @cached_property
    def blew_up_at(self) -> Array:
        """For each piece, in a forecast or in its free run; 0 if it was not seen to."""
        return self._earlier(self.forecast_faults[0], self.free.blew_up_at if self.free else None)

    @cached_property
    def rough_at(self) -> Array:
        return self._earlier(self.forecast_faults[1], self.free.rough_at if self.free else None)

    def _earlier(self, of_each_piece: Array, of_free_runs: Array | None) -> Array:
        if not self.free:
            return of_each_piece
        steps = np.array([of_each_piece, 0 * of_each_piece])
        steps[1, self.free.cases] = of_free_runs
        return np.where(steps.all(axis=0), steps.min(axis=0), steps.max(axis=0))

    def violations(self) -> list[Violation]:
        forecasts, whole = self.forecasts, self.forecasts.yardsticks[..., 1]
        held, mean = (forecasts.largest(name) / whole for name in ("held_error", "mean_error"))
        space, summary = self.problem.domain, self.true.summary
        return violations(space, self.kept, summary, forecasts.extent, held, mean)
