"""The gradient, with respect to the first state, of a number that is made from a later one."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array, State, States, norms
from ...core.operator import Operator, Tangent
from ...core.tensors import beside, to_device, to_numpy
from ...errors import ModelError, RequestError
from ...models.prompts import Stream
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ...problems.trajectory import Trajectory
from ..stored_choices import stored_guess

# The misfit's gradient is taken at a state plus this share of another one's anomaly.
DISPLACEMENT = 0.3
_MAX_JACOBIAN_VALUES = 2**26
# An input that is the same in every case moves by this share of its scale.
_NUDGE = 0.1

# The objective's gradient in standard coordinates, from a step's number and its state.
Seed: TypeAlias = Callable[[int, State], State]


class Start(NamedTuple):
    """Some runs, and the derivative of each first window with respect to the state it came from."""

    run: Trajectory
    tangents: list[Tangent]
    # For a model with a hidden state: each run of so many steps, as a function of its first state.
    unrolled: list[Callable[[int], Operator]] | None = None


class Gradients(NamedTuple):
    """For each step, the gradient at unit size and the logarithm of its norm, and the state."""

    directions: States
    logs: Array
    states: States
    ended: str | None
    # Whether autograd missed a part of what passes through a hidden state.
    is_detached: bool = False


def first_guess(problem: Problem, case: int) -> State:
    """A first guess at this case's state, as data assimilation would start from."""
    if (stored := stored_guess(problem, case)) is not None:
        return stored
    cases, domain = problem.cases, problem.domain
    own, following = cases[case], cases[(case + 1) % len(cases)]
    if problem.dt and not problem.is_stepper:
        # A step's input moves towards another case's, and so stays in the range that was learned.
        if domain.filled(following - own).any():
            return np.asarray(own + DISPLACEMENT * (following - own))
        return np.asarray(own + _NUDGE * domain.physical(np.ones(own.shape)))
    if len(cases) > 1:
        other = domain.anomalies(following)
    else:
        other = problem.spectrum.draw(Stream.DIRECTIONS.seeded(3), 1)[0]
    return np.asarray(own + DISPLACEMENT * domain.physical(other))


def misfit_seed(surrogate: Surrogate, case: int, steps: int) -> Seed:
    """The gradient of ½‖u_s − y_s‖², where y is the true run from the case's own state."""
    run, domain = surrogate.true_trajectory([case]), surrogate.problem.domain
    targets = [run.frame, *run.until(steps)]
    return lambda step, state: domain.standard(state - targets[min(step, run.steps)][0])


def model_start(surrogate: Surrogate, cases: Sequence[int], states: Sequence[State]) -> Start:
    """The model's runs from these states, each with the inputs of its case."""
    to_model = [surrogate.history(*pair).to_model for pair in zip(cases, states, strict=True)]
    frames = np.array([each.output.reshape(-1, *states[0].shape) for each in to_model])
    start = Start(
        surrogate.trajectory(cases, frames=frames), [*map(surrogate.framing.first_window, to_model)]
    )
    if surrogate.model.metadata.hidden:
        return start._replace(unrolled=[partial(surrogate.unrolled, case) for case in cases])
    return start


def true_start(surrogate: Surrogate, case: int, state: State) -> Start:
    """The solver's run that goes with one of the model's."""
    to_truth, earlier = surrogate.history(case, state).to_truth, surrogate.framing.reads - 1
    run = surrogate.problem.solver_trajectory([case], to_truth.output[None], earlier)
    return Start(run, [to_truth])


