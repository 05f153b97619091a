"""A request made real: its states, its basis, and the model and the truth as operators."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Eta, State, States
from ...core.basis import Basis, PodBasis
from ...core.grid import as_product
from ...core.operator import Operator
from ...core.scaling import ScaledOperator, as_factor, by_channel
from ...core.spectrum import DataSpectrum
from ...core.stepping import Lead
from ...errors import NotFiniteError, RequestError
from ...models.architectures import Options
from ...models.model import Model
from ...models.prompts import NO_PROMPT, Prompt, Stream, misleading_outputs
from ...solvers.fourier import highest_mode
from ...solvers.registry import get_equation
from .request import ResolvedRequest
from .sample import Sample, given_sample
from .truth import EquationTruth

_BATCH_VALUES = 2**16


@dataclass
class Setup:
    """What audits and studies start from.

    With channels, `states()`, `truth` and `operator()` are in units of each channel's RMS, and
    `unit` multiplies them back.
    """

    request: ResolvedRequest
    model: Model
    own_truth: Model | None = None
    device: str = "auto"
    # The gradient of what the adjoint study differentiates, in the user's units.
    objective_gradient: Callable[[State], State] | None = None

    def __post_init__(self) -> None:
        request, card = self.request, self.model.card
        self.grid, self.history = request.grid, card.history
        self.equation = get_equation(request.equation) if request.equation else None
        self.options = card.options.model_validate(request.model_extra)
        self.assumptions = [_assumed(name, getattr(request, name)) for name in request.assumed]
        self.raw_truth = self.truth_at(request.eta)
        self.sample = given_sample(request) or Sample(self._made_states(), self.grid)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Users' modules are in eval mode inside this, and as they were after it."""
        with ExitStack() as stack:
            for model in filter(None, (self.model, self.own_truth)):
                stack.enter_context(model.running())
            yield

    def truth_at(self, eta: Eta | None) -> Operator:
        """In the user's units."""
        if self.own_truth:
            return self.own_truth.operator(self.grid, NO_PROMPT, Options(), eta)
        assert self.equation and eta is not None
        return EquationTruth(self.equation, self.grid, eta, self.request.horizon, self.device)

    @cached_property
    def truth(self) -> Operator:
        return self.scaled(self.raw_truth)

    def operator(self, prompt: Prompt, eta: Eta | None = None) -> Operator:
        eta = self.request.eta if eta is None else eta
        return self.scaled(self.model.operator(self.grid, prompt, self.options, eta))

    def scaled(self, operator: Operator) -> Operator:
        return ScaledOperator(operator, self.unit) if self.grid.channels else operator

    def states(self) -> Iterator[State]:
        return (state / self.unit for state in self.sample)

    def lead(self, state: State) -> Lead:
        return Lead.of(self.truth, state, self.history)

    @cached_property
    def unit(self) -> Array:
        if not self.grid.channels:
            return np.array(1.0)
        squares = sum((by_channel(u, self.grid) ** 2).mean(axis=1) for u in self._with_outputs())
        sizes = np.sqrt(squares / (2 * len(self.sample)))
        return as_factor(np.where(sizes > 1e-14 * sizes.max(), sizes, sizes.max() or 1), self.grid)

    @property
    def axes(self) -> list[Array]:
        """Between walls, the points are the centres of the cells."""
        between_walls = self.request.basis in ("sine", "cosine")
        return [axis + between_walls * axis[1] / 2 for axis in self.grid.axes()]

    @cached_property
    def basis(self) -> Basis:
        request = self.request
        if request.basis != "pod":
            return Basis.on(self.grid, request.basis)
        if not (basis := PodBasis(self.grid, np.array([*self.states()]))):
            raise RequestError("the states are all zero, so they have no pod basis")
        return basis

    @cached_property
    def spectrum(self) -> DataSpectrum:
        request, equation = self.request, self.equation
        if request.states is not None:
            states: Any = (state / self.unit for state in self._with_outputs())
        elif equation:
            bandwidth = min(equation.default_bandwidth, highest_mode(min(self.grid.shape)))
            states = equation.typical_states(self.grid, request.eta, bandwidth) / self.unit
        else:
            states = self.states()
        spectrum = DataSpectrum.of(self.basis, states)
        if spectrum.amplitudes[self.basis.shells > 0].any():
            return spectrum
        self.assumptions.append("The state is constant, so errors are weighted as for smooth data.")
        return DataSpectrum.smooth(self.basis, request.modes)

    @property
    def seeds(self) -> range:
        request = self.request
        count = request.contexts if prompts_differ(request, self.model.card.uses_prompt) else 1
        return range(request.seed, request.seed + count)

    def prompt(self, seed: int) -> Prompt:
        """In the user's units."""
        request = self.request
        if not self.model.card.uses_prompt:
            return NO_PROMPT
        level, kind = request.corruption, request.corruption_kind
        if request.prompt:
            u, v = (np.array(side.values[: request.demos], dtype=float) for side in request.prompt)
        else:
            u, v = self._draw(Stream.DEMOS.seeded(seed), request.demos, like_data=True), None
        if level and kind != "noise":
            assert request.eta is not None and self.trained_range
            v = misleading_outputs(
                lambda states, eta: self.truth_at(eta)(states),
                *(u, request.eta, self.trained_range),
                kind=kind,
                level=level,
                seed=seed,
            )
        prompt = Prompt.of(u, _finite(self.raw_truth(u) if v is None else v, "a demo"))
        if level and kind == "noise":
            return prompt.with_noise(level, seed, on_inputs=self.options.noise_on_inputs)
        return prompt

    @property
    def trained_range(self) -> tuple[float, float] | None:
        usual = self.equation.parameter.trained if self.equation else None
        return self.model.card.trained_range or usual

    def _with_outputs(self) -> Iterator[State]:
        """Each state and its true output, in the user's units."""
        size = max(1, _BATCH_VALUES // self.grid.size // 16)
        for start in range(0, len(self.sample), size):
            indices = range(start, min(start + size, len(self.sample)))
            states = np.array([self.sample[index] for index in indices])
            for index, state, output in zip(indices, states, self.raw_truth(states), strict=True):
                yield from (state, _finite(output, f"state {index}"))

    def _made_states(self) -> States:
        request = self.request
        if self.equation and request.base in self.equation.base_states:
            return self.equation.named_state(str(request.base), self.grid, request.eta)[None]
        return self._draw(Stream.QUERIES.seeded(request.base_seed), request.states or 1)

    def _draw(self, rng: np.random.Generator, count: int, *, like_data: bool = False) -> States:
        request = self.request
        if self.equation:
            return self.equation.draw_states(rng, count, self.grid, request.eta, request.bandwidth)
        if like_data:
            note = "The demos are random states with your data's spectrum; give yours as `prompt`."
            states = self.spectrum.draw(rng, count) * self.unit
        else:
            note = "The states are smooth random fields of RMS 0.6; give your own as `states`."
            basis = Basis.on(self.grid, "fourier" if request.basis == "pod" else request.basis)
            states = DataSpectrum.smooth(basis, request.bandwidth).draw(rng, count)
        self.assumptions += [note] * (note not in self.assumptions)
        return np.asarray(states)


def prompts_differ(request: ResolvedRequest, uses_prompt: bool) -> bool:
    """Whether another seed gives another prompt, and so whether `contexts` has a spread."""
    drawn_corruption = request.corruption > 0 and request.corruption_kind != "mismatch"
    return uses_prompt and (not request.prompt or drawn_corruption)


def _assumed(name: str, value: Any) -> str:
    shown = as_product(value)
    what = "a step of" if name == "horizon" else "a domain of length"
    return f"The model is taken to be for {what} {shown}, the default; if it is not, give `{name}`."


def _finite(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise NotFiniteError(f"the truth returned NaN or infinity for {what}")
    return values
