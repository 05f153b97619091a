"""What a request is refused for, before anything is computed."""

from typing import Any

import numpy as np

from ...core.grid import Grid, as_product
from ...core.space import Space
from ...errors import RequestError
from ...formats import store
from ...models.metadata import ModelMetadata
from ...solvers.equation import LARGEST
from ...solvers.registry import get_equation
from .fields import MAX_STATES
from .modes import MAX_COLUMNS, MODE_FIELDS, columns_up_to, highest_of
from .slices import check_is_one_field
from .sources import (
    Fields,
    Source,
    differentiated_inputs,
    has_state,
    main_source,
    named_inputs,
    runs_and_frames,
)
from .user_arrays import UserArray, check_finite

# In the states that are held all at once: random ones, and those of a pod basis.
MAX_HELD = 2**27


def check_what_is_given(asked: Fields, card: ModelMetadata) -> None:
    """Fields that do not go together."""
    given, names = asked.keys(), named_inputs(asked)
    if given >= {"base", "states"}:
        raise RequestError("give either `base`, one state, or `states`, a test set")
    if "data" in given and ("base" in given or not isinstance(asked.get("states", 1), int)):
        raise RequestError("the states are taken from `data`; `states` may only say how many")
    if "inputs" in given and not names and given & {"base", "states", "data"}:
        raise RequestError(
            'beside states, inputs go by name, as in inputs={"nu": values}; for a map that is not '
            "a step in time, leave the states out"
        )
    is_map = "inputs" in given and not given & {"base", "states", "data"}
    if is_map and asked.get("horizon"):
        raise RequestError("`inputs` without `states` is a map, which has no horizon")
    if "outputs" in given and ("truth" in given or not (is_map or asked.get("horizon") == 0)):
        raise RequestError(
            "`outputs` go with `inputs`, for a steady map that has no `truth`; give runs as `data`"
        )
    if "data" in given and asked.get("horizon") == 0:
        raise RequestError("runs take steps in time; for a steady map give `inputs` and `outputs`")
    if "varied" in given and asked["varied"] not in (free := differentiated_inputs(asked)):
        choices = ", ".join(free) or "there are none"
        raise RequestError(f"varied must be one of the named inputs that hold floats: {choices}")
    spaces = asked.get("space")
    if isinstance(spaces, dict) and (unknown := spaces.keys() - names.keys()):
        raise RequestError(f"`space` names {min(unknown)!r:.40}, which is not one of `inputs`")
    is_plain = spaces is None or isinstance(spaces, Grid) and spaces.mask is None
    is_ours = "equation" in given and not given & {"truth", "data", "outputs"}
    if (names or not is_plain or "output_space" in given) and (is_ours or card.source != "code"):
        who = f"the {asked['equation']} solver" if is_ours else f"the model {card.name}"
        raise RequestError(
            f"{who} takes one state on a plain grid; `inputs` and `space` are for your own model "
            "and `truth`"
        )


def check_resolved(
    fields: dict[str, Any],
    asked: Fields,
    space: Space,
    card: ModelMetadata,
    truth: ModelMetadata | None,
) -> None:
    source = main_source(fields)
    for role, owner in (("model", card), ("truth", truth)):
        is_told = owner and owner.receives_eta(named_inputs(fields), has_state=has_state(fields))
        if is_told and fields["eta"] is None:
            raise RequestError(
                f"the {role} takes a second argument; give its value as `eta`, or one for each "
                "state in `inputs`"
            )
    if card.framing.has_window and not fields["horizon"]:
        raise RequestError("a map that is not a step in time has no `history` and no `predicts`")
    if fields["horizon"] and fields["output_space"] is not None:
        raise RequestError(
            "a step returns a state; `output_space` is for `inputs` without `states`"
        )
    if source.shape not in (None, space.given_shape) and fields["basis"] != "fourier":
        raise RequestError(
            f"expected states of shape {space.given_shape}, got {source.shape}; only periodic "
            "states are resampled, so give them on the model's grid"
        )
    _check_states(fields, source, space)
    _check_lengths(fields, source.count, card)
    if not any(owner and owner.bases for owner in (card, truth)):  # their masks are not known here
        check_values(fields, space.mask)
    _check_axes(fields, asked, card, truth)
    _check_prompt(fields, asked, card, truth, space)
    _check_modes(fields, space, source.count)


def _check_axes(
    fields: Fields, asked: Fields, card: ModelMetadata, truth: ModelMetadata | None
) -> None:
    """Only where nobody has said what the axes of a state are."""
    is_declared = any(owner and (owner.n or owner.bases) for owner in (card, truth))
    if is_declared or fields["channels"] or asked.keys() & {"space", "n", "equation"}:
        return
    for name in ("data", "states"):
        given = fields[name]
        if isinstance(given, UserArray) and fields["n"] and not given.has_known_axes:
            check_is_one_field(given, name if fields["horizon"] else "inputs")


def check_values(fields: Fields, mask: Any) -> None:
    for name in ("base", "states"):
        if isinstance(values := fields[name], UserArray):
            values.check_finite(name if fields["horizon"] or name == "base" else "inputs", mask)
        elif isinstance(values, tuple) and max(map(abs, values)) > LARGEST:
            check_finite(np.array(values), mask, f"{name}: the value at index")


