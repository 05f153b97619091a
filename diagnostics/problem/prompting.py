"""The prompts that an in-context model gets."""

import numpy as np

from ...core.arrays import States
from ...errors import RequestError
from ...models.prompts import NO_PROMPT, Prompt, Stream, misleading_outputs
from .request import ResolvedRequest
from .setup import Setup, finite


def prompts_differ(request: ResolvedRequest, uses_prompt: bool) -> bool:
    """Whether another seed gives another prompt, and so whether `contexts` has a spread."""
    drawn_corruption = request.corruption > 0 and request.corruption_kind != "mismatch"
    return uses_prompt and (not request.prompt or drawn_corruption)


def seeds_of(setup: Setup) -> range:
    request = setup.request
    count = request.contexts if prompts_differ(request, setup.model.metadata.uses_prompt) else 1
    return range(request.seed, request.seed + count)


def trained_range(setup: Setup) -> tuple[float, float] | None:
    usual = setup.equation.parameter.trained if setup.equation else None
    return setup.model.metadata.trained_range or usual


def prompt_of(setup: Setup, seed: int | None = None) -> Prompt:
    """In the user's units. The first prompt by default."""
    request = setup.request
    if not setup.model.metadata.uses_prompt:
        return NO_PROMPT
    seed = request.seed if seed is None else seed
    level, kind, (u, v) = request.corruption, request.corruption_kind, _demos(setup, seed)
    if level and kind != "noise":
        assert request.eta is not None and (trained := trained_range(setup))
        v = misleading_outputs(
            lambda states, eta: setup.truth_at(eta)(states),
            *(u, request.eta, trained),
            kind=kind,
            level=level,
            seed=seed,
        )
    v = setup.truth(u) if v is None else v
    finite(setup.codomain.filled(v), "a demo")
    prompt = Prompt.of(u, v)
    if level and kind == "noise":
        return prompt.with_noise(level, seed, on_inputs=setup.options.noise_on_inputs)
    return prompt


def _demos(setup: Setup, seed: int) -> tuple[States, States | None]:
    """Their outputs are None where the solver has to make them."""
    request, rng, domain = setup.request, Stream.DEMOS.seeded(seed), setup.domain
    if request.prompt:
        u, v = (np.array(side.values[: request.demos], dtype=float) for side in request.prompt)
        return u, v
    if setup.inputs or not setup.has_truth:
        raise RequestError("give the demos of this in-context model as `prompt`")
    if not request.has_solver:
        _note(setup, "The demos are pairs from your data, so all of it must share one η.")
        cases = rng.choice(
            len(setup.sample), request.demos, replace=len(setup.sample) < request.demos
        )
        u = setup.sample.stack(cases)
        return u, setup.true_step(cases)(u)
    if setup.equation:
        count = request.demos
        return setup.equation.draw_states(
            rng, count, request.grid, request.eta, request.bandwidth
        ), None
    _note(setup, "The demos are random states with your data's spectrum; give yours as `prompt`.")
    drawn = domain.physical(setup.spectrum.draw(rng, request.demos)) + domain.per_channel(
        domain.centre
    )
    return domain.filled(drawn, setup.sample[0]), None


def _note(setup: Setup, text: str) -> None:
    setup.assumptions += [text] * (text not in setup.assumptions)
