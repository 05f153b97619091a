"""The gradient, with respect to the first state, of a number that is made from a later one."""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array, State, States, norms
from ...core.operator import Operator, Tangent
from ...core.stepping import History
from ...core.tensors import beside, to_device, to_numpy
from ...errors import ModelError
from ...models.prompts import Stream
from ..problem.setup import Setup
from .trajectories import Side, first_frames, model_side, starts_of, true_side

# The misfit's gradient is taken at a state plus this share of another one's anomaly.
DISPLACEMENT = 0.3

# The objective's gradient in standard coordinates, from a step's number and its state.
Seed: TypeAlias = Callable[[int, State], State]


class Gradients(NamedTuple):
    """For each step, the gradient at unit size and the logarithm of its norm, and the state."""

    directions: States
    logs: Array
    states: States
    ended: str | None


def displaced(setup: Setup, case: int) -> State:
    """A first guess at this state, as data assimilation would start from."""
    sample, domain = setup.sample, setup.domain
    if len(sample) > 1:
        other = domain.anomalies(sample[(case + 1) % len(sample)])
    else:
        other = setup.spectrum.draw(Stream.DIRECTIONS.seeded(3), 1)[0]
    return np.asarray(sample[case] + DISPLACEMENT * domain.physical(other))


def misfit_seed(setup: Setup, case: int, steps: int) -> Seed:
    """Of ½‖u_s − y_s‖², where y is the true run from the case's own state."""
    side = true_side(setup, [case], first_frames(setup, [case]))
    targets = [side.states[0]]
    while side.steps < steps and side.advance():
        targets.append(side.states[0])
    return lambda step, state: setup.domain.standard(state - targets[min(step, side.steps)])


def history_from(setup: Setup, case: int, state: State) -> History:
    """Data cannot make the frames of another state, so each of its own is moved alike."""
    if setup.request.has_solver or not setup.framing.history:
        return setup.history(case, state)
    own = setup.history(case)
    for tangent in own:
        tangent.output = tangent.output + setup.domain.filled(state - setup.sample[case])
    return own


def sides_from(
    setup: Setup, model: Operator, case: int, state: State
) -> list[tuple[Side, Tangent]]:
    """The model's run and the truth's, each with the derivative of its first state."""
    history = history_from(setup, case, state)
    frames = history.to_model.output.reshape(1, -1, *state.shape)
    sides = model_side(setup, model, [case], frames), true_side(setup, [case], frames)
    return [*zip(sides, starts_of(setup, history), strict=True)]


def gradients(
    side: Side, start: Tangent, steps: int, seed: Seed, *, every_step: bool = True
) -> Generator[None, None, Gradients]:
    """One sweep backwards serves every step: each adds its own gradient to those being pulled."""
    windows = [side.states[0]]
    while side.steps < steps and side.advance():
        windows.append(side.states[0])
        yield None
    states = np.array([side.present(window) for window in windows[1:]])
    count = side.steps if every_step else int(side.steps == steps)
    # The gradients wait on the model's device, and the states, which seed them, in NumPy.
    device, logs = side.operator_at(0).device, np.zeros(count)
    pulled = to_device(np.zeros((count, *windows[0].shape)), device)
    for s in reversed(range(side.steps * bool(count))):
        first = s if every_step else 0
        try:
            if every_step or s == side.steps - 1:
                present = (first, side.framing.reads - 1) if side.framing.has_window else first
                pulled[present] = beside(seed(s + 1, states[s]), pulled)
                _normalise(pulled[first : first + 1], logs[first : first + 1])
            pulled[first:] = side.operator_at(s).linearize(windows[s]).pull(pulled[first:])
        except ModelError:
            if not (s and side.ended):  # only the last steps before a blow-up are excused
                raise
            pulled[first:] = np.nan
        _normalise(pulled[first:], logs[first:])
        yield None
    pulled = start.pull(to_numpy(pulled)) if count else np.zeros((0, *start.input_shape))
    _normalise(pulled, logs)
    return Gradients(pulled, logs, states, side.ended)


def _normalise(gradients: States, logs: Array) -> None:
    """In place, so that no length of run overflows them."""
    axes = tuple(range(1, gradients.ndim))
    sizes = np.sqrt(to_numpy((gradients**2).sum(axes)))
    gradients /= beside(np.expand_dims(np.where(sizes > 0, sizes, 1), axes), gradients)
    logs += np.log(sizes)


def compared(model: Gradients, true: Gradients) -> dict[str, Array]:
    """For each step that both reached. All are undefined where the true gradient is zero."""
    done = min(len(model.logs), len(true.logs))
    overlaps = (model.directions[:done] * true.directions[:done]).reshape(
        done, true.directions[:1].size
    )
    defined = np.where(np.isfinite(true.logs[:done]), 1, np.nan)
    cosine, ratio = overlaps.sum(axis=1).clip(-1, 1), np.exp(model.logs[:done] - true.logs[:done])
    error = norms((model.directions[:done].T * ratio).T - true.directions[:done])
    return {"cosine": defined * cosine, "norm_ratio": defined * ratio, "error": defined * error}
