"""Which of a file's arrays hold the state."""

import re
from dataclasses import replace

import numpy as np

from ..errors import StateError
from .coordinates import coordinates_of, holds_times, is_even_vector, is_like_positions
from .names import names_coefficients, names_space, names_state, role_of
from .options import Options
from .state import MIN_POINTS, check_points
from .variables import Index, Question, Variable, listed, quoted, sparse

_NUMBER = re.compile(r"\d+")
# PDEBench's compressible flows, in the order of its own loader.
_GAS = ("density", "pressure", "Vx", "Vy", "Vz")
_SPARSE_PARTS = (
    {"indices", "indptr"},
    {"ir", "jc"},
    {"row", "col"},
    {"offsets"},
    {"coords", "shape"},
)


def by_number(name: str) -> list[str | float]:
    """A key that sorts u2 before u10."""
    return [float(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def usable(variables: list[Variable]) -> list[Variable]:
    """The arrays that are not empty, with the parts of a sparse matrix as one that is refused."""
    found = [one for one in variables if one.shape and min(one.shape) > 0]
    paths = {(one.group, one.name) for one in variables}
    for group in [one.group for one in found if one.name == "data"]:
        if any(all((group, name) in paths for name in parts) for parts in _SPARSE_PARTS):
            found = [one for one in found if one.group != group]
            parent, _, name = group.rpartition("/")
            found.append(sparse(name, parent))
    if not found:
        raise StateError("the file holds no numbers that could be a state")
    if (longest := max(max(one.shape) for one in found)) < MIN_POINTS:
        check_points(longest, "the state")
    return found


def choose(variables: list[Variable], options: Options) -> list[Variable]:
    """One array, or one for each of the state's fields."""
    pool = [one for one in variables if max(one.shape) >= MIN_POINTS]
    if (wanted := options.variable) is not None:
        name = wanted if wanted in (one.path for one in variables) else wanted.strip().lstrip("/")
        named = [one for one in variables if one.path == name]
        named = named or [one for one in variables if one.name == name]
        if len(named) == 1:
            return named
        within = named or [one for one in pool if name and one.group == name]
        if not within and "," in name:
            parts = name.split(",")
            return [choose(variables, replace(options, variable=part))[0] for part in parts]
        if not within:
            paths = listed([one.path for one in pool])
            raise StateError(f"the file has no variable {quoted(wanted)}; it holds {paths}")
        pool = within

    states = _states(pool)
    if fields := [one for one in states if one.field_order]:
        return sorted(fields, key=lambda one: one.field_order)
    if options.kind == "runs" and not _are_samples(states):
        timed = [one for one in states if "time" in map(one.role, range(len(one.shape)))]
        states = timed or [one for one in states if len(one.long_axes) > 1] or states
        by_name = {one.name: one for one in states}
        if set(_GAS[:3]) <= set(by_name) <= set(_GAS):
            return [by_name[name] for name in _GAS if name in by_name]
    first = states[0]
    choices = [one.path for one in states]
    if len(states) == 1 and wanted is None and names_coefficients(first.name):
        raise Question(f"by its name, {first.label} may hold spectral coefficients", choices)
    if len(states) == 1:
        return states
    if _are_samples(states):
        return [_stacked(states)]
    if options.many and all(len(one.shape) == 1 for one in states) and len(states) >= MIN_POINTS:
        raise StateError(
            f"the file holds the separate columns {listed(choices)}; a test set is one matrix with "
            "a row for each state, so remove any title or header, and any cell that is no number"
        )
    is_alike = len({one.shape for one in states}) == 1
    if options.channels == len(states) or (is_alike and options.kind == "runs"):
        choices = [",".join(choices), *choices]
    doubt = "the file holds several possible states"
    has_times = any(role_of(name) == "time" for one in pool for name in (one.name, *one.axis_names))
    if options.kind == "runs" and not has_times:
        doubt += " and no times (a steady map takes its arrays as `inputs` and `outputs`)"
    raise Question(first.doubt or doubt, choices)


def _states(pool: list[Variable]) -> list[Variable]:
    """The variables that are not coordinates of another."""
    states = [one for one in pool if not (one.is_grid or holds_times(one))]
    if all(names_space(one.name) or is_like_positions(one) for one in states):
        states = [one for one in pool if one.name == "T"] or states or pool  # T: a temperature
    if len(pool) > 200:  # too many to compare in pairs
        return [one for one in states if not one.group.endswith(("grid", "coords"))] or states
    grids = {state: coordinates_of(state, pool) for state in states}
    taken = {grid.source for found in grids.values() for grid in found.grids}
    rest = [one for one in states if one not in taken] or states
    # An array that does not fit x is a history or a log, unless its name says otherwise.
    fitting = [one for one in rest if not grids[one].misfit]
    stems = {_stem(one.name) for one in fitting}
    found = [one for one in rest if names_state(one.name) or _stem(one.name) in stems] or rest
    heading = re.split("[,;]", found[0].name)[0]  # `x,u` above a single column
    if len(found) == 1 and names_space(heading) and is_even_vector(found[0]):
        raise StateError(
            f"the file holds only the positions {found[0].label} and no values for them"
        )
    return found


def _stem(name: str) -> str:
    """The letters that a name begins with: u for u0 and for u_final."""
    return re.split(r"[\W\d_]", name)[0]


def _are_samples(states: list[Variable]) -> bool:
    """Whether each array is one sample, as in PDEBench's numbered groups or columns u1, u2, …"""
    alike = len({(_NUMBER.sub("#", one.path), one.shape) for one in states}) == 1
    in_groups = all(one.group.rpartition("/")[2].isdecimal() for one in states)
    # Two or three numbered arrays are more likely an input and its output, or components.
    return alike and (
        len(states) >= MIN_POINTS or (in_groups and len({one.name for one in states}) == 1)
    )


def _stacked(samples: list[Variable]) -> Variable:
    samples = sorted(samples, key=lambda one: by_number(one.path))
    first = samples[0]

    def read(index: Index) -> np.ndarray:
        return np.stack([one.block(index[1:]) for one in samples[index[0]]])

    return replace(
        first,
        shape=(len(samples), *first.shape),
        read=read,
        axis_names=("sample", *(first.axis_names or [""] * len(first.shape))),
        positions=first.positions and (None, *first.positions),
        notes=(f"Took {first.path} to {samples[-1].path} as the samples.",),
    )
