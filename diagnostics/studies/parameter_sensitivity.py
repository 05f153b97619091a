"""∂u/∂η of the model against the truth's, as parameter estimation uses it."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, Eta, States, flat, norms, ratio
from ...core.grid import Numbers
from ...core.trees import Tree
from ...errors import NotFiniteError, RequestError
from ...models.prompts import Prompt, as_eta
from ...problems.inputs import numbered
from ...problems.surrogate import Surrogate
from ...problems.truth import last_frames
from ..table import Table
from ..wording import percent
from ..work import Progress, Work
from .study import Measurement, Plot, Point, Scope, Study, Sweep
from .sweeps import check_truth_takes_eta, etas

# Central differences take the steadiest of these steps, as shares of η.
_LADDER = 0.1 * 0.3 ** np.arange(7)


def _sweep(scope: Scope) -> Sweep:
    model, definition = scope.models[0], scope.fixed.definition
    if definition.named_inputs and definition.eta is None:
        if scope.settings.values:
            raise RequestError("named inputs are compared at their own values; leave out `values`")
        yield {}, {}
        return
    if not (model.uses_prompt or model.takes_eta):
        raise RequestError(
            f"{model.name} has no prompt or second argument, so η cannot move it; write f(u, eta)"
        )
    check_truth_takes_eta(scope)
    if scope.settings.values:
        yield from etas(scope, np.empty(0))
        return
    eta = definition.eta
    if eta is None and scope.equation:
        eta = scope.equation.parameter.default
    yield {"eta": max(np.ravel(eta or 0.0).tolist(), key=abs)}, {}


def _measure(surrogate: Surrogate, point: Point) -> Work[Measurement]:
    if "eta" in point.label:
        return _of_eta(surrogate)
    return _of_named_inputs(surrogate, point.asked.focus.varied)


def _of_named_inputs(surrogate: Surrogate, varied: str | None) -> Work[Measurement]:
    """A row for each scalar input and each case, at that case's own value."""
    surrogate = surrogate.on(surrogate.problem.from_the_start())
    inputs = surrogate.problem.cases.inputs
    asked = [varied] if varied else inputs.differentiated
    scalars = [name for name in asked if isinstance(inputs.spaces[name], Numbers)]
    if not scalars:
        raise RequestError(
            "parameter_sensitivity needs an input that is a number, as floats; for a field, use "
            "`audit` with `varied`"
        )
    names, values, learned, exact = [], [], [], []
    for index, name in enumerate(scalars):
        view = surrogate.varying(name)
        cases, directions = view.problem.cases, np.eye(inputs.spaces[name].size)
        for case, value in enumerate(cases):
            learned += [*flat(view.step([case]).linearize(value).push(directions))]
            exact += [*flat(view.problem.solver([case]).linearize(value).push(directions))]
            names += [*numbered(name, value)]
            values += value.tolist()
            yield Progress((index + case / len(cases)) / len(scalars))
    samples = _compared(np.array(learned), np.array(exact))
    labels = {"input": names, "eta": values}
    return Measurement(labels, {name: row[None] for name, row in samples.items()})


def _of_eta(surrogate: Surrogate) -> Work[Measurement]:
    """One row, of central differences in η."""
    problem, framing, prompt = surrogate.problem, surrogate.framing, surrogate.prompt
    assert (eta := problem.definition.eta) is not None
    cases, states = np.arange(len(problem.cases)), problem.cases.stack()
    solved = problem.solver()(prompt.noiseless_u) if len(prompt.u) else None

    def true_frames(other: Eta, steps: int) -> Array:
        return last_frames(
            problem.solver_trajectory(cases, states, eta=other), steps, framing.reads
        )

    def model(other: Eta) -> States:
        moved = prompt
        if solved is not None:  # η moves the demos' outputs, and their inputs stay
            moved = Prompt.of(
                prompt.u, prompt.v + problem.solver(eta=other)(prompt.noiseless_u) - solved
            )
        at_other = surrogate.with_operator(surrogate.operator_with(moved, other))
        outputs = at_other.step(cases)(true_frames(other, framing.reads - 1)[:, framing.read_index])
        return problem.codomain.anomalies(outputs[:, -1] if framing.predicts else outputs)

    def true(other: Eta) -> States:
        if problem.is_stepper:
            return problem.codomain.anomalies(true_frames(other, framing.window)[:, -1])
        return problem.codomain.anomalies(problem.solver(cases, eta=other)(states))

    learned = flat(_slope(model, eta))
    yield Progress(0.5)
    samples = _compared(learned, flat(_slope(true, eta)))
    return Measurement({}, {name: column[:, None] for name, column in samples.items()})


def _compared(learned: Array, exact: Array) -> dict[str, Array]:
    return {
        "error": ratio(norms(learned - exact), norms(exact), 0),
        "cosine": ratio((learned * exact).sum(axis=1), norms(learned) * norms(exact), 0),
        "norm_ratio": ratio(norms(learned), norms(exact), 0),
    }


def _slope(function: Callable[[Eta], States], eta: Eta) -> Array:
    """The derivative in η by central differences. A vector moves along one random direction."""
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


def _finish(table: Table, measurements: list[Measurement], point: Point) -> Tree:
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
    _sweep,
    [
        Plot("eta", "error", title="Error of ∂u/∂η", caption="How wrongly the output follows η."),
        Plot("eta", "cosine", caption="1 means that it moves the right way.", log_y=False, level=1),
    ],
    units=lambda point: 2,
    finish=_finish,
    contexts=1,
)
