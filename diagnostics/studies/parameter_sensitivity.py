"""∂u/∂η of the model against the truth's, as parameter estimation uses it."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, Eta, States, flat, norms, ratio
from ...core.grid import Numbers
from ...core.trees import Tree
from ...errors import NotFiniteError, RequestError
from ...models.prompts import Prompt, as_eta
from ..problem.prompting import prompt_of
from ..problem.setup import Setup, numbered
from ..problem.sources import named_inputs
from ..table import Table
from ..wording import percent
from .request import Step
from .scope import Scope
from .study import Plot, Points, Progress, Reading, Study
from .sweeps import check_truth_takes_eta, etas

# Central differences take the steadiest of these steps, as shares of η.
_LADDER = 0.1 * 0.3 ** np.arange(7)


def _points(scope: Scope) -> Points:
    card, eta = scope.cards[0], scope.fixed.eta
    if named_inputs(vars(scope.fixed)) and eta is None:
        if scope.request.values:
            raise RequestError("named inputs are compared at their own values; leave out `values`")
        yield {}, {}
        return
    if not (card.uses_prompt or card.takes_eta):
        raise RequestError(
            f"{card.name} has no prompt or second argument, so η cannot move it; write f(u, eta)"
        )
    check_truth_takes_eta(scope)
    if scope.request.values:
        yield from etas(scope, np.empty(0))
        return
    eta = scope.equation.parameter.default if eta is None and scope.equation else eta
    yield {"eta": max(np.ravel(eta or 0.0).tolist(), key=abs)}, {}


def _measure(setup: Setup, step: Step) -> Progress:
    return _of_eta(setup, step) if "eta" in step.point else _of_named_inputs(setup)


def _of_named_inputs(setup: Setup) -> Progress:
    """A row for each scalar input and each case, at that case's own value."""
    setup = setup.from_the_start()
    asked = [setup.request.varied] if setup.request.varied else setup.inputs.differentiated
    views = [view for view in map(setup.varying, asked) if isinstance(view.grid, Numbers)]
    if not views:
        raise RequestError(
            "parameter_sensitivity needs an input that is a number, as floats; for a field, use "
            "`audit` with `varied`"
        )
    names, values, learned, exact = [], [], [], []
    for view in views:
        model, directions = view.operator(prompt_of(setup)), np.eye(view.grid.size)
        for case, state in enumerate(view.sample):
            own, true = view.model_step(model, [case]), view.true_step([case])
            learned += [*flat(own.linearize(state).push(directions))]
            exact += [*flat(true.linearize(state).push(directions))]
            names += [*numbered(view.varied, state)]
            values += state.tolist()
            yield None
    samples = _compared(np.array(learned), np.array(exact))
    at = {"input": names, "eta": values}
    yield lambda: {"at": at, "samples": {name: value[None] for name, value in samples.items()}}


def _of_eta(setup: Setup, step: Step) -> Progress:
    assert (eta := step.request.eta) is not None
    cases, framing, space = np.arange(len(setup.sample)), setup.framing, setup.codomain
    states, prompt = setup.sample.stack(cases), prompt_of(setup)
    solved = setup.truth(prompt.noiseless_u) if len(prompt.u) else None

    def model(other: Eta) -> States:
        truth, moved = setup.truth_at(other), prompt
        if solved is not None:  # η moves the demos' outputs, and their inputs stay
            moved = Prompt.of(prompt.u, prompt.v + truth(prompt.noiseless_u) - solved)
        frames = setup.true_frames(cases, states, framing.reads - 1, truth)
        outputs = setup.model_step(setup.operator(moved, other), cases)(
            frames[:, framing.read_index]
        )
        return space.anomalies(outputs[:, -1] if framing.predicts else outputs)

    def true(other: Eta) -> States:
        outputs = states
        for index in range(framing.window):
            outputs = setup.true_step(cases, index, setup.truth_at(other))(outputs)
        return space.anomalies(outputs)

    slopes = []
    for side in (model, true):
        slopes.append(flat(_slope(side, eta)))
        yield None
    samples = _compared(*slopes)
    yield lambda: {"at": {}, "samples": {name: value[:, None] for name, value in samples.items()}}


def _compared(learned: Array, exact: Array) -> dict[str, Array]:
    return {
        "error": ratio(norms(learned - exact), norms(exact), 0),
        "cosine": ratio((learned * exact).sum(axis=1), norms(learned) * norms(exact), 0),
        "norm_ratio": ratio(norms(learned), norms(exact), 0),
    }


def _slope(function: Callable[[Eta], States], eta: Eta) -> Array:
    """A vector η moves along one fixed random direction."""
    own = np.asarray(eta)
    direction = np.random.default_rng(0).choice([-1, 1], own.shape) if own.ndim else 1
    slopes, changes = [], []
    for step in _LADDER * (np.abs(own).max() or 1):
        above, below = (function(as_eta(own + sign * step * direction)) for sign in (1, -1))
        slopes.append((above - below) / (2 * step))
        if len(slopes) > 1:
            change = np.linalg.norm(slopes[-1] - slopes[-2]) / np.linalg.norm(slopes[-1])
            changes.append(np.nan_to_num(change, nan=np.inf))
            if change < 1e-5:
                break
    if not np.isfinite(slope := slopes[int(np.argmin(changes)) + 1]).all():
        raise NotFiniteError(f"an output near η = {eta} holds NaN or infinity")
    return np.asarray(slope)


def _finish(table: Table, readings: list[Reading], step: Step) -> Tree:
    tables = {"η": table}
    if "input" in table.columns:
        tables = {name: table.where(input=name) for name in table.distinct("input")}
    notes = []
    for name, own in tables.items():
        worst = max(filter(np.isfinite, own.column("error")), default=None)
        at_most = "at most " if len(own.rows) > 1 else ""
        notes.append(f"The model's ∂u/∂{name} is {at_most}{percent(worst)} off the true one.")
    return (
        {"notes": notes, "parameter": ", ".join(tables)} if "η" not in tables else {"notes": notes}
    )


STUDY = Study(
    "Sensitivity to η",
    _measure,
    _points,
    [
        Plot("eta", "error", title="Error of ∂u/∂η", caption="How wrongly the output follows η."),
        Plot("eta", "cosine", caption="1 means that it moves the right way.", log_y=False, level=1),
    ],
    ticks=lambda step: 3,
    finish=_finish,
    contexts=1,
)
