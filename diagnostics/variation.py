"""How a map's true outputs vary from case to case, which its errors are set against."""

import numpy as np

from ..problems.problem import Problem
from .grades.motion import LEAST_CASES, Variation

_HELD_VALUES = 2**24


def variation_of(problem: Problem) -> Variation:
    """From the whole test set, or from as many of its cases as can be held."""
    assert problem.truth
    cases, cache = problem.spaces.cases, problem.truth.cache
    variation: Variation | None = cache.get("variation")
    if variation is None:
        count = min(len(cases), max(LEAST_CASES, _HELD_VALUES // problem.codomain.size))
        some = cases.subset(np.arange(count) * len(cases) // count)
        variation = Variation(
            problem.codomain, np.concatenate([*problem.spaces.true_outputs(some)])
        )
        cache.put("variation", variation, 0)
    return variation
