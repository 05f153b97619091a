"""Everything that an assessment measures, in order."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.operator import Operator
from ...core.resident import fetched
from ...core.trees import Tree
from ...errors import ModelError, NotFiniteError
from ..audit.run import audit
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..report import Report
from ..sections import plain
from ..studies import rollout
from ..studies.plan import result_of
from ..studies.request import Settings, Step, StudyResult
from .free_run import FreeRuns
from .growing import growing
from .misfit_gradients import STEPS, MisfitGradients
from .solved import Solved
from .true_runs import TrueRuns

# The Jacobian only explains the grades, so a few states are enough for it.
_AUDITED_STATES = 16

_CHANGES_SIGN = (
    "Gradients are taken at displaced states, and there a positive field turned negative. If it "
    "must stay positive, as a permeability must, give its logarithm in its place."
)


@dataclass
class Measurements:
    setup: Setup
    settings: Settings
    solved: Solved = field(default_factory=Solved)
    # Without the audit there are no causes, and stability is never fair.
    explains: bool = True
    audit: Report | None = None
    rollout: StudyResult | None = None
    # The forecast's error at each step, as `valid_steps` judges it.
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    true: TrueRuns | None = None
    free: FreeRuns | None = None
    growing: Tree | None = None
    gradients: MisfitGradients | None = None
    notes: list[str] = field(default_factory=list)

    def take(self) -> Iterator[float]:
        """Yields the share that is done."""
        setup = self.setup
        model = setup.operator(prompt_of(setup))
        stages = [(0.1, self._true_runs), (0.1, self._forecast), (0.3, self._free_runs)]
        stages = [*stages * setup.is_stepper, *[(0.25, self._audit)] * self.explains]
        stages.append((0.25, self._gradients))
        done, total = 0.0, sum(share for share, _ in stages)
        for share, stage in stages:
            yield from ((done + share * part) / total for part in stage(model))
            done += share

    def _true_runs(self, _: Operator) -> Iterator[float]:
        if not self.solved.runs:
            runs = TrueRuns(self.setup.from_the_start(), self.settings["steps"])
            with self.solved.timing():
                yield from runs.follow()
            self.solved.runs = runs
        self.true = self.solved.runs

    def _forecast(self, model: Operator) -> Iterator[float]:
        own = {name: value for name, value in self.settings.items() if name != "free_steps"}
        step = Step(
            study="rollout",
            point={},
            request=self.setup.request,
            settings=own | {"tangents": False},
        )
        for done, so_far in enumerate(
            rollout.measure_runs(self.setup.from_the_start(), model, step.settings)
        ):
            latest = so_far
            yield min(1.0, done / own["steps"])
        assert callable(latest)
        reading = latest()
        self.errors = reading["judged_error"]
        reading = plain(reading) | {"assumptions": []}
        self.rollout = result_of(rollout.STUDY, [step], [reading], [self.setup.model.card])
        self.notes += rollout.randomness(model.is_random, own.get("members", 1))

    def _free_runs(self, model: Operator) -> Iterator[float]:
        assert self.true
        setup = self.setup.from_the_start()
        self.free = free = FreeRuns(setup, model, self.true, self.settings["free_steps"])
        yield from free.follow()
        if free.blew_up_at:
            run, step, window = free.before_the_blow_up()
            with suppress(ModelError):
                self.growing = growing(
                    setup, model, self.true, run, step, window, fetched(free.side.states[run])
                )
        if setup.inputs.change_in_time:
            self.notes.append("In the free run, an input that has ended stays as it last was.")

    def _audit(self, model: Operator) -> Iterator[float]:
        setup = self.setup.first(max(_AUDITED_STATES, (self.setup.request.shown or 0) + 1))
        yield 0.0
        try:
            self.audit = report = audit(setup)
        except ModelError as error:
            if not setup.is_stepper and isinstance(error, NotFiniteError):
                raise
            self.notes.append(f"There is no audit to explain the grades: {error}.")
            return
        if self.true and not self.growing:
            excess: list[Any] = [row["excess_growth"] for row in report.per_state or ()]
            case = (
                int(np.argmax(excess)) if excess and None not in excess else report.shown_state or 0
            )
            window = setup.framing.first_window(setup.history(case).to_model).output
            self.growing = growing(setup, model, self.true, case, 0, window, window)

    def _gradients(self, model: Operator) -> Iterator[float]:
        setup = self.setup.from_the_start()
        if self.true:
            steps = STEPS if setup.request.has_solver else min(STEPS, self.true.steps)
            self.gradients = MisfitGradients(setup, model, steps, self.solved)
            yield from self.gradients.follow()
            self.notes += [_CHANGES_SIGN] * self.gradients.changes_sign
            return
        for name in setup.inputs.differentiated or [setup.varied]:
            varied = setup.varying(name)
            found = MisfitGradients(varied, varied.operator(prompt_of(setup)), 1, self.solved)
            yield from found.follow()
            self.notes += [_CHANGES_SIGN] * found.changes_sign
            if not self.gradients or found.error > self.gradients.error:
                self.gradients = found

    def map_error(self) -> float:
        """A map's anomaly error over all of its inputs: the mean, in the worst channel."""
        setup, errors = self.setup, []
        model = setup.operator(prompt_of(setup))
        for cases, true in zip(setup.sample.batches(), setup.true_outputs(), strict=True):
            outputs = setup.model_step(model, cases)(setup.sample.stack(cases))
            if not np.isfinite(setup.codomain.filled(outputs)).all():
                raise NotFiniteError("the model returned NaN or infinity for one of the inputs")
            errors += [
                *setup.codomain.anomaly_errors(outputs - true, true)[:, setup.codomain.scored]
            ]
        defined = ~np.isnan(errors)
        means = np.nansum(errors, axis=0) / np.where(
            defined.any(axis=0), defined.sum(axis=0), np.nan
        )
        return float(np.fmax.reduce(means))
