"""An array's axes in words: those that a user gives, and those that a question offers."""

from dataclasses import replace
from itertools import combinations, permutations, product

from ..errors import AmbiguousStateError, StateError
from .names import role_of
from .options import WORDS, Options
from .state import MIN_POINTS
from .variables import Variable, listed

# A longer axis without a name is not offered as the channels.
_FEW_CHANNELS = 12


def with_layout(state: Variable, options: Options) -> Variable:
    """The words replace any names. Axes of length one may be left out."""
    if not (words := ["nodes" if word == "node" else word for word in options.words]):
        return state
    axes = range(len(state.shape)) if len(words) == len(state.shape) else state.long_axes
    if len(words) != len(axes):
        raise StateError(
            f"the layout '{' '.join(options.words)}' names {len(words)} axes, and {state.label} "
            f"has the shape {state.shape}"
        )
    named = dict(zip(axes, words, strict=True))
    return replace(state, axis_names=tuple(named.get(a, "") for a in range(len(state.shape))))


def which_layout(
    state: Variable, options: Options, doubt: str, *, is_run: bool = False
) -> StateError:
    """A question that offers each layout that fits the sizes and the names, usual ones first."""
    axes, sizes = state.long_axes, state.shape
    names = [state.axis_name(axis) for axis in axes]
    roles = [role_of(name) for name in names]
    if roles.count("time") > 1:
        roles = ["" if role == "time" else role for role in roles]
    counts = [options.dimensions] if options.dimensions else [1, 2, 3]
    needs_time = options.kind == "runs" or options.frame is not None
    lone, choices = "time" if is_run or needs_time else "sample", []
    for end, count in product(range(len(axes), 0, -1), counts):
        if count > end or min(sizes[axis] for axis in axes[end - count : end]) < MIN_POINTS:
            continue
        own = roles[end - count : end]
        space = own if sorted(own) == [*"xyz"[:count]] else [*"xyz"[:count]]
        for rest in permutations(("sample", "time", "channel"), len(axes) - count):
            words = [*rest[: end - count], *space, *rest[end - count :]]
            at = {word: place for place, word in enumerate(words)}
            held = sizes[axes[at["channel"]]] if "channel" in at else 1
            is_few = held <= _FEW_CHANNELS or names[at["channel"]]
            if (
                all(role in ("", word) for role, word in zip(roles, words, strict=True))
                and (held == options.channels if options.channels else is_few)
                and (lone in at or len(rest) <= bool(options.channels) or any(names))
                and ("time" in at or not needs_time)
            ):
                choices.append(" ".join(words))
    choices.sort(key=_pairs_out_of_order)
    shape = f"{state.label} has the shape {state.shape}" + f" along {listed(names)}" * any(names)
    if not choices:
        return StateError(f"{shape}: {doubt}; name its axes with layout, or save a slice of it")
    message = f"{shape}: {doubt}; set layout to one of {listed(choices)}"
    return AmbiguousStateError(message, "layout", choices)


def _pairs_out_of_order(layout: str) -> int:
    return sum(one > other for one, other in combinations(map(WORDS.index, layout.split()), 2))
