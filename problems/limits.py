"""What a problem is refused for, before anything is computed."""

import numpy as np

from ..core.arrays import Array
from ..core.grid import Grid, as_product
from ..core.space import Space
from ..errors import RequestError
from ..formats import store
from ..models.metadata import ModelMetadata
from ..solvers.equation import LARGEST
from ..solvers.registry import get_equation
from .arrays import UserArray, check_finite
from .definition import CompleteDefinition, Definition
from .field_types import MAX_STATES, check_spaces_are_whole
from .mixed_fields import check_is_one_field
from .modes import MAX_COLUMNS, MODE_FIELDS, columns_up_to, highest_of
from .source import Source

# The most values in states that are all held at once: random ones, and those of a pod basis.
MAX_HELD = 2**27


def check_what_is_given(given: Definition, model: ModelMetadata) -> None:
    """Refuse arguments that do not go together."""
    check_spaces_are_whole(given.space, given.output_space)
    names, has_states = given.named_inputs, given.gives("base", "states", "data")
    if given.gives("base") and given.gives("states"):
        raise RequestError("give either `base`, one state, or `states`, a test set")
    if given.gives("data") and (given.gives("base") or not isinstance(given.states, int | None)):
        raise RequestError("the states are taken from `data`; `states` may only say how many")
    if given.gives("inputs") and not names and has_states:
        raise RequestError(
            'beside states, inputs go by name, as in inputs={"nu": values}; for a map that is not '
            "a step in time, leave the states out"
        )
    is_map = given.gives("inputs") and not has_states
    if is_map and given.horizon:
        raise RequestError("`inputs` without `states` is a map, which has no horizon")
    if given.gives("outputs") and (given.truth or not (is_map or given.horizon == 0)):
        raise RequestError(
            "`outputs` go with `inputs`, for a steady map that has no `truth`; give runs as `data`"
        )
    if given.gives("data") and given.horizon == 0:
        raise RequestError("runs take steps in time; for a steady map give `inputs` and `outputs`")
    if isinstance(given.space, dict) and (unknown := given.space.keys() - names.keys()):
        raise RequestError(f"`space` names {min(unknown)!r:.40}, which is not one of `inputs`")
    is_plain = given.space is None or (isinstance(given.space, Grid) and given.space.mask is None)
    is_our_solver = given.has_solver and not given.truth
    is_our_model = model.source != "code" and model.architecture != "onnx"
    if (names or not is_plain or given.output_space) and (is_our_solver or is_our_model):
        who = f"the {given.equation} solver" if is_our_solver else f"the model {model.name}"
        raise RequestError(
            f"{who} takes one state on a plain grid; `inputs` and `space` are for your own model "
            "and `truth`"
        )


def check_completed(
    definition: CompleteDefinition,
    given: Definition,
    space: Space,
    model: ModelMetadata,
    solver: ModelMetadata | None,
) -> None:
    """Refuse a problem that does not suit the model, or that is too large."""
    source = definition.source
    functions = {"model": model} | ({"truth": solver} if solver else {})
    for role, function in functions.items():
        needs_eta = function.receives_eta(definition.named_inputs, has_state=definition.has_state)
        if needs_eta and definition.eta is None:
            remedy = "give its value as `eta`, or one for each state in `inputs`"
            if role == "model" and not function.hidden:
                remedy += ". If it is a hidden state, give `FixedOperator(model, hidden=True)`"
            which = "third" if function.hidden else "second"
            raise RequestError(f"the {role} takes a {which} argument; {remedy}")
    if model.hidden and not definition.horizon:
        raise RequestError("a map that is not a step in time has no hidden state to carry")
    if model.framing.has_window and not definition.horizon:
        raise RequestError("a map that is not a step in time has no `history` and no `predicts`")
    if definition.horizon and definition.output_space is not None:
        raise RequestError(
            "a step returns a state; `output_space` is for `inputs` without `states`"
        )
    if source.shape not in (None, space.given_shape) and definition.basis != "fourier":
        raise RequestError(
            f"expected states of shape {space.given_shape}, got {source.shape}; only periodic "
            "states are resampled, so give them on the model's grid"
        )
    _check_states(definition, source, space)
    _check_lengths(definition, source.count, model)
    # A function's own space may have a mask, which is not known here.
    if not any(function.bases for function in functions.values()):
        check_values(definition, space.mask)
    has_known_axes = definition.channels or given.gives("space", "n", "equation")
    if given.form and not given.form.channels_last:  # a layout or a dict has named the axes
        has_known_axes = True
    if not (has_known_axes or any(each.n or each.bases for each in functions.values())):
        _check_axes(definition)
    _check_modes(definition, space, source.count)


