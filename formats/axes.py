"""Which axis of an array is x, and which state the sample and frame options pick."""

import numpy as np

from ..errors import AmbiguousStateError, StateError, StateTooLargeError
from .state import MAX_POINTS, MIN_POINTS
from .variables import Variable, listed, names_space, names_time

# A line whose sharpest bend is this share of its range is no smooth periodic function.
ROUGH = 0.5
CLEARLY_SMOOTHER = 0.4


def space_axis(state: Variable, grid_size: int | None, time_size: int | None) -> int:
    named = [axis for axis, name in enumerate(state.axis_names) if names_space(name)]
    if len(named) == 1:
        return named[0]
    axes = [axis for axis in state.long_axes if state.shape[axis] >= MIN_POINTS]
    axes = [axis for axis in axes if state.shape[axis] == grid_size] or axes
    timeless = [axis for axis in axes if not _is_time(state, axis, time_size)]
    exact = [axis for axis in axes if state.shape[axis] != time_size]
    axes = timeless or exact or axes
    if len(axes) <= 1:
        return axes[0] if axes else int(np.argmax(state.shape))

    roughness = {axis: _roughness(state, axis) for axis in axes}
    best, second = sorted(axes, key=roughness.__getitem__)[:2]
    rival = axes[-1] if state.space_last else second
    if roughness[rival] > ROUGH and roughness[best] < CLEARLY_SMOOTHER * roughness[rival]:
        return best
    if state.space_last:
        return axes[-1]
    choices = [f"{state.path}:axis={axis}" for axis in axes]
    raise AmbiguousStateError(
        f"x could run along several axes of {state.label}, whose shape is {state.shape}; "
        f"set variable to one of {listed(choices)}",
        "variable",
        choices,
    )


def _is_time(state: Variable, axis: int, time_size: int | None) -> bool:
    if state.axis_names and names_time(state.axis_names[axis]):
        return True
    # PDEBench stores one time more than it has frames.
    return time_size in (state.shape[axis], state.shape[axis] + 1)


def _roughness(state: Variable, axis: int) -> float:
    """Batches jump about and trajectories do not close, but a state joins up smoothly."""
    if state.shape[axis] > MAX_POINTS:
        return 0.0 if axis == state.long_axes[-1] else np.inf
    bends = []
    for share in (0.13, 0.41, 0.78):
        try:
            line = state.line(axis, {a: int(share * n) for a, n in enumerate(state.shape)}).real
        except StateTooLargeError:
            break
        except StateError:  # a gap in another state is no reason to refuse this one
            continue
        if np.isfinite(line).all() and np.ptp(line) > 1e-9 * np.abs(line).max():
            bends.append(np.abs(np.diff(np.append(line, line[:2]), n=2)).max() / np.ptp(line))
    return float(np.mean(bends)) if bends else np.inf


def pick_state(
    state: Variable,
    space: int,
    time_size: int | None,
    *,
    sample: int | None,
    frame: int | None,
    channel: int | None,
    first_sample: int = 0,
) -> tuple[dict[int, int], list[str]]:
    """The index on every other axis. `first_sample` is 1 where line 0 holds the positions."""
    others = [axis for axis in state.long_axes if axis != space]
    times = [axis for axis in others if _is_time(state, axis, time_size)]
    named = [axis for axis in times if state.axis_names and names_time(state.axis_names[axis])]
    roles = {"frame": (named or times)[-1]} if times else {}
    others = [axis for axis in others if axis not in roles.values()]

    trailing = bool(others) and others[-1] > space and state.shape[others[-1]] < MIN_POINTS
    if trailing and len(state.shape) > 2 and (space > 0 or len(others) + len(roles) > 1):
        roles["channel"] = others.pop()
        if channel is None:
            choices = [f"{state.path}:channel={n}" for n in range(state.shape[roles["channel"]])]
            raise AmbiguousStateError(
                f"{state.label} has {len(choices)} channels; set variable to one of "
                f"{listed(choices)}",
                "variable",
                choices,
            )
    if len(others) + ("frame" in roles) > 2:
        raise StateError(
            f"{state.label} has shape {state.shape}: more axes than sample, time and one x"
        )
    # A lone unnamed axis is a batch or a trajectory, whichever the user says.
    lone = len(others) == 1 and "frame" not in roles
    after_one_sample = lone and len(state.shape) > 2 and state.shape[0] == 1 and not sample
    if lone and ((frame is not None and not sample) or after_one_sample):
        roles["frame"] = others.pop()
    roles |= dict(zip(("sample", "frame"), others, strict=False))

    at, notes = {}, []
    for option, value in (("sample", sample), ("frame", frame), ("channel", channel)):
        if option not in roles:
            if value:
                raise StateError(
                    f"{option} {value} does not apply: {state.label} has shape {state.shape} "
                    f"and no axis of {option}s; leave {option} out"
                )
            continue
        count = state.shape[roles[option]] - first_sample
        if not 0 <= (value or 0) < count:
            raise StateError(
                f"{option} {value} is out of range: {state.label} has {option}s 0 to {count - 1}"
            )
        at[roles[option]] = (value or 0) + first_sample
        if count > 1:
            unsure = lone and option == "sample" and value is None
            also = " (or frame 0, if it is a trajectory)" if unsure else ""
            notes.append(f"Took {option} {value or 0} of {count}{also}.")
    return at, notes
