"""A user's own model: the fastest Jacobian that passes a check by finite differences."""

import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import ModelError, RequestError
from ..plugins import import_target
from ..solvers import fourier
from ..solvers.arrays import Eta, Matrix, State
from ..solvers.equation import relative_distance
from ..solvers.registry import get_equation
from . import catalog
from .calling import Call, checked, find_call
from .card import ModelCard, NoOptions
from .differentiation import Differences, audit_mode, batched_rows, rows_one_by_one
from .inspection import evaluating, reachable, weights_digest
from .network import Network
from .prompts import Prompt
from .subject import Method, Subject, Tangent
from .task import PAPER_POINTS
from .wrappers import ContextModel, FixedOperator

# Repeats may differ by this much: sums on a GPU have no fixed order.
_ROUNDING = 1e-5
_WORST_DIFFERENCES = 0.05
# Rows × points in one backward pass, which bounds its memory.
_PASS_SIZE = 4096
_DECLARED = {"n", "horizon", "trained_range", "bandwidth", "max_demos"}


class UserSubject(Subject):
    def __init__(self, model: Callable[..., Any], name: str | None = None) -> None:
        if isinstance(model, Network) and model.origin:  # a loaded checkpoint knows its task
            model = ContextModel(
                model, **model.origin[0].model_dump(include=_DECLARED | {"equation"})
            )
        self.model = model if isinstance(model, ContextModel) else ContextModel(model)
        function, declared = self.model.function, self.model.declared
        self._held = reachable(function)
        fixed = isinstance(self.model, FixedOperator)
        own_name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.card = ModelCard(
            name=name or declared.name or own_name,
            sha256=weights_digest(self._held),
            architecture="fixed_operator" if fixed else "callable",
            source="code",
            equation=declared.equation and get_equation(declared.equation).name,
            dtype=declared.dtype or "auto",
            uses_prompt=not fixed,
            **declared.model_dump(include=_DECLARED),
        )

    def fingerprint(self) -> None:
        """Add one output to the hash, so that a cache also follows weights that can't be seen."""
        card = self.card
        n, eta = card.n or PAPER_POINTS, get_equation(card.equation or "burgers").parameter.default
        states = fourier.random_states(np.random.default_rng(0), 3, n, bandwidth=7, amplitude=0.5)
        try:
            with audit_mode(), evaluating(self._held):
                call = find_call(self.model, self._held, (states[:1], states[1:2]), eta, states[2])
                behaviour: Any = call.values(states[2])
        except ModelError:
            behaviour = uuid.uuid4().hex  # never shares results with another process
        self.card = card.model_copy(update={"sha256": weights_digest([card.sha256, behaviour])})

    def prompted(self, prompt: Prompt, options: NoOptions, eta: Eta) -> Callable[[State], Tangent]:
        def linearize(state: State) -> Tangent:
            with audit_mode(), evaluating(self._held), sdpa_kernel(SDPBackend.MATH):
                call = find_call(self.model, self._held, (prompt.u, prompt.v), eta, state)
                return _checked_tangent(call, state)

        return linearize


def subjects_from_specs(specs: Iterable[str]) -> dict[str, UserSubject]:
    """Each spec is NAME=package.module:factory, and factory() returns the model."""
    subjects = {}
    for spec in specs:
        name, _, target = spec.partition("=")
        if ":" not in target:
            raise RequestError(f"a model in code is NAME=package.module:factory, got {spec!r}")
        if catalog.check_name(name) in subjects or name in catalog.paths():
            raise RequestError(f"there is already a model named {name!r}; choose another name")
        factory = import_target(target)
        try:
            model = factory()
        except Exception as error:
            raise ModelError(
                f"{target}() raised {type(error).__name__}: {error}; it must take no arguments "
                "and return the model"
            ) from error
        subjects[name] = UserSubject(model, name)
    return subjects


def _checked_tangent(call: Call, state: State) -> Tangent:
    prediction = call.values(state)
    if (drift := relative_distance(call.values(state), prediction)) > _ROUNDING:
        raise ModelError(
            f"the model is nondeterministic: two equal calls differ by {drift:.2%} even with "
            "torch's seed fixed; turn off its noise, or seed it inside the call"
        )
    with torch.random.fork_rng([call.device] if call.device.type == "cuda" else []):
        repeat_error = relative_distance(*(call.values(state, seeded=False) for _ in range(2)))
    differences = Differences.at(call.values, state)
    tangent = Tangent(
        prediction,
        np.empty(0),
        "finite_differences",
        str(call.dtype).removeprefix("torch."),
        repeat_error=repeat_error,
        check_uncertainty=differences.uncertainty,
        nondeterministic=repeat_error > _ROUNDING,
    )
    if automatic := _reverse_mode(call, state):
        method, jacobian = automatic
        error = differences.disagreement(jacobian)
        tangent = replace(tangent, check_error=error)
        if error <= min(4 * differences.uncertainty + 1e-5, 0.5):
            return replace(tangent, jacobian=jacobian, method=method)
        tangent = replace(tangent, gradient_mismatch=True)
    if not differences.uncertainty <= _WORST_DIFFERENCES:
        raise ModelError(
            "autograd gives no right Jacobian for this model, and finite differences do not "
            f"settle (they move by {differences.uncertainty:.0%}): its output is too coarse or "
            "jumps near this state; run it in float32 or float64"
        )
    return replace(tangent, jacobian=differences.jacobian())


def _reverse_mode(call: Call, state: State) -> tuple[Method, Matrix] | None:
    """None where autograd does not reach the query. The caller checks any result."""
    if call.numpy:
        return None
    n, query = len(state), call.tensor(state).requires_grad_()
    try:
        output = call.seeded(query)
        checked(output, n)
        output = output.reshape(n)
    except Exception:
        return None
    ways: dict[Method, Callable[..., Matrix]] = {
        "batched_reverse": partial(batched_rows, rows_per_pass=max(1, _PASS_SIZE // n)),
        "reverse_loop": rows_one_by_one,
    }
    for method, way in ways.items():
        with suppress(Exception):  # any operator may lack a rule, and each fails in its own way
            if np.isfinite(jacobian := way(output, query)).all():
                return method, jacobian
    return None
