"""The studies of many steps, and of the sensitivity to η."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, Unpack

from ..diagnostics.studies.result import StudyResult
from ..problems.keywords import Keywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from .running_studies import run_study

Objective: TypeAlias = Callable[[Any], Any] | Literal["norm", "misfit"]


@spelled_out
def rollout(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    steps: int | None = None,
    tangents: bool | None = None,
    threshold: float | None = None,
    members: int | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Feed the model its own outputs, and the truth its own, from the same states.

    Each run of `data` is followed from its start.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        steps: How many steps to take, up to 100,000. The default is 50, or all that `data` has.
        tangents: Whether perturbations are carried along both runs, for `tangent_error`. With a
            solver they are by default; without them a run is far quicker.
        threshold: The `anomaly_error` at which `valid_steps` ends. The default is 0.3.
        members: For a random model: how many runs to make from each state.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        A row for each step, with `anomaly_error`, `prediction_error`, `correlation` and further
        scores. `summary` holds `valid_steps`, `correlated_steps` and `blew_up_at`. `fields` and
        `spectra` hold both runs and their mean spectra.

    Notes:
        Each column is a mean over the states and prompts, with its standard deviation as `…_std`.
        An anomaly is a state less each channel's mean over the test set.

        - `anomaly_error` is the error over how much the true run moves, in the worst channel.
          `anomaly_error_0`, … give each channel.
        - `vrmse` is The Well's score, and `prediction_error` the relative L² error. Only these two
          depend on the units.
        - `absolute_error` is the error over the size of the first anomaly.
        - `correlation` is the cosine between the states, about the true run's time-mean map.
          `correlated_steps` counts the steps before it falls under 0.8.
        - `error_low`, `error_mid` and `error_high` are the error in modes 0 to 3, 4 to 11, and 12
          and up, over the true run's motion.
        - `max_error` and `mean_drift` are the largest error at a point and the error of the mean,
          in standard deviations.
        - `energy_ratio` is the squared norm of the model's anomaly over the truth's.
        - `tangent_error` is the relative error of four perturbations with the data's spectrum.
        - With `members`, `spread` is their standard deviation and `error_of_mean` the anomaly error
          of their mean; the two agree in a calibrated ensemble. `crps` is the fair score, in
          standard deviations.

        `blew_up_at` is the first step with NaN or infinity, and `assess` has a stricter bound.
        Ratios to a true run that has decayed below 1e-6 of its first size are left out. Steps ×
        states × members × prompts may be up to about two million.

    Example:
        >>> ts.rollout(net, data=runs).summary["valid_steps"]
        20
    """
    own = {
        "steps": steps,
        "tangents": tangents,
        "threshold": threshold,
        "members": members,
        "model": model,
        "on_progress": on_progress,
    }
    return run_study("rollout", model_or_equation, problem, {**keywords, **own})


@spelled_out
def lyapunov(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    exponents: int | None = None,
    steps: int = 500,
    spin_up: int | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Measure the largest Lyapunov exponents of the model and of the truth.

    Without a solver, only the model's exponents are measured. Give `horizon`, or they are per step.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        exponents: How many, up to 128. The default is 10.
        steps: How many steps are averaged over, up to 100,000.
        spin_up: Further steps that come first and do not count; a fifth of `steps` by default.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        The columns `index`, `model` and `true`, per unit time and largest first. `summary` holds
        the Kaplan–Yorke dimensions `dimension_model` and `dimension_true`.

    Notes:
        The spread is the standard deviation over ten blocks of the run, so an exponent's error is
        about a third of it. A direction that shrinks to rounding within one step has no exponent. A
        dimension is None if the exponents do not reach it.

    Example:
        >>> result = ts.lyapunov(net, truth=solver, states=states, exponents=2, steps=20)
        >>> result.column("model").shape
        (2,)
    """
    own = {
        "exponents": exponents,
        "steps": steps,
        "spin_up": spin_up,
        "model": model,
        "on_progress": on_progress,
    }
    return run_study("lyapunov", model_or_equation, problem, {**keywords, **own})


@spelled_out
def adjoint(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    steps: int = 10,
    objective: Objective | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Compare the gradients, with respect to the first state, of a number made from a later one.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        steps: The longest run, up to 2,000 steps.
        objective: A function from a state to one number, in torch, JAX or NumPy. The default is
            half the squared norm of its anomaly. `"misfit"` is half its squared distance from a
            true run, which also sees errors of phase.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        The columns `step`, `cosine`, `norm_ratio` and `error`. `summary` holds `useful_steps`, the
        steps before the cosine first falls under 0.9.

    Notes:
        The time is proportional to the steps where a state has fewer values than the run has steps,
        and otherwise grows as their square. A function without reverse mode uses its whole
        Jacobian, and is refused above 4,096 values.

    Example:
        >>> ts.adjoint(net, truth=solver, states=states[:2], steps=5).summary["useful_steps"]
        5
    """
    own = {"steps": steps, "objective": objective, "model": model, "on_progress": on_progress}
    return run_study("adjoint", model_or_equation, problem, {**keywords, **own})


@spelled_out
def parameter_sensitivity(
    model_or_equation: ModelLike | Problem | None = None,
    problem: Problem | str | None = None,
    *,
    values: Sequence[float] | None = None,
    model: ModelLike | None = None,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[Keywords],
) -> StudyResult:
    """Compare ∂u/∂η of the model with the truth's.

    The solver is `f(u, eta)`. So is the model, or else it is an in-context model, whose demos then
    move with η.

    Args:
        model_or_equation: As for `audit`.
        problem: As for `audit`.
        values: The values of η at which to compare. By default, the one of the audit.
        model: As for `audit`.
        on_progress: Called with the work done and the work in all.
        **keywords: A registered equation's parameter, under its own name.

    Returns:
        The columns `eta`, `error`, `cosine` and `norm_ratio`. With named `inputs` there is a row
        for each scalar input and each state: `input` has its name, and `eta` its value.

    Example:
        >>> model, truth = (lambda u, eta: 2 * eta * u), (lambda u, eta: eta * u)
        >>> result = ts.parameter_sensitivity(model, truth=truth, states=states, eta=0.5)
        >>> result.column("norm_ratio").round(2).tolist()
        [2.0]
    """
    own = {"values": values, "model": model, "on_progress": on_progress}
    return run_study("parameter_sensitivity", model_or_equation, problem, {**keywords, **own})
