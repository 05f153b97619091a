"""Audits of one step."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..core.arrays import Eta, Matrix
from ..core.basis import BasisName
from ..core.space import Space
from ..diagnostics.audit import derivatives, evaluation
from ..diagnostics.audit import run as auditing
from ..diagnostics.report import Report
from ..diagnostics.sections import Response
from ..diagnostics.table import Table
from ..errors import RequestError
from ..models.prompts import CorruptionKind
from .preparing import arguments, setup_of

OnProgress = Callable[[int, int], None]


def audit(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    model: Any = None,
    truth: Any = None,
    states: Any = None,
    inputs: Any = None,
    outputs: Any = None,
    data: Any = None,
    space: Space | Mapping[str, Space] | None = None,
    output_space: Space | None = None,
    base: Any = None,
    eta: Eta | None = None,
    horizon: float | None = None,
    length: float | Sequence[float] | None = None,
    n: int | Sequence[int] | None = None,
    channels: int | None = None,
    basis: BasisName | None = None,
    modes: int | None = None,
    max_mode: int | None = None,
    varied: str | None = None,
    shown: int | None = None,
    endpoint: bool | None = None,
    prompt: tuple[Any, Any] | None = None,
    demos: int | None = None,
    contexts: int | None = None,
    seed: int | None = None,
    base_seed: int | None = None,
    bandwidth: int | None = None,
    corruption: float | None = None,
    corruption_kind: CorruptionKind | None = None,
    device: str = "auto",
    workers: int | None = None,
    executor: Executor | None = None,
    **fields: Any,
) -> Report:
    """Compare a model's tangent operator with the true one.

    Args:
        model_or_equation: The model, as `assess` takes it first, or the name of an equation.
        equation: A built-in or registered equation, whose solver is the truth. Leave it out if
            you give `truth`.
        model: A function or a module of one state, a `FixedOperator`, an in-context callable
            `(demo_u, demo_v, query)`, a model's name or a checkpoint's path. By default, the
            equation's bundled model.
        truth: Your own solver: a callable of one state, in torch, JAX or NumPy. Or a
            `reference`, which brings its own states.
        states: A test set: a stack of states, a count of random ones, or a stored stack's id.
        inputs: Without `states`, the inputs of a map that is not a step in time: one stack, or a
            dict of stacks that go by name. With `states`, what a step is told besides its state.
        outputs: In place of `truth`, a map's true output for each of `inputs`.
        data: In place of `truth`, runs of shape (runs, frames, *state), or a file of them.
        space: The `Grid`, `Mesh` or `Sphere` of the states or inputs, or a dict with one for each
            named input.
        output_space: That of a map's output. By default it is `space`, if the shapes agree.
        base: A single state: its values, a name, `random`, or a stored state's id.
        eta: The equation's parameter. It can also be given by its own name, as in `c=0.02`.
        horizon: The time that one step of the model advances.
        length: The domain's size, or one number for each axis.
        n: The number of points, or one for each axis. By default it is the model's, or else the
            shape of the states.
        channels: How many fields the first axis of a state holds, if it has such an axis.
        basis: `fourier` (the default), `sine` or `cosine` between walls, or `pod` for the data's
            own. A mesh, a mask and a sphere each have one that suits them.
        modes: The largest |k| in the projected map.
        max_mode: The last mode of the gain curves.
        varied: Which of a map's named inputs the report is about. By default it is the worst.
        shown: Which of the states is plotted. By default it is the worst.
        endpoint: Whether the last point of your states repeats the first.
        prompt: Your own demos, `(demo_u, demo_v)`.
        demos: How many pairs the prompt holds.
        contexts: How many prompts to repeat the audit over.
        seed: Which prompt is drawn first.
        base_seed: Which random states are drawn.
        bandwidth: The last mode in the demos and in random states.
        corruption: How far the prompt is corrupted, from 0 to 1.
        corruption_kind: `mismatch`, `mixed` or `noise`.
        device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
        workers: How many processes make the calls of a `truth` that takes NumPy arrays.
        executor: Or any `concurrent.futures.Executor` to make them on.
        **fields: The parameter under its own name, and a model's own options.

    Returns:
        A `Report`. Printing it gives the verdict and the findings.

    Example:
        >>> report = audit(fno, truth=solver, states=test_u)
        >>> report.metrics.tangent_error
    """
    return auditing.audit(setup_of(arguments(locals())))


def jacobians(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    model: Any = None,
    truth: Any = None,
    base: Any = None,
    device: str = "auto",
    **fields: Any,
) -> tuple[Matrix, Matrix]:
    """Form both Jacobians at one state, for states of up to 4,096 values.

    Args:
        model_or_equation: As for `audit`.
        equation: As for `audit`.
        model: As for `audit`.
        truth: As for `audit`.
        base: The state at which both are taken.
        device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
        **fields: Any other argument of `audit`.

    Returns:
        The model's and the true matrix, with a row for each value of the flattened output.

    Example:
        >>> learned, true = jacobians("burgers", c=0.02, base="steep")
    """
    return derivatives.jacobians(setup_of(arguments(locals())))


def jvp(
    model_or_equation: Any = None,
    direction: Any = None,
    *,
    equation: str | None = None,
    model: Any = None,
    truth: Any = None,
    base: Any = None,
    device: str = "auto",
    **fields: Any,
) -> Response:
    """Push one perturbation through both tangents, on a grid of any size.

    Args:
        model_or_equation: As for `audit`.
        direction: The perturbation, in the shape of a state, or a column of the map such as
            `"column 3"`. With `varied`, it is of that named input.
        equation: As for `audit`.
        model: As for `audit`.
        truth: As for `audit`.
        base: The state that is perturbed.
        device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
        **fields: Any other argument of `audit`.

    Returns:
        The responses `model` and `true`, and the relative `error` between them.

    Example:
        >>> jvp("burgers", np.sin(6 * np.pi * np.arange(100) / 100)).error
    """
    given = arguments(locals())
    setup = setup_of({name: value for name, value in given.items() if name != "direction"})
    # A direction on the equation's own grid asks for that grid, where nothing else does.
    usual = setup.equation and setup.equation.default_grid.shape
    if np.shape(direction) == usual != setup.grid.shape and not (
        setup.model.metadata.n or "n" in given
    ):
        return jvp(**given, n=usual)
    return derivatives.jvp(setup, direction)


def evaluate(
    model_or_equation: Any = None,
    equation: str | None = None,
    *,
    model: Any = None,
    prompts: int = 10,
    queries: int = 10,
    seed: int = 0,
    device: str = "auto",
    on_progress: OnProgress | None = None,
    **fields: Any,
) -> Table:
    """Score a model on random states, at five values of η over the range that it was made for.

    Args:
        model_or_equation: As for `audit`.
        equation: A built-in or registered equation.
        model: As for `audit`.
        prompts: How many prompts are drawn at each η.
        queries: How many states each prompt is asked about.
        seed: Which prompts and states are drawn.
        device: `auto`, `cpu`, `cuda`, `cuda:1`, `mps` or a `torch.device`.
        on_progress: Called with the work done and the work in all.
        **fields: Any other argument of `audit`, such as `horizon` and `length`.

    Returns:
        A table of mean errors for each η. `published_map_error` is filled in only under the
        published protocol.

    Example:
        >>> evaluate("burgers").column("map_error").mean()
    """
    if min(prompts, queries) < 1:
        raise RequestError(f"prompts and queries must be 1 or more, got {prompts} and {queries}")
    for name in fields.keys() & {"base", "states", "eta", "truth"}:
        raise RequestError(f"evaluate chooses {name} itself; to give it, use audit")
    given = {"equation": equation, "model": model, "seed": seed, "device": device}
    given = arguments(given | {"model_or_equation": model_or_equation, "fields": fields})
    if "equation" not in given:
        raise RequestError("evaluate draws its states from an equation; name one, such as burgers")
    setup = setup_of(given)
    report = on_progress or (lambda done, total: None)
    return evaluation.evaluate(setup, prompts=prompts, queries=queries, on_progress=report)
