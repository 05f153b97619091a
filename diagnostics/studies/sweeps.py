"""What the studies share that repeat a one-step audit along a sweep."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tree
from ...errors import RequestError
from ...problems.surrogate import Surrogate
from ...solvers.equation import LARGEST, Parameter
from ..audit.comparison import Comparison
from ..audit.run import comparisons
from ..sections import Metrics, plain
from ..table import Row
from ..work import Progress, Work
from .study import Measurement, Plot, Point, Scope, Sweep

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
    titles = {"z_error": "Error in z"}
    return [
        Plot(x, y, x_label, by, titles.get(y, ""), caption=CAPTIONS[y], log_x=log_x)
        for y in columns
    ]


def each_state(
    read: Callable[[Surrogate, Comparison, Tree], Tree],
) -> Callable[[Surrogate, Point], Work[Measurement]]:
    """A measure that audits each state. `read` also gets the architecture's own sections.

    It returns a number or a curve for each column, and under `labels` any that label the curves.
    """

    def measure(surrogate: Surrogate, point: Point) -> Work[Measurement]:
        surrogate = surrogate.varying(point.asked.focus.varied)
        problem, rows = surrogate.problem, []
        for comparison in comparisons(surrogate):
            truth = comparison.truth
            sections = surrogate.model.report_sections(
                [surrogate.prompt],
                surrogate.options,
                problem.definition.eta,
                truth.state,
                truth.outputs[-1],
            )
            rows.append(read(surrogate, comparison, sections))
            yield Progress(len(rows) / len(problem.cases))
        samples = {
            name: np.array([np.atleast_1d(row[name]) for row in rows], dtype=float)
            for name in rows[0]
            if name != "labels"
        }
        return Measurement(rows[0].get("labels", {}), samples)

    return measure


def metrics(surrogate: Surrogate, comparison: Comparison, sections: Tree) -> Row:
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
    if scope.solver and not scope.solver.takes_eta:
        raise RequestError("this study changes η, so the truth must take it: f(u, eta)")


def etas(scope: Scope, fractions: Array) -> Sweep:
    """The sweep over η. A vector keeps its direction, and its largest component is swept."""
    trained, values = scope.models[0].trained_range, scope.settings.values
    check_truth_takes_eta(scope)
    if not (scope.equation or trained or values):
        raise RequestError("no range of η is known; give `values`, or the model's trained_range")
    parameter = scope.equation.parameter if scope.equation else open_parameter(trained or (0, 1))
    eta = scope.fixed.definition.eta
    own = np.asarray(parameter.default if eta is None else eta)
    if own.ndim and not own.any():  # zero has no direction
        own = np.resize(parameter.default, own.shape)
    fractions = np.clip(fractions, -0.1, 1.1) if own.ndim else fractions
    default = parameter.around(*trained or parameter.trained, fractions)
    for value in values or [float(f"{value:.3g}") for value in default]:
        if own.ndim:
            yield {"eta": value}, {"eta": value * (own / own.flat[np.abs(own).argmax()])}
        else:
            yield {"eta": value}, {"eta": value}
