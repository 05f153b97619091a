"""The first lines of a card: what was compared, and how the data was read."""

import numpy as np

from ...core.grid import Grid, Numbers, as_product
from ...core.mesh import Mesh
from ...core.space import Space
from ...problems.cases import RunCases
from ...problems.predictions import SavedPredictions
from ...problems.surrogate import Surrogate
from ...wording import plural
from .measuring import Measurements, RunMeasurements


def title_of(surrogate: Surrogate, count: int) -> str:
    problem, truth = surrogate.problem, surrogate.problem.definition.reference
    noun = "run" if problem.is_stepper else "input"
    if problem.has_tangents and "solver" not in truth.lower():
        truth = f"the solver {truth}" if problem.definition.truth else f"the {truth} solver"
    who = (
        "Saved predictions"
        if isinstance(surrogate, SavedPredictions)
        else f"Model {surrogate.model.metadata.name}"
    )
    return f"{who} against {truth}, on {plural(count, noun)}"


def how_it_was_read(found: Measurements) -> str:
    problem, cases = found.problem, found.problem.cases
    if not isinstance(found, RunMeasurements):
        spaces = _described(problem.domain), _described(problem.codomain)
        return f"Read as {plural(len(cases), 'case')}, each from {spaces[0]} to {spaces[1]}."
    runs, pieces = len(np.unique(found.pieces.runs)), len(found.pieces.runs)
    what = plural(runs, "first state")
    if isinstance(cases, RunCases):
        what = f"{plural(cases.run_count, 'run')} of {plural(cases.frame_count, 'frame')}"
    text = f"Read as {what}, with {_described(problem.domain)}."
    if pieces > runs:
        frames = found.pieces.steps + found.surrogate.framing.reads
        text += f" Each run is cut into {pieces // runs} pieces of {frames:,} frames."
    return text


def _described(space: Space) -> str:
    if isinstance(space, Numbers):
        names = f" ({', '.join(space.names)})" if space.names else ""
        return plural(space.size, "number") + names
    fields = plural(space.given_channels or 1, "complex channel" if space.is_complex else "channel")
    if space.names:
        fields += f" ({', '.join(space.names)})"
    where = f"a sphere of {space.shape[0]} latitudes and {space.shape[-1]} longitudes"
    if isinstance(space, Mesh):
        where = f"a mesh of {space.points:,} nodes"
    elif isinstance(space, Grid):
        where = f"a grid of {as_product(space.shape)} points"
    masked = "" if space.mask is None else f", {1 - space.mask.mean():.0%} of them masked"
    return f"{fields} on {where}{masked}"
