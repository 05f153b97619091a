"""The card of a map whose cases each have their own points."""

import hashlib
import json
from collections.abc import Collection, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array, State
from ...core.grid import Grid, Numbers
from ...core.space import Space
from ...errors import ModelError, NotFiniteError, RequestError, SolverError
from ...problems.geometries import about_case
from ...problems.predictions import SavedPredictions
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ...wording import plural
from ..grades.forecast import vrmse
from ..grades.geometries import CaseScores, errors_of, scores_of, violations_of
from ..grades.motion import LEAST_CASES, Variation, anomaly_errors, parts_of
from ..grades.scale import GOOD, grade_of
from ..record import Record
from ..sections import plain
from ..settings import CardSettings
from ..studies.snapshots import Snapshots
from ..wording import percent
from ..work import Work, reported
from .advice import KEEPING, MORE_TRAINING
from .assess import chosen_uses, completed
from .by_channel import bounds_of
from .card import RULES, Assessment
from .heading import title_of
from .misfit_gradients import states_for
from .per_run import where_to_trust, with_inputs
from .quantities import DIFFERENTIATED_CASES, Quantities
from .quantity_grades import limited_by, sections_of
from .uses import FAIR_GRADIENT, NOT_REACHED, Graded, graded_outputs, graded_violations

_OF_ONE_CASE = ("states", "inputs", "outputs", "space", "output_space")
_SHARED = ("equation", "truth", "eta", "model", "seed")
_IN_SPACE = "each case's variation in space, since the cases have no points in common"


def assess_each(
    surrogates: Sequence[Surrogate], settings: CardSettings, uses: Collection[str] | None = None
) -> Work[Assessment]:
    """Measure and grade one model on problems of one case each."""
    found = CaseMeasurements(surrogates, settings, uses)
    yield from reported(found.take())
    return card_of_cases(found)


