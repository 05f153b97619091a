"""A request made real: its test set, its spaces, and the model and the truth as operators."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Eta, State, States
from ...core.grid import Grid, Numbers, as_product
from ...core.operator import STATE, Inputs, Operator, Tangent
from ...core.scaling import StandardOperator
from ...core.space import Space
from ...core.spectrum import DataSpectrum
from ...core.stepping import Framing, History
from ...errors import NotFiniteError
from ...models.architectures import Options
from ...models.model import Model
from ...models.prompts import NO_PROMPT, Prompt, Stream
from ...models.signature import Signature
from ...solvers.registry import get_equation
from ..grades.motion import LEAST_CASES, Cases
from . import limits
from .recorded import CASE, STEP, Recorded
from .remembered import Remembered
from .request import ResolvedRequest
from .sample import InputSample, NamedInputs, RunSample, Sample, given_sample, stored_values
from .sources import has_state, main_argument
from .spaces import Flattened, declared_for, declared_space, output_space, plain_space
from .truth import EquationTruth
from .user_arrays import UserArray, as_floats
from .weighting import Weighting

# True outputs of up to this many values are kept, and not asked for again.
_KEPT_VALUES = 2**24


@dataclass
class Setup:
    """What audits and studies start from. One argument varies: the state, or a named input.

    A *case* is the index of one member of the test set. States are in the user's units, and the
    tangents of `truth` and `operator()` in the standard coordinates of `domain` and `codomain`.
    """

    request: ResolvedRequest
    model: Model
    own_truth: Model | None = None
    device: str = "auto"
    # The gradient of what the adjoint study differentiates, in the user's units.
    objective_gradient: Callable[[State], State] | None = None

    def __post_init__(self) -> None:
        request, card, fields = self.request, self.model.metadata, vars(self.request)
        is_ours = request.equation and (request.has_solver or request.data is None)
        self.equation = get_equation(request.equation or "") if is_ours else None
        self.options = card.options.model_validate(request.model_extra)
        self.assumptions = [_assumed(name, getattr(request, name)) for name in request.assumed]
        self.varied, self.framing = main_argument(fields), card.framing
        self.is_stepper = request.horizon > 0
        # The stepper that this is a view of, with one of its inputs varying in place of its state.
        self._stepper: Setup | None = None
        space = self._main_space()
        limits.check_values(fields, space.mask)
        sample = given_sample(request, space, self.framing.window) if has_state(fields) else None
        frames = sample.frame_count if isinstance(sample, RunSample) else None
        self.inputs = NamedInputs(request, self._declared("space"), space, frames)
        if self.varied != STATE:
            rows = np.arange(request.source.count)
            sample = InputSample(self.inputs, self.varied, rows, 0 * rows)
        self.sample: Sample = sample or Sample(space.as_given(self._made_states(space)), space)

    def varying(self, name: str) -> "Setup":
        """The same problem, as a map from one of its named inputs."""
        if name == self.varied:
            return self
        other = self._sharing()
        rows, frames = self.sample.rows(range(len(self.sample)))
        other.sample = InputSample(self.inputs, name, rows, frames + self.framing.reads - 1)
        other.varied, other.framing, other.is_stepper = name, Framing(), False
        other._stepper = self if self.varied == STATE else None
        vars(other)["codomain"] = self.codomain
        if self.is_map:
            vars(other)["cases"] = self.cases
        return other

    def views(self) -> list["Setup"]:
        """One for each argument that can be differentiated, the main one first."""
        return [*map(self.varying, dict.fromkeys([self.varied, *self.inputs.differentiated]))]

    def scalar_inputs(self) -> dict[str, Array]:
        """Each input that is one number for each case. A short vector counts as several."""
        cases, stacks = np.arange(len(self.sample)), {}
        if not self.is_stepper and self.varied == STATE and isinstance(self.grid, Numbers):
            stacks["input"] = self.sample.stack(cases)
        for name in self.inputs:
            if isinstance(self.inputs.spaces[name], Numbers) and self.inputs.is_steady(name):
                stacks[name] = self.inputs.values(name, *self.sample.rows(cases))
        return {
            label: values
            for name, stack in stacks.items()
            for label, values in numbered(name, stack.reshape(len(cases), -1).T).items()
        }

    def as_asked(self) -> "Setup":
        """With the input varying that the request names, if it names one."""
        return self.varying(self.request.varied or self.varied)

    def from_the_start(self, firsts: Sequence[int] | Array = (0,)) -> "Setup":
        """For runs: with a data set, these frames of each run in place of some from all over it."""
        if not isinstance(self.sample, RunSample):
            return self
        other = self._sharing(
            "domain", "codomain", "weighting", *["truth"] * self.request.has_solver
        )
        other.sample = self.sample.from_the_start(self.request.states, np.array(firsts))
        return other

    def first(self, count: int) -> "Setup":
        """With only the first states, which are still measured in the units of them all."""
        other = self._sharing("domain", "codomain", "weighting", "truth")
        other.sample = self.sample.first(count)
        if self.is_map:
            vars(other)["cases"] = self.cases
        return other

    def remembering(self) -> "Setup":
        """For work that follows the same true runs several times."""
        other = self._sharing("domain", "codomain", "weighting", "_kept_outputs")
        vars(other)["truth"] = Remembered(self.truth) if self.request.has_solver else other.truth
        return other

    def scoring_every_channel(self) -> "Setup":
        """For a Jacobian in the user's units, where a constant channel is like any other."""
        other = self._sharing()
        domain = self.domain.with_every_channel_scored()
        codomain = domain if self.is_stepper else self.codomain.with_every_channel_scored()
        vars(other).update(domain=domain, codomain=codomain)
        return other

    def _sharing(self, *kept: str) -> "Setup":
        other = copy.copy(self)
        for name, member in vars(Setup).items():
            if isinstance(member, cached_property):
                vars(other).pop(name, None)
        vars(other).update({name: getattr(self, name) for name in kept})
        return other

    @contextmanager
    def running(self) -> Iterator[None]:
        """Users' modules are in eval mode inside this, and as they were after it."""
        with ExitStack() as stack:
            for model in filter(None, (self.model, self.own_truth)):
                stack.enter_context(model.running())
            yield

    # Spaces

    def _declared(self, field: str) -> Any:
        owners = (self.request, self.model, self.own_truth)
        return next(filter(None, (getattr(owner, field, None) for owner in owners)), None)

    def _main_space(self) -> Space:
        request, source = self.request, self.request.source
        if declared := declared_for(self._declared("space"), self.varied):
            if isinstance(declared, Grid):
                declared = Grid(declared.shape, request.length, mask=declared.mask)
            if source.shape is None:
                return declared.with_channels(request.channels)
            return declared_space(declared, source.shape, "a state", is_complex=source.is_complex)
        if self.is_stepper or request.equation or source.shape is None:
            return request.grid
        plain = plain_space(source.shape, request.channels, is_complex=source.is_complex)
        return request.grid if request.n and not isinstance(plain, Flattened) else plain

    @cached_property
    def domain(self) -> Space:
        """With the test set's centre and scale."""
        sample = self.sample
        has_outputs = self.is_stepper and sample.space.channels and self.has_truth
        states = map(sample.stack, sample.batches())
        return sample.space.fitted(states, self.true_outputs() if has_outputs else ())

    @cached_property
    def codomain(self) -> Space:
        return self.domain if self.is_stepper else self._output_points.fitted(self.true_outputs())

    @property
    def grid(self) -> Space:
        """The domain, without a pass over the test set."""
        return self.sample.space

    @cached_property
    def _output_points(self) -> Space:
        if self.is_stepper or not (self.own_truth or self.request.outputs is not None):
            return self.grid if self.is_stepper else copy.copy(self.grid)
        like, declared = [self.grid, *self.inputs.spaces.values()], self._declared("space")
        like += [*declared.values()] if isinstance(declared, Mapping) else []
        if self.own_truth:
            blind = self._mapping(
                self.own_truth, Signature(self.grid, None, self.varied), NO_PROMPT, self.request.eta
            )
            first = blind.with_inputs(self._told([0], 0))(self.sample.stack([0]))[0]
        else:
            first = self._given_outputs[0]
        return output_space(self._declared("output_space"), like, np.asarray(first))

    @cached_property
    def weighting(self) -> Weighting:
        with_outputs = self.is_stepper and self.has_truth
        return Weighting(
            self.request,
            self.equation,
            self.sample,
            (self.domain, self.codomain),
            self.true_outputs,
            self.assumptions,
            is_main=self.varied == main_argument(vars(self.request)),
            outputs_are_states=with_outputs,
        )

    @property
    def spectrum(self) -> DataSpectrum:
        return self.weighting.spectrum

    # The truth

    @property
    def has_truth(self) -> bool:
        request = self.request
        return request.has_solver or request.data is not None or request.outputs is not None

    @cached_property
    def truth(self) -> Operator:
        return self.truth_at(self.request.eta)

    def truth_at(self, eta: Eta | None) -> Operator:
        spaces = self.domain, self.codomain
        return StandardOperator(self._true_operator(*spaces, eta), *spaces)

    def unscaled_truth(self) -> Operator:
        """For outputs alone, without the pass over the test set that fits the spaces."""
        return self._true_operator(self.grid, self._output_points, self.request.eta)

    def _true_operator(self, domain: Space, codomain: Space, eta: Eta | None) -> Operator:
        if self.own_truth:
            return self._mapping(
                self.own_truth, Signature(domain, codomain, self.varied), NO_PROMPT, eta
            )
        if not self.request.has_solver:
            return Recorded(domain, codomain, self._recorded_output)
        assert self.equation and eta is not None
        return EquationTruth(
            self.equation, self.request.grid, eta, self.request.horizon, self.device
        )

    def true_step(
        self, cases: Any, step: int = 0, truth: Operator | None = None, noise: Inputs | None = None
    ) -> Operator:
        """The truth, told what goes with these cases `step` steps after their states."""
        cases, truth = np.asarray(cases), truth or self.truth
        if not self.request.has_solver:
            return truth.with_inputs({CASE: cases, STEP: 0 * cases + step})
        return truth.with_inputs({**self._told(cases, step), **(noise or {})})

    def true_steps(
        self, case: int, state: State, start: int, count: int, truth: Operator | None = None
    ) -> list[Tangent]:
        """The tangents along the truth's own run, from its step number `start`."""
        steps: list[Tangent] = []
        for step in range(start, start + count):
            operator = self.true_step([case], step, truth)
            steps.append(operator.linearize(steps[-1].output if steps else state))
        return steps

    def history(
        self, case: int, state: State | None = None, truth: Operator | None = None
    ) -> History:
        state = self.sample[case] if state is None else state
        steps = self.true_steps(case, state, 0, self.framing.reads - 1, truth)
        return History.of(state, steps, stacked=bool(self.framing.history))

    def true_frames(
        self, cases: Any, states: States, count: int, truth: Operator | None = None
    ) -> Array:
        """Each state and its next `count` ones, without their tangents."""
        frames = [states]
        for step in range(count):
            frames.append(self.true_step(cases, step, truth)(frames[-1]))
        return np.stack(frames, axis=1)

    def true_outputs(self) -> Iterator[States]:
        """For each batch of the sample."""
        if self._kept_outputs:
            yield from self._kept_outputs
            return
        points, outputs = self._output_points, []
        truth = self.unscaled_truth()
        for cases in self.sample.batches():
            stack = self.true_step(cases, 0, truth)(self.sample.stack(cases))
            for case, output in zip(cases, stack, strict=True):
                finite(points.filled(output), f"state {case}")
            if len(self.sample) * points.size <= _KEPT_VALUES:
                outputs.append(stack)
            yield stack
        self._kept_outputs.extend(outputs)

    @property
    def is_map(self) -> bool:
        """False also for a view of a step in time."""
        return not self.request.horizon

    @cached_property
    def cases(self) -> Cases:
        """How a map's true outputs vary, from as many as can be held."""
        most = max(LEAST_CASES, _KEPT_VALUES // self.codomain.size)
        if len(self.sample) <= most:
            return Cases(self.codomain, np.concatenate([*self.true_outputs()]))
        some = np.arange(most) * len(self.sample) // most
        return Cases(self.codomain, self.true_step(some)(self.sample.stack(some)))

    @cached_property
    def _kept_outputs(self) -> list[States]:
        return []

    @property
    def _given_outputs(self) -> Any:
        outputs: Any = self.request.outputs
        return stored_values(outputs) if isinstance(outputs, str) else outputs.values

    def _recorded_output(self, case: int, step: int) -> State:
        if self._stepper:
            return self._stepper._recorded_output(case, self._stepper.framing.reads - 1)
        if isinstance(self.sample, RunSample):
            return self.sample.frames(case, step + 1, step + 2)[0]
        points = self._output_points
        values = as_floats(self._given_outputs[case]).reshape(points.given_shape)
        UserArray(values).check_finite(f"outputs: in output {case}", points.mask)
        return np.asarray(points.from_given(values))

    # The model

    def operator(self, prompt: Prompt, eta: Eta | None = None) -> Operator:
        eta = self.request.eta if eta is None else eta
        predicts = self._stepper and self._stepper.framing.predicts
        framing = Framing(predicts=predicts) if predicts else self.framing
        signature = Signature(self.domain, self.codomain, self.varied, framing, bool(predicts))
        operator = self._mapping(self.model, signature, prompt, eta)
        return StandardOperator(operator, self.domain, self.codomain)

    def model_step(
        self, operator: Operator, cases: Any, step: int = 0, noise: Inputs | None = None
    ) -> Operator:
        """The model, told what goes with the newest frame that it reads at its step `step`."""
        told = self._told(cases, step + self.framing.reads - 1, whole_history=True)
        return operator.with_inputs({**told, **(noise or {})})

    def _mapping(
        self, owner: Model, signature: Signature, prompt: Prompt, eta: Eta | None
    ) -> Operator:
        is_told = owner.metadata.receives_eta(
            [*self.inputs], has_state=has_state(vars(self.request))
        )
        is_users = (
            owner.metadata.source == "code" and owner.metadata.architecture == "fixed_operator"
        )
        options = self.options if owner is self.model else Options()
        return owner.mapping(signature, prompt, options, eta if is_told or not is_users else None)

    def _told(self, cases: Any, step: int, *, whole_history: bool = False) -> Inputs:
        if not self.inputs:
            return {}
        if not (stepper := self._stepper):
            rows, frames = self.sample.rows(cases)
            return self.inputs.at(rows, frames + step, without=self.varied)
        earlier = stepper.framing.reads - 1
        history = stepper.true_frames(cases, stepper.sample.stack(cases), earlier)
        state = history if whole_history and stepper.framing.history else history[:, -1]
        held = {**stepper._told(cases, earlier), STATE: stepper.grid.as_given(state)}
        return {name: values for name, values in held.items() if name != self.varied}

    # States that nobody gave

    def _made_states(self, space: Space) -> States:
        request = self.request
        if self.equation and request.base in self.equation.base_states:
            return self.equation.named_state(str(request.base), request.grid, request.eta)[None]
        rng, count = Stream.QUERIES.seeded(request.base_seed), request.states or 1
        if self.equation:
            return self.equation.draw_states(
                rng, count, request.grid, request.eta, request.bandwidth
            )
        self.assumptions.append(
            "The states are smooth random fields of RMS 0.6; give your own as `states`."
        )
        basis = space.basis(None if request.basis == "pod" else request.basis)
        return space.physical(DataSpectrum.smooth(basis, request.bandwidth).draw(rng, count))


def numbered(name: str, rows: Array) -> dict[str, Array]:
    """Each row under a name of its own: `nu`, or `shape_0`, `shape_1` and so on."""
    return {name if len(rows) == 1 else f"{name}_{i}": row for i, row in enumerate(rows)}


def _assumed(name: str, value: Any) -> str:
    shown = as_product(value)
    what = "a step of" if name == "horizon" else "a domain of length"
    return f"The model is taken to be for {what} {shown}, the default; if it is not, give `{name}`."


def finite(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NotFiniteError(f"the truth returned NaN or infinity for {what}")
    return values
