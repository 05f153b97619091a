"""The prompt that an in-context model gets on a problem."""

import numpy as np

from ..core.arrays import States
from ..errors import RequestError
from ..models.architectures import Options
from ..models.metadata import ModelMetadata
from ..models.prompts import NO_PROMPT, Prompt, Stream, misleading_outputs
from .problem import Problem
from .prompting import Prompting
from .truth import finite


def trained_range(problem: Problem, model: ModelMetadata) -> tuple[float, float] | None:
    """The range of η that the model was made for, or else the equation's usual one."""
    return model.trained_range or (problem.equation.parameter.trained if problem.equation else None)


def prompt_of(
    problem: Problem, model: ModelMetadata, prompting: Prompting, options: Options
) -> Prompt:
    """The demos, in the user's units, with any corruption."""
    if not model.uses_prompt:
        return NO_PROMPT
    level, kind, seed = prompting.corruption, prompting.corruption_kind, prompting.seed
    u, v = _demos(problem, prompting)
    if level and kind != "noise":
        eta, trained = problem.definition.eta, trained_range(problem, model)
        assert eta is not None and trained
        v = misleading_outputs(
            lambda states, other: problem.solver(eta=other)(states),
            u,
            eta,
            trained,
            kind=kind,
            level=level,
            seed=seed,
        )
    if v is None:
        v = problem.solver()(u)
    finite(problem.codomain.filled(v), "a demo")
    prompt = Prompt.of(u, v)
    if level and kind == "noise":
        return prompt.with_noise(level, seed, on_inputs=options.noise_on_inputs)
    return prompt


def assumptions_of_prompt(
    problem: Problem, model: ModelMetadata, prompting: Prompting
) -> list[str]:
    """Where the demos came from, if that was a guess."""
    if not model.uses_prompt or prompting.prompt:
        return []
    if not problem.has_tangents:
        return ["The demos are pairs from your data, so all of it must share one η."]
    if not problem.equation:
        return ["The demos are random states with your data's spectrum; give yours as `prompt`."]
    return []


def _demos(problem: Problem, prompting: Prompting) -> tuple[States, States | None]:
    """The demos' inputs, and their outputs unless the solver has to make them."""
    count, cases, domain = prompting.demos, problem.cases, problem.domain
    assert count
    if prompting.prompt:
        u, v = (np.array(each.values[:count], dtype=float) for each in prompting.prompt)
        return u, v
    if cases.inputs or not problem.truth:
        raise RequestError("give the demos of this in-context model as `prompt`")
    rng = Stream.DEMOS.seeded(prompting.seed)
    if not problem.has_tangents:
        chosen = rng.choice(len(cases), count, replace=len(cases) < count)
        return cases.stack(chosen), problem.true_output(chosen)
    if equation := problem.equation:
        given = problem.definition
        return equation.draw_states(rng, count, given.grid, given.eta, given.bandwidth), None
    drawn = domain.physical(problem.spectrum.draw(rng, count)) + domain.per_channel(domain.centre)
    return domain.filled(drawn, cases[0]), None
