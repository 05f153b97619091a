"""What the studies share that repeat a one-step audit along a sweep."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tree
from ...errors import RequestError
from ...solvers.equation import LARGEST, Parameter
from ..audit.comparison import Comparison
from ..audit.run import comparisons
from ..problem.prompting import prompt_of
from ..problem.setup import Setup
from ..sections import Metrics, plain
from ..table import Row
from .request import Step
from .scope import Scope
from .study import Plot, Points, Progress

CAPTIONS = {
    "tangent_error": "The learned operator's error, weighted by the data; bands are the spread.",
    "map_error": "The learned operator's error with all modes weighted alike.",
    "prediction_error": "The error of the output alone, which is all that a usual test sees.",
    "gain_error": "The error of the sizes alone; far below the map error, it points to phases.",
    "z_error": "The distance between the recovered z and the true one.",
    "encoder_error": "The error left by solving the recovered equation exactly.",
    "decoder_error": "The distance from the recovered equation's exact solution.",
    "total_error": "The distance from the true solution, which settles on the encoded floor.",
    "condition": "The condition number of GᵀG; a large one makes z hard to identify.",
}
OPERATOR_ERRORS = ("map_error", "prediction_error", "gain_error", "tangent_error")


def error_plots(
    x: str, *columns: str, x_label: str = "", by: str = "", log_x: bool = False
) -> list[Plot]:
    return [
        Plot(x, y, x_label, by, "Error in z" * (y == "z_error"), caption=CAPTIONS[y], log_x=log_x)
        for y in columns
    ]


def each_state(
    read: Callable[[Setup, Comparison, Tree], Tree],
) -> Callable[[Setup, Step], Progress]:
    """A measure that audits each state. `read` also gets the architecture's own sections.

    It returns a number or a curve for each column, and any columns that label the curves as `at`.
    """

    def measure(setup: Setup, step: Step) -> Progress:
        prompt, rows = prompt_of(setup), []
        for comparison in comparisons(setup, prompt):
            ends = comparison.truth.state, comparison.true.output
            sections = setup.model.report_sections([prompt], setup.options, step.request.eta, *ends)
            rows.append(read(setup, comparison, sections))
        samples = {
            name: np.array([np.atleast_1d(row[name]) for row in rows], dtype=float)
            for name in rows[0]
            if name != "at"
        }
        yield lambda: {"at": rows[0].get("at", {}), "samples": samples}

    return measure


def metrics(setup: Setup, comparison: Comparison, sections: Tree) -> Row:
    row: Row = Metrics(**plain(comparison.metrics())).flat()
    if sections:
        encoder, budget = sections["encoder"], sections["budget"]
        row |= {"z_error": encoder["z_error"], "condition": encoder["condition"]}
        row |= {"encoder_error": budget["encoder"], "decoder_error": budget["decoder"]}
    return row


def open_parameter(trained: tuple[float, float]) -> Parameter:
    """The η of a user's solver, of which only the model's range is known."""
    return Parameter(
        name="eta", meaning="η", default=trained[0], trained=trained, accepted=(-LARGEST, LARGEST)
    )


def check_truth_takes_eta(scope: Scope) -> None:
    if scope.truth and not scope.truth.takes_eta:
        raise RequestError("this study changes η, so the truth must take it: f(u, eta)")


def etas(scope: Scope, fractions: Array) -> Points:
    """A vector η keeps its direction, and the sweep sets its largest component."""
    trained, values = scope.cards[0].trained_range, scope.request.values
    check_truth_takes_eta(scope)
    if not (scope.equation or trained or values):
        raise RequestError("no range of η is known; give `values`, or the model's trained_range")
    parameter = scope.equation.parameter if scope.equation else open_parameter(trained or (0, 1))
    own = np.asarray(parameter.default if scope.fixed.eta is None else scope.fixed.eta)
    if own.ndim and not own.any():  # zero has no direction
        own = np.resize(parameter.default, own.shape)
    fractions = np.clip(fractions, -0.1, 1.1) if own.ndim else fractions
    default = parameter.around(*trained or parameter.trained, fractions)
    for value in values or [float(f"{value:.3g}") for value in default]:
        if own.ndim:
            yield {"eta": value}, {"eta": value * (own / own.flat[np.abs(own).argmax()])}
        else:
            yield {"eta": value}, {"eta": value}