def check_values(definition: CompleteDefinition, mask: Array | None) -> None:
    """Refuse states that hold NaN or huge values outside the mask."""
    for name, values in (("base", definition.base), ("states", definition.states)):
        if isinstance(values, UserArray):
            values.check_finite(name if definition.horizon or name == "base" else "inputs", mask)
        elif isinstance(values, tuple) and max(map(abs, values)) > LARGEST:
            check_finite(np.array(values), mask, f"{name}: the value at index")


def _check_axes(definition: CompleteDefinition) -> None:
    for name, values in (("data", definition.data), ("states", definition.states)):
        if isinstance(values, UserArray) and definition.n and not values.has_known_axes:
            check_is_one_field(values, name if definition.horizon else "inputs")


def _check_states(definition: CompleteDefinition, source: Source, space: Space) -> None:
    base, count = definition.base, source.count
    named = get_equation(definition.equation).base_states if definition.equation else ()
    names = [*named, "random"]
    if isinstance(base, str) and base not in names and not store.is_id(base):
        raise RequestError(
            f"unknown base {base[:80]!r}; choose from {', '.join(names)}, or an uploaded state's id"
        )
    if count > MAX_STATES:
        raise RequestError(f"a test set has up to {MAX_STATES:,} states, got {count:,}")
    if (source.shape is None or definition.basis == "pod") and count * space.size > MAX_HELD:
        what = "random states" if source.shape is None else "the states of a pod basis"
        raise RequestError(
            f"{what} may hold {MAX_HELD:,} values in all, and {count:,} of this size hold "
            f"{count * space.size:,}; ask for fewer"
        )
    if definition.basis == "pod" and count < 2:
        raise RequestError("the pod basis is made from `states`; give two or more")


def _check_lengths(definition: CompleteDefinition, count: int, model: ModelMetadata) -> None:
    """Each input needs a value for every case, or a single one for all."""
    owner = "`states` has" if definition.horizon else "the inputs have"
    if definition.data is not None:
        count, frames = definition.runs_and_frames
        owner, framing = "`data` has", model.framing
        if frames <= framing.window:
            raise RequestError(
                f"the runs have {frames} frames, and one call of this model spans "
                f"{framing.window + 1}: it reads {framing.reads} and predicts {framing.writes}"
            )
    lengths = {name: Source.of(each, name).count for name, each in definition.named_inputs.items()}
    if not definition.has_state:
        owner = f"the input {max(lengths, key=lengths.__getitem__)} has"
    for name, length in lengths.items():
        if length not in (1, count):
            raise RequestError(
                f"the input {name} has {length:,} values along its first axis, and {owner} "
                f"{count:,}; give one for each, or a single one for all"
            )
    if definition.outputs is not None:
        outputs = Source.of(definition.outputs, "outputs").count
        if outputs != count:
            raise RequestError(
                f"`outputs` has {outputs:,} along its first axis, and {owner} {count:,}"
            )


def _check_modes(definition: CompleteDefinition, space: Space, count: int) -> None:
    for name in MODE_FIELDS:
        modes = getattr(definition, name)
        basis = "fourier" if name == "bandwidth" else definition.basis
        highest = highest_of(space, basis, count)
        if modes > highest:
            where = (
                f"for {count} states" if basis == "pod" else f"on {as_product(space.shape)} points"
            )
            raise RequestError(f"{name} must be from 1 to {highest} {where}, got {modes}")
        if basis == "sine" and modes**2 < space.dimensions:
            raise RequestError(f"{name} must be 2 or more: no product of sines has |k| = 1")
        columns = columns_up_to(space, basis, modes)
        if name != "bandwidth" and modes > 1 and columns > MAX_COLUMNS:
            raise RequestError(
                f"{name} = {modes} means about {columns:,} columns; the limit is {MAX_COLUMNS:,}"
            )
