"""The directions, first guesses and estimates that a reference was solved for.

Whoever would draw such things asks here first. So a stored file does not depend on today's seeds
and counts. For any other truth the answer is None.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, State, States
from ..problems.problem import Problem
from ..problems.references.steps import StoredTangents
from ..problems.references.table import Place


class StoredProbes(NamedTuple):
    """An audit's directions in standard coordinates, which follow `columns` of the basis."""

    columns: int
    mixtures: States
    remainder: States
    differences: States


def stored_probes(problem: Problem) -> StoredProbes | None:
    """An audit's directions, if they were drawn for this whole test set and its basis."""
    stored, domain = _stored(problem), problem.domain
    audit = stored.table.choices_for(problem.cases.varied).audit if stored else None
    if not (stored and audit and audit.basis == problem.weighting.basis_name):
        return None
    if sorted(stored.numbers) != audit.cases:
        return None
    others = domain.standard(stored.table.array(audit.others, -1, *domain.state_shape))
    parts = np.split(others, np.cumsum([audit.mixtures, audit.remainder]))
    return StoredProbes(audit.columns, *parts)


def stored_radii(problem: Problem, case: int, frame: int, steps: int) -> Array | None:
    """The estimates of the spectral radius of `steps` true steps, from this frame on."""
    stored = _stored(problem)
    if not (stored and problem.is_stepper):
        return None
    row = stored.table.rows[Place(stored.numbers[problem.cases.rows[case]], frame)]
    name = row.derivatives[""].radii.get(steps)
    return stored.table.array(name, 7) if name else None


def stored_perturbations(problem: Problem) -> States | None:
    """The directions that a rollout carries along, in standard coordinates."""
    stored, domain = _stored(problem), problem.domain
    name = stored.table.choices_for(problem.cases.varied).carried if stored else None
    if not (stored and name):
        return None
    return domain.standard(stored.table.array(name, -1, *domain.state_shape))


def stored_guess(problem: Problem, case: int) -> State | None:
    """The first guess at this case's state, from which a misfit's gradient is taken."""
    stored, cases = _stored(problem), problem.cases
    if not stored:
        return None
    name = stored.table.choices_for(cases.varied).guesses.get(stored.numbers[cases.rows[case]])
    return stored.table.array(name, *cases.space.state_shape) if name else None


def stored_gradients(problem: Problem) -> tuple[list[int], int] | None:
    """The cases that have a card's gradient, and the steps that it goes through."""
    stored, cases = _stored(problem), problem.cases
    if not stored:
        return None
    choices = stored.table.choices_for(cases.varied)
    numbers = (stored.numbers[row] for row in cases.rows.tolist())
    held = [case for case, number in enumerate(numbers) if number in choices.gradient_cases]
    return (held, choices.gradient_steps) if held else None


def _stored(problem: Problem) -> StoredTangents | None:
    tangents = problem.truth.tangents if problem.truth else None
    return tangents if isinstance(tangents, StoredTangents) else None
