"""An array's axes in words: those that a user gives, and those that a question offers."""

from collections.abc import Iterator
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
    """The array with the user's words as its axes' names. Axes of length one may be left out."""
    words = ["nodes" if word == "node" else word for word in options.words]
    if not words:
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
    sizes = [state.shape[axis] for axis in state.long_axes]
    names = [state.axis_name(axis) for axis in state.long_axes]
    roles = [role_of(name) for name in names]
    if roles.count("time") > 1:
        roles = ["" if role == "time" else role for role in roles]
    needs_time = options.kind == "runs" or options.frame is not None
    # To keep the list short, a bare array is offered only in the layouts that have this word.
    usual_word = "time" if is_run or needs_time else "sample"

    def fits(words: list[str]) -> bool:
        if any(role not in ("", word) for role, word in zip(roles, words, strict=True)):
            return False
        if needs_time and "time" not in words:
            return False
        channels = sizes[words.index("channel")] if "channel" in words else 1
        if options.channels and channels != options.channels:
            return False
        if not options.channels and channels > _FEW_CHANNELS and not names[words.index("channel")]:
            return False
        others = [word for word in words if word not in ("x", "y", "z")]
        return usual_word in words or any(names) or len(others) <= (1 if options.channels else 0)

    layouts = _possible_layouts(sizes, roles, options.dimensions)
    choices = sorted((" ".join(words) for words in layouts if fits(words)), key=_pairs_out_of_order)
    shape = f"{state.label} has the shape {state.shape}"
    if any(names):
        shape += f" along {listed(names)}"
    if not choices:
        return StateError(f"{shape}: {doubt}; name its axes with layout, or save a slice of it")
    message = f"{shape}: {doubt}; set layout to one of {listed(choices)}"
    return AmbiguousStateError(message, "layout", choices)


def _possible_layouts(
    sizes: list[int], roles: list[str], dimensions: int | None
) -> Iterator[list[str]]:
    """Every way to name the axes in which space is a run of axes that are long enough."""
    counts = [dimensions] if dimensions else [1, 2, 3]
    for end, count in product(range(len(sizes), 0, -1), counts):
        start = end - count
        if start < 0 or min(sizes[start:end]) < MIN_POINTS:
            continue
        space = list("xyz"[:count])
        if sorted(roles[start:end]) == space:  # the file's own order, such as (y, x)
            space = roles[start:end]
        for others in permutations(("sample", "time", "channel"), len(sizes) - count):
            yield [*others[:start], *space, *others[start:]]


def _pairs_out_of_order(layout: str) -> int:
    return sum(one > other for one, other in combinations(map(WORDS.index, layout.split()), 2))