class CaseMeasurements:
    """Every case's output first, and then the gradients of a few."""

    def __init__(
        self, surrogates: Sequence[Surrogate], settings: CardSettings, uses: Collection[str] | None
    ) -> None:
        self.surrogates, first = surrogates, surrogates[0]
        self.settings = completed(settings, first.problem.definition, first.model.metadata)
        self.uses = chosen_uses(uses, is_stepper=False)
        self.unfinished = {"forecast", "gradients"} if "gradients" in self.uses else {"forecast"}
        self.quantities = Quantities(settings.quantities)
        self.scores: list[CaseScores] = []
        self.vrmse: list[float] = []
        # The model's and the true outputs, for as long as all lie on the same points.
        self.shared: list[tuple[State, State]] | None = []
        # For each input, the model's and the true gradient in a few cases.
        self.gradients: dict[str | None, list[tuple[State, State]]] = {}
        self.obstacle: str | None = None

    def take(self) -> Generator[float, None, None]:
        count, stages = len(self.surrogates), len(self.unfinished)
        for index, surrogate in enumerate(self.surrogates):
            with about_case(index):
                self._score(surrogate)
            yield (index + 1) / count / stages
        self.unfinished.remove("forecast")
        if self.unfinished:
            yield from ((1 + index / count) / stages for index in self._gradients())
            self.unfinished.clear()

    def _gradients(self) -> Iterator[int]:
        """Take the gradients, and yield the number of the case in hand."""
        count = len(self.surrogates)
        differentiated = np.linspace(0, count - 1, min(count, DIFFERENTIATED_CASES)).astype(int)
        for index, surrogate in enumerate(self.surrogates):
            if index in differentiated and not self.quantities.obstacle:
                with about_case(index):
                    yield from (index for _ in self.quantities.differentiate(surrogate))
            if self.has_gradients and not self.obstacle:
                try:
                    yield from (index for _ in self._differentiate(surrogate))
                except (ModelError, RequestError, SolverError) as error:
                    self.obstacle = str(error)

    @property
    def has_gradients(self) -> bool:
        first = self.surrogates[0]
        return first.problem.has_tangents and not isinstance(first, SavedPredictions)

    def _score(self, surrogate: Surrogate) -> None:
        problem, space = surrogate.problem, _points_of(surrogate)
        model, true = _outputs_of(surrogate)
        if len(space.scale) != len((usual := _points_of(self.surrogates[0])).scale):
            raise RequestError(
                f"the output has {len(space.scale)} components, and in case 0 {len(usual.scale)}"
            )
        self.scores.append(scores_of(space, model, true))
        self.vrmse.append(float(vrmse(space, model[None], true[None])[0]))
        self.quantities.add_outputs(space, problem.cases, model[None], true[None])
        if self.shared is not None:
            self.shared = [*self.shared, (model, true)] if space == usual else None

    def _differentiate(self, surrogate: Surrogate) -> Iterator[None]:
        """Both pull the true output's anomaly, at the case itself: a displaced mesh may be none."""
        for view in surrogate.views():
            view = view.on(view.problem.scoring_every_channel())
            problem, found = view.problem, self.gradients.setdefault(view.problem.cases.varied, [])
            state = problem.cases[0]
            if len(found) >= states_for(0, has_reverse_mode=True):
                continue
            true = problem.true_tangents(0, state, 0, 1)[0]
            if len(found) < states_for(state.size, has_reverse_mode=true.has_reverse_mode):
                seed = problem.codomain.anomalies(true.output[None])
                seed = seed if seed.any() else np.ones(seed.shape)
                own, exact = (
                    each.pull(seed)[0] for each in (view.step([0]).linearize(state), true)
                )
                found.append((own, exact))
            yield None

    def errors(self) -> tuple[Array, str]:
        """Each case's error in each channel, and what it is set against."""
        if not self.shared or len(self.shared) < LEAST_CASES:
            return errors_of(self.scores), _IN_SPACE
        model, true = np.swapaxes(self.shared, 0, 1)
        space = _points_of(self.surrogates[0]).fitted([true])
        yardsticks = Variation(space, true).yardsticks(true)
        return anomaly_errors(
            parts_of(space, model - true), yardsticks
        ), "how they vary from case to case"


def _points_of(surrogate: Surrogate) -> Space:
    """The space of a case's output, with no scale: that of one case would not fit the next."""
    return surrogate.problem.spaces.unfitted.output_space


def _outputs_of(surrogate: Surrogate) -> tuple[State, State]:
    model = surrogate.step([0])(surrogate.problem.cases.stack())[0]
    if not np.isfinite(_points_of(surrogate).filled(model)).all():
        raise NotFiniteError("the model returned NaN or infinity")
    return model, surrogate.problem.true_output([0])[0]


def _graded_gradients(found: CaseMeasurements) -> Graded:
    if not found.has_gradients:
        return Graded(None, "It takes the model itself, and a solver as `truth`.")
    errors = {name: _gradient_error(pairs) for name, pairs in found.gradients.items() if pairs}
    errors = {name: error for name, error in errors.items() if not np.isnan(error)}
    name = max(errors, key=errors.__getitem__, default=None)
    grade = grade_of(errors[name], GOOD, FAIR_GRADIENT) if errors else None
    if found.obstacle and grade in (None, "good"):
        return Graded(None, f"Its gradient could not be compared: {found.obstacle}.")
    if not grade:
        return Graded(None, "The true gradient is zero, so there is nothing to compare.")
    what = f"Its gradient with respect to {name}" if name else "Its gradient"
    advice = None, "Add the error of the solver's derivatives to its loss."
    return Graded(
        grade,
        f"{what} is {percent(errors[name])} off.",
        {"gradient_error": errors[name]},
        lambda: advice,
    )


