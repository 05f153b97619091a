"""Choosing the correction under which a model follows some true runs best, and stays bounded."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.basis import BasisName
from ...core.operator import Inputs, Operator, Tangent
from ...errors import RequestError
from ...models.external.correction import Correction
from ...problems.prompting import prompt_of
from ...problems.setup import Setup
from ..grades.motion import anomaly_errors, parts_of, yardsticks_of
from ..grades.stability import ROUGHER, Extent, Range, extent_of, is_still_growing
from ..grades.summary import summary_of
from ..studies.trajectories import Side, first_frames, model_side, plural, recorded_steps, true_side
from .filters import Envelope, Filter

_FEWEST_STEPS = 5
_MOST_RUNS, _SCORED_STEPS, _HELD_VALUES = 16, 100, 2**24
# A run this many half widths from the middle of the data's range is on its way to a blow-up.
_STRAYED = 3.0
# Ratios of errors: as good as the best, worth a change, and harm to a model that needs no cure.
_TIE, _WORTHWHILE, _HARM = 1.03, 0.95, 1.1
_FREE_TRIALS = 3
# No correction can improve on errors that are float32's rounding.
_EXACT = 1e-5


class Choice(NamedTuple):
    # None if nothing helps.
    correction: Correction | None
    filter_text: str = ""
    headroom: float = 1.0
    # Whether the model strays from the data's range when it runs without the ceiling.
    leans_on_ceiling: bool = False


def split(setup: Setup) -> tuple[Array, Array]:
    """The runs that choose, spread evenly in case they are sorted, and those that judge."""
    if (recorded := recorded_steps(setup.request, setup.framing)) is not None:
        _check_length(recorded, setup)
    if (count := len(setup.sample)) < 2:
        raise RequestError(
            "stabilize needs 2 runs or more, since some choose the correction and the others judge "
            "it; cut one long run into pieces, as in `run[:200].reshape(4, 50, *run.shape[1:])`"
        )
    choosing = np.arange(size := min(count // 2, _MOST_RUNS)) * count // size
    return choosing, np.setdiff1d(np.arange(count), choosing)


def _check_length(steps: int, setup: Setup, why: str = "") -> None:
    if steps < _FEWEST_STEPS:
        read = f" after the {setup.framing.reads} frames of the model's history"
        raise RequestError(
            f"stabilize needs runs of {_FEWEST_STEPS} steps or more, and these have "
            f"{plural(steps)}{read * (setup.framing.reads > 1)}{why}"
        )


def choose(setup: Setup, cases: Array, steps: int, free_steps: int, ceiling: bool | None) -> Choice:
    trials = _Trials(setup, cases, steps, free_steps)
    envelope = Envelope(setup.domain, _basis_name(setup), trials.runs, trials.summary)
    plain, strays = trials.errors(None), trials.strays(None)
    has_ceiling = strays if ceiling is None else ceiling
    if plain.mean() < _EXACT and not (strays or has_ceiling):
        return Choice(None)
    base = replace(
        envelope.blank,
        ceilings=envelope.ceilings if has_ceiling else None,
        keeps_mean=envelope.conserved if envelope.conserved.any() else None,
    )
    scored: list[tuple[float, Filter]] = []
    best, late = np.inf, slice(len(plain) // 5, None)
    for each in envelope.filters():
        errors = trials.errors(replace(base, gains=each.gains), give_up_at=_TIE * best)
        if strays or (errors[late] <= _HARM * plain[late]).all():
            scored.append((float(errors.mean()), each))
            best = min(best, scored[-1][0])
    if not (strays or has_ceiling or best < _WORTHWHILE * plain.mean()):
        return Choice(None)
    # Of filters that forecast equally well, the strongest leaves the least room for growth.
    tied = sorted(
        (each for score, each in scored if score <= _TIE * best), key=lambda each: each.mean_gain
    ) or [Filter(None)]
    for each in tied[:_FREE_TRIALS]:
        if not trials.strays(replace(base, gains=each.gains, ceilings=None)):
            return Choice(replace(base, gains=each.gains), each.text, envelope.headroom)
    if has_ceiling or strays and best < _WORTHWHILE * plain.mean():
        return Choice(
            replace(base, gains=tied[0].gains), tied[0].text, envelope.headroom, has_ceiling
        )
    return Choice(None)


def _basis_name(setup: Setup) -> BasisName:
    """A pod basis has no fine waves to cut."""
    name = setup.weighting.basis_name
    return setup.domain.default_basis if name == "pod" else name


class _Trials:
    """The model's runs, with and without a correction, from the starts of a few true runs."""

    def __init__(self, setup: Setup, cases: Array, steps: int, free_steps: int) -> None:
        space = setup.domain
        steps = min(steps, max(_HELD_VALUES // space.size, _FEWEST_STEPS))
        self._cases = cases = cases[: max(1, _HELD_VALUES // (steps * space.size))]
        self._setup = setup
        self._model, self._first = setup.operator(prompt_of(setup)), first_frames(setup, cases)
        truth = true_side(setup, cases, self._first)
        frames = [truth.states]
        while truth.steps < steps and truth.advance():
            frames.append(truth.states)
        _check_length(truth.steps, setup, f"; the truth {truth.ended}" * bool(truth.ended))
        self.runs = np.stack(frames, axis=1)
        self.summary = summary = summary_of(space, self.runs)
        if not summary.motion.moves.any():
            raise RequestError("the true runs stay at rest, so they show nothing to stabilize by")
        self._yardsticks = yardsticks_of(space, summary.motion)
        forced = setup.inputs.frames - setup.framing.reads + 1
        self._free_steps = int(min(free_steps, forced))

    def errors(self, correction: Correction | None, give_up_at: float = np.inf) -> Array:
        """At each step, the mean over the runs of the worst channel's error, capped at 1."""
        side, space = self._side(correction), self._setup.domain
        errors = np.ones(min(self.runs.shape[1] - 1, _SCORED_STEPS))
        while errors[: side.steps].sum() <= give_up_at * len(errors) and side.steps < len(errors):
            if not _advance(side):
                break
            apart = parts_of(space, side.present(side.states) - self.runs[:, side.steps])
            each = np.fmax.reduce(anomaly_errors(apart, self._yardsticks), axis=1)
            errors[side.steps - 1] = each.clip(max=1).mean()
        return errors

    def strays(self, correction: Correction | None) -> bool:
        """Past the end of true runs that still grew, the limits go on growing as those did."""
        side, space, true = self._side(correction), self._setup.domain, self.summary.extent
        data, frames, rates = Range.of(space, true), self.runs.shape[1], np.zeros(2)
        if is_still_growing(space, true, self._free_steps):
            early = Range.of(space, Extent(*(each[: frames // 2 + 1] for each in true)))
            growth = np.max([data.width / early.width, data.roughness / early.roughness], axis=1)
            rates = np.log(growth) / (frames // 2)
        while side.steps < self._free_steps:
            if not _advance(side):
                return True
            extent = extent_of(space, side.present(side.states))
            excess = data.reach(extent).max() / _STRAYED, data.rougher(extent).max() / ROUGHER
            if (np.log(np.maximum(excess, 1)) > rates * max(side.steps - frames, 0)).any():
                return True
        return False

    def _side(self, correction: Correction | None) -> Side:
        setup, model = self._setup, self._model
        if correction:
            model = _Corrected(model, correction)
        return model_side(setup, model, self._cases, self._first)


def _advance(side: Side) -> bool:
    with np.errstate(all="ignore"):
        return side.advance()


@dataclass
class _Corrected(Operator):
    """For runs alone. The trials share one model, whose way of calling is found only once."""

    model: Operator
    correction: Correction

    def __post_init__(self) -> None:
        super().__init__(self.model.domain)

    def with_inputs(self, inputs: Inputs) -> Operator:
        return replace(self, model=self.model.with_inputs(inputs))

    def __call__(self, states: States) -> States:
        outputs, fields = self.model(states), (len(self.domain.scale), self.domain.points)
        before, after = (each.reshape(len(states), -1, *fields) for each in (states, outputs))
        return np.reshape(self.correction(before[:, -1:], after), outputs.shape)

    def linearize(self, state: State) -> Tangent:
        raise NotImplementedError
