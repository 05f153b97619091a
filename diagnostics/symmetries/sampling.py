"""Pairs from a problem's true runs or cases."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from ...core.arrays import Array
from ...core.operator import Operator
from ...core.space import Space
from ...problems.cases import Cases, RunCases
from ...problems.surrogate import Surrogate
from .forms import as_states, as_the_model_has_it, in_its_form
from .pairs import OUTPUT, POSITIONAL, Pairs

# Large states give a steady error from fewer pairs.
_MOST_VALUES, _LEAST_PAIRS = 2**20, 4


def pairs_of(surrogate: Surrogate, count: int) -> Pairs:
    """Up to `count` pairs. Those of data come from all over its runs."""
    problem, framing = surrogate.problem, surrogate.framing
    count = min(count, max(_MOST_VALUES // problem.domain.size, _LEAST_PAIRS))
    if isinstance(problem.cases, RunCases):
        runs = problem.cases.starts(problem.cases.run_count, [0])
        problem = problem.with_cases(runs.spread(count, framing.window))
    chosen = np.random.default_rng(0).permutation(len(problem.cases))[:count]
    cases = problem.cases.subset(chosen)
    spaces, first = argument_spaces(surrogate), cases.varied or POSITIONAL
    arguments = inputs_of(cases, framing.reads - 1)
    if problem.is_stepper:
        frames = problem.true_frames(chosen, 0, framing.window + 1)
        arguments[first] = frames[:, framing.read_index]
        outputs = frames[:, framing.reads :] if framing.predicts else frames[:, -1]
    else:
        arguments[first], outputs = cases.stack(), problem.true_output(chosen)
        spaces[OUTPUT] = as_the_model_has_it(problem.codomain, surrogate.model)
    model = partial(outputs_of, surrogate.operator, spaces, first)
    return Pairs(model, arguments, outputs, spaces, first, first if problem.is_stepper else OUTPUT)


def argument_spaces(surrogate: Surrogate) -> dict[str, Space]:
    """Of each argument by name, the state or a map's main input first."""
    cases, domain = surrogate.problem.cases, surrogate.problem.domain
    others = {name: space for name, space in cases.inputs.spaces.items() if name != cases.varied}
    if cases.varied:
        return {cases.varied: domain, **others}
    return {POSITIONAL: as_the_model_has_it(domain, surrogate.model), **others}


def inputs_of(cases: Cases, step: int) -> dict[str, Array]:
    """The cases' further inputs at this step, as states of their spaces."""
    spaces = cases.inputs.spaces
    return {
        name: as_states(spaces[name], stack, (len(cases),))
        for name, stack in cases.inputs_at(step).items()
    }


def outputs_of(
    operator: Operator, spaces: Mapping[str, Space], first: str, arguments: Mapping[str, Array]
) -> Array:
    """Call the operator with a stack of each of its arguments."""
    others = {
        name: in_its_form(spaces[name], arguments[name]) for name in arguments if name != first
    }
    return operator.with_inputs(others)(arguments[first])