def _gradient_error(pairs: list[tuple[State, State]]) -> float:
    """The mean relative error. A few numbers are taken over all cases, as one may be near zero."""
    apart = np.array([np.linalg.norm(own - exact) for own, exact in pairs])
    sizes = np.array([np.linalg.norm(exact) for _, exact in pairs])
    if not sizes.any():
        return np.nan
    if len({exact.shape for _, exact in pairs}) == 1:
        return float(np.linalg.norm(apart) / np.linalg.norm(sizes))
    return float((apart[sizes > 0] / sizes[sizes > 0]).mean())


def card_of_cases(found: CaseMeasurements) -> Assessment:
    surrogates, first = found.surrogates, found.surrogates[0]
    errors, yardstick = found.errors()
    broken = violations_of(found.scores, bounds_of(first.problem, found.settings.bounds))
    graded = {
        "forecast": graded_outputs(
            errors, yardstick, {"vrmse": np.mean(found.vrmse)}, lambda: (None, MORE_TRAINING)
        ),
        "physics": graded_violations(
            broken, _points_of(first), lambda: (None, KEEPING[broken[0].law])
        ),
    }
    if "gradients" in found.uses and not found.unfinished:
        graded["gradients"] = _graded_gradients(found)
    graded = limited_by(found.quantities, graded, is_map=True)
    graded = {name: graded.get(name, NOT_REACHED) for name in found.uses}
    worst_errors = np.fmax.reduce(errors, axis=-1)
    sizes = [each.problem.cases.space.points for each in surrogates]
    rows = [
        {"run": case, "points": sizes[case], "anomaly_error": error}
        for case, error in enumerate(worst_errors)
    ]
    scalars = [each.problem.scalar_inputs() for each in surrogates]
    names = [name for name in scalars[0] if all(name in each for each in scalars)]
    runs, inputs = with_inputs(
        rows, {name: np.concatenate([each[name] for each in scalars]) for name in names}
    )
    worst = int(np.nan_to_num(worst_errors).argmax())
    parts = {
        "scores": {name: value for each in graded.values() for name, value in each.scores.items()},
        "quantities": sections_of(found.quantities),
        "worst_output": _drawn(surrogates[worst], errors[worst]),
    }
    notes = [*first.problem.cases.notes]
    if found.quantities.obstacle:
        notes.append(f"The quantities have no derivatives: {found.quantities.obstacle}.")
    notes.append("An audit needs one space. For a case on a mesh, audit `problem.subset([case])`.")
    return Assessment(
        title=title_of(first, len(surrogates)),
        read=f"Read as {plural(len(surrogates), 'case')} with their own points, from "
        f"{min(sizes):,} to {max(sizes):,} in each.",
        rules=RULES,
        partial=bool(found.unfinished),
        uses={name: each.use() for name, each in graded.items()},
        trust=where_to_trust(runs, inputs, "case"),
        notes=notes,
        settings=found.settings.given(),
        fixed=_recorded(surrogates),
        models={first.model.metadata.name: first.model.metadata.sha256},
        audit=None,
        runs=runs,
        inputs=inputs,
        **plain(parts),
    )


def _drawn(surrogate: Surrogate, errors: Array) -> dict[str, Any] | None:
    """One case's outputs, unless they lie on a cloud of points, which has no picture."""
    space = _points_of(surrogate)
    if isinstance(space, Numbers) or (isinstance(space, Grid) and space.dimensions == 1):
        return None
    snapshots = Snapshots(space, space.default_basis)
    snapshots.add(0, *_outputs_of(surrogate))
    return snapshots.of_channel(int(np.nan_to_num(errors).argmax()))


def _recorded(surrogates: Sequence[Surrogate]) -> dict[str, Any]:
    """The fields that all cases share, and one hash for the arrays of them all."""
    records = [Record.of_surrogate(each, Focus()).withheld() for each in surrogates]
    arrays = [record.model_dump(mode="json", include={*_OF_ONE_CASE}) for record in records]
    digest = hashlib.sha256(json.dumps(arrays).encode()).hexdigest()[:24]
    return records[0].model_dump(mode="json", include={*_SHARED}) | {
        "horizon": 0.0,
        "inputs": f"sha256:{digest}",
    }