def _check_states(fields: Fields, source: Source, space: Space) -> None:
    equation = get_equation(fields["equation"]) if fields["equation"] else None
    base, names = fields["base"], [*(equation.base_states if equation else ()), "random"]
    if isinstance(base, str) and base not in names and not store.is_id(base):
        choices = ", ".join(names)
        raise RequestError(
            f"unknown base {base[:80]!r}; choose from {choices}, or an uploaded state's id"
        )
    if (count := source.count) > MAX_STATES:
        raise RequestError(f"a test set has up to {MAX_STATES:,} states, got {count:,}")
    if (source.shape is None or fields["basis"] == "pod") and count * space.size > MAX_HELD:
        what = "random states" if source.shape is None else "the states of a pod basis"
        raise RequestError(
            f"{what} may hold {MAX_HELD:,} values in all, and {count:,} of this size hold "
            f"{count * space.size:,}; ask for fewer"
        )
    if fields["shown"] is not None and fields["shown"] >= count:
        raise RequestError(f"shown must be from 0 to {count - 1}, got {fields['shown']}")
    if fields["basis"] == "pod" and count < 2:
        raise RequestError("the pod basis is made from `states`; give two or more")


def _check_lengths(fields: Fields, count: int, card: ModelMetadata) -> None:
    """A single value of an input serves every state."""
    owner = "`states` has" if fields["horizon"] else "the inputs have"
    if fields["data"] is not None:
        (count, frames), owner = runs_and_frames(fields), "`data` has"
        if frames < (needed := card.framing.window + 1):
            raise RequestError(
                f"the runs have {frames} frames, and one call of this model spans {needed}: it "
                f"reads {card.framing.reads} and predicts {card.framing.writes}"
            )
    lengths = {name: Source.of(value, name).count for name, value in named_inputs(fields).items()}
    if not has_state(fields):
        owner = f"the input {max(lengths, key=lengths.__getitem__)} has"
    for name, length in lengths.items():
        if length not in (1, count):
            raise RequestError(
                f"the input {name} has {length:,} values along its first axis, and {owner} "
                f"{count:,}; give one for each, or a single one for all"
            )
    if (
        fields["outputs"] is not None
        and (given := Source.of(fields["outputs"], "outputs").count) != count
    ):
        raise RequestError(f"`outputs` has {given:,} along its first axis, and {owner} {count:,}")


def _check_prompt(
    fields: dict[str, Any],
    asked: Fields,
    card: ModelMetadata,
    truth: ModelMetadata | None,
    space: Space,
) -> None:
    misleads = fields["corruption"] and fields["corruption_kind"] != "noise" and card.uses_prompt
    if prompt := fields["prompt"]:
        if not card.uses_prompt:
            raise RequestError(f"{card.name} is a FixedOperator, which takes no prompt")
        shapes: list[Any] = [
            side.values.shape if isinstance(side, UserArray) else () for side in prompt
        ]
        if shapes[0] != shapes[1] or shapes[0][1:] != space.state_shape:
            raise RequestError(
                f"expected a prompt of two stacks of shape (demos, {str(space.state_shape)[1:]}, "
                f"got {shapes[0]} and {shapes[1]}; give the demos on the model's grid"
            )
        for side in prompt:
            side.check_finite("prompt", space.mask)
        fields["demos"] = asked.get("demos", shapes[0][0])
        if fields["demos"] > shapes[0][0]:
            raise RequestError(
                f"the prompt has {shapes[0][0]} demos, and demos is {fields['demos']}"
            )
    is_solved = (
        truth.takes_eta and (card.trained_range or fields["equation"])
        if truth
        else fields["data"] is None and fields["outputs"] is None
    )
    if misleads and not is_solved:
        raise RequestError(
            "this corruption solves the demos at another η, so it needs a truth f(u, eta) and the "
            "model's trained_range; use corruption_kind noise"
        )
    if fields["demos"] > card.max_demos:
        raise RequestError(f"{card.name} holds up to {card.max_demos} demos, got {fields['demos']}")


def _check_modes(fields: Fields, space: Space, count: int) -> None:
    for name in MODE_FIELDS:
        basis = "fourier" if name == "bandwidth" else fields["basis"]
        if fields[name] > (highest := highest_of(space, basis, count)):
            where = (
                f"for {count} states" if basis == "pod" else f"on {as_product(space.shape)} points"
            )
            raise RequestError(f"{name} must be from 1 to {highest} {where}, got {fields[name]}")
        if basis == "sine" and fields[name] ** 2 < space.dimensions:
            raise RequestError(f"{name} must be 2 or more: no product of sines has |k| = 1")
        if (
            name != "bandwidth"
            and (columns := columns_up_to(space, basis, fields[name])) > MAX_COLUMNS
        ):
            raise RequestError(
                f"{name} = {fields[name]} means about {columns:,} columns; the limit is "
                f"{MAX_COLUMNS:,}"
            )