def gradients(
    start: Start, steps: int, seeds: Sequence[Seed], *, every_step: bool = True
) -> Generator[float, None, list[Gradients]]:
    """Each run's gradient at every step, or at the last. Yields the share that is done.

    One sweep backwards serves every step: each adds its own gradient to those being pulled.
    """
    run = start.run
    run.on_device = True
    taken = [run.states]
    for _ in run.until(steps):
        taken.append(to_numpy(run.states))
        yield run.steps / (2 * steps)
    # These have the axes (runs, steps).
    windows = np.stack(taken, axis=1)
    states = run.present(windows[:, 1:])
    count = run.steps if every_step else int(run.steps == steps)
    if not count:
        nothing = np.zeros((0, *start.tangents[0].input_shape)), np.zeros(0)
        return [Gradients(*nothing, own, run.ended) for own in states]
    if start.unrolled:
        return [
            _through_the_memory(unrolled(run.steps), first, run, count, seed)
            for unrolled, first, seed in zip(start.unrolled, taken[0], seeds, strict=True)
        ]
    # The gradients wait on the model's device, and the states, which seed them, in NumPy.
    pulled = to_device(np.zeros((len(seeds), count, *windows.shape[2:])), run.step_at(0).device)
    logs = np.zeros((len(seeds), count))
    for step in reversed(range(run.steps)):
        first = step if every_step else 0
        try:
            if every_step or step == run.steps - 1:
                seeded = [
                    seed(step + 1, own[step]) for seed, own in zip(seeds, states, strict=True)
                ]
                run.present(pulled)[:, first] = beside(np.array(seeded), pulled)
                _normalise(pulled[:, first : first + 1], logs[:, first : first + 1])
            pulled[:, first:] = run.operator_at(step).pull_back(windows[:, step], pulled[:, first:])
        except ModelError:
            if not (step and run.ended):  # only the last steps before a blow-up are excused
                raise
            pulled[:, first:] = np.nan
        _normalise(pulled[:, first:], logs[:, first:])
        yield 1 - step / (2 * steps)
    pairs = zip(start.tangents, to_numpy(pulled), strict=True)
    pulled = np.array([tangent.pull(own) for tangent, own in pairs])
    _normalise(pulled, logs)
    return [Gradients(*each, run.ended) for each in zip(pulled, logs, states, strict=True)]


def _through_the_memory(
    unrolled: Operator, first: State, run: Trajectory, count: int, seed: Seed
) -> Gradients:
    """The gradients at the last `count` steps. Only the whole run's derivative passes through h."""
    tangent = unrolled.linearize(first)
    frames = tangent.output
    if frames.size * first.size > _MAX_JACOBIAN_VALUES and not tangent.has_reverse_mode:
        raise RequestError(
            "this model has no reverse mode, and the Jacobian of its whole run is too large; write "
            "it in torch or JAX, or take fewer steps"
        )
    pulled = []
    for step in range(run.steps - count, run.steps):
        weights = np.zeros((1, *frames.shape))
        weights[0, step] = seed(step + 1, frames[step])
        pulled.append(tangent.pull(weights)[0])
    directions, logs = np.array(pulled), np.zeros(count)
    _normalise(directions, logs)
    return Gradients(directions, logs, frames, run.ended, tangent.derivation.gradient_mismatch)


def _normalise(gradients: States, logs: Array) -> None:
    """Scale each gradient to size 1, in place, so that no length of run overflows it."""
    axes = tuple(range(logs.ndim, gradients.ndim))
    sizes = np.sqrt(to_numpy((gradients**2).sum(axes)))
    gradients /= beside(np.expand_dims(np.where(sizes > 0, sizes, 1), axes), gradients)
    logs += np.log(sizes)


def compared(model: Gradients, true: Gradients) -> dict[str, Array]:
    """The scores at each step that both reached. They are NaN where the true gradient is zero."""
    done = min(len(model.logs), len(true.logs))
    own, exact = model.directions[:done], true.directions[:done]
    cosine = (own * exact).sum(axis=tuple(range(1, own.ndim))).clip(-1, 1)
    ratio = np.exp(model.logs[:done] - true.logs[:done])
    error = norms((own.T * ratio).T - exact)
    defined = np.where(np.isfinite(true.logs[:done]), 1, np.nan)
    return {"cosine": defined * cosine, "norm_ratio": defined * ratio, "error": defined * error}
