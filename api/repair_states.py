"""The states that a user's module is trained on: the user's own, and those that its runs reach."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.arrays import Array, State
from ..core.operator import STATE, Inputs
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.user_arrays import as_array
from ..diagnostics.studies.trajectories import first_frames, model_side
from ..errors import ModelError, RequestError
from ..formats.state import BaseState
from ..models.external.wrappers import ContextModel, FixedOperator, as_declared
from ..models.training.fine_tuning import RepairSettings
from ..models.training.model_errors import Examples
from .preparing import setup_of
from .repair_loss import RepairLoss
from .subsets import arguments_at, fields_at

_DRAWN_STATES = 1000
# Each round makes up to this many runs, and keeps this many frames of each.
_RUNS, _FRAMES = 8, 8
# The first round comes before the model can forget, and the shortest repairs are spared it.
_FIRST_RUNS_AT, _STEPS_BETWEEN_RUNS = 10, 100
# The first round's steps. Later runs are longer, so that their cost keeps pace with the training.
_FIRST_STEPS, _MOST_STEPS = 50, 300
# A run is left once it is this many times as large as the largest of the first states.
_SANE = 3.0
_KEPT_VALUES = 2**24
# The share of a repair's time that one round may take.
_PATIENCE = 0.03


class TrainingSet:
    """The user's states and inputs, any part of which makes an audit."""

    def __init__(self, model: Any, given: Mapping[str, Any]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        if given.keys() & {"data", "outputs"}:
            raise RequestError(
                "repair teaches a solver's tangents, which data does not hold; give `truth`"
            )
        if not given.keys() & {"states", "inputs"}:
            if "equation" not in given:
                raise RequestError("repair needs `states` to train on, or a map's `inputs`")
            given["states"] = _DRAWN_STATES
        self._main = "states" if "states" in given else "inputs"
        self._given, self._model = given, model
        has_space = "space" in given or getattr(model, "space", None)
        states = given[self._main]
        is_array = not isinstance(states, int | str | BaseState | Mapping)
        if is_array and not (has_space or given.get("channels")):
            values = _array(states, self._main)  # a batch for an FNO has an axis for one channel
            given[self._main] = values[:, 0] if values.ndim > 2 and values.shape[1] == 1 else values
        self.whole = setup_of(given | {"model": self.declared(model)})

    def at(self, cases: Array) -> Inputs:
        return arguments_at(self.whole, cases)

    def fields(self, cases: Array, model: Any = None) -> dict[str, Any]:
        fields = self._given | fields_at(self.whole, cases, self._main)
        return fields | {"model": self.declared(self._model if model is None else model)}

    def declared(self, model: Any) -> Any:
        is_named = isinstance(self._given.get("inputs"), Mapping) and "prompt" not in self._given
        is_bare = not isinstance(model, ContextModel)
        return FixedOperator(model) if is_named and is_bare else as_declared(model)


class ReachedStates:
    """Frames of the model's own runs from the states of `setup`, with its weights of the moment.

    Training on the given states alone lets a model forget what comes later in a run, such as a
    shock, and never shows it where its own errors lead, such as to another mean.
    """

    def __init__(self, setup: Setup, rng: np.random.Generator, patience: float) -> None:
        """A round of runs is cut short after `patience` seconds."""
        self._patience = patience
        self._setup, self._rng, space = setup, rng, setup.domain
        with setup.running():
            self._prompt = prompt_of(setup)
        self._largest = _SANE * max(space.norms(space.anomalies(u)) for u in setup.sample)
        self._frames: list[tuple[int, State]] = []

    def __len__(self) -> int:
        return len(self._frames)

    def add_runs(self, steps_trained: int) -> None:
        setup, space = self._setup, self._setup.domain
        steps = int(np.clip(steps_trained, _FIRST_STEPS, _MOST_STEPS))
        kept = np.geomspace(2, steps, _FRAMES).round()
        cases = self._rng.permutation(len(setup.sample))[
            : np.clip(len(setup.sample) // _FRAMES, 1, _RUNS)
        ]
        is_sane, end = np.ones(len(cases), dtype=bool), time.perf_counter() + self._patience
        with setup.running(), np.errstate(all="ignore"), suppress(ModelError):
            # A new operator, since one that outlived a change of weights would take it for state.
            side = model_side(
                setup, setup.operator(self._prompt), cases, first_frames(setup, cases)
            )
            while side.steps < steps and is_sane.any() and side.advance():
                if side.steps in kept:
                    states = side.present(side.states)
                    is_sane &= space.norms(space.anomalies(states)) < self._largest
                    self._frames += zip(cases[is_sane], states[is_sane], strict=True)
                    if time.perf_counter() > end:
                        break
        del self._frames[: -max(_FRAMES, _KEPT_VALUES // space.size)]

    def draw(self, count: int) -> tuple[Array, Inputs]:
        """Their places, and each with whatever its run was told."""
        places = self._rng.integers(len(self), size=count)
        cases, states = zip(*(self._frames[place] for place in places), strict=True)
        told = arguments_at(self._setup, np.array(cases))
        return places, {**told, STATE: self._setup.grid.as_given(np.array(states))}

    def forget(self, places: Array) -> None:
        self._frames = [each for place, each in enumerate(self._frames) if place not in places]


class Batches:
    """The truth's answers for some of the cases, and for states that runs reach."""

    def __init__(
        self, data: TrainingSet, cases: Array, loss: RepairLoss, rng: np.random.Generator
    ) -> None:
        self._data, self._cases, self._loss, self._rng = data, cases, loss, rng
        self._reached: ReachedStates | None = None
        self._share, self._made = 0.0, 0

    def take_runs(self, starts: Setup, settings: RepairSettings) -> None:
        self._reached = ReachedStates(starts, self._rng, _PATIENCE * settings.seconds_left)
        self._share = settings.run_share

    def drawn(self, size: int) -> list[Examples]:
        self._made += 1
        if self._reached is not None and self._made % _STEPS_BETWEEN_RUNS == _FIRST_RUNS_AT:
            self._reached.add_runs(self._made)
        return self._examples(self._rng.choice(self._cases, size))

    def of_every_case(self) -> list[Examples]:
        if self._reached is not None:
            self._reached.add_runs(0)
        return self._examples(np.tile(self._cases, 3))

    def _examples(self, cases: Array) -> list[Examples]:
        given, reached = self._data.at(cases), self._reached
        if reached and (count := int(self._share * len(cases))):
            places, own = reached.draw(count)
            # An input with a single row serves every state.
            mixed = {
                name: np.concatenate([own[name], stack[count:]]) if len(stack) > 1 else stack
                for name, stack in given.items()
            }
            try:
                return self._loss.examples(mixed, self._rng)
            except Exception:  # a solver may refuse a state that only the model reaches
                reached.forget(places)
        return self._loss.examples(given, self._rng)


def _array(states: Any, field: str) -> np.ndarray:
    try:
        return as_array(states)
    except ValueError as error:
        raise RequestError(f"{field}: {error}") from None
