"""Arrays as users have them, with channels last or as a dict of fields, put in our order of axes.

That order is (cases, frames, channels, *points). The argument `form` then records how the user's
functions take a state, and shows that the arrays need no more arranging.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ..core.grid import Numbers
from ..core.space import Space
from ..core.state_form import Field, Shape, StateForm
from ..errors import RequestError, StateError
from ..formats import store
from ..formats.options import Options
from ..formats.runs import Runs
from ..formats.state import BaseState
from ..models.task import MIN_POINTS
from .arrays import UserArray, as_array, stored_values
from .axes import LEADING, ArrangedRuns, Axes, Hints, axes_of

_FORMS = TypeAdapter(StateForm)
_SWITCHES = TypeAdapter[bool | None](bool | None)


def arranged(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A problem's arguments without `layout` and `channels_last`, and with no dict of fields."""
    given = {name: value for name, value in arguments.items() if value is not None}
    layout = given.pop("layout", None)
    channels_last = _switch(given.pop("channels_last", None))
    arrays = [name for name, value in given.items() if _is_arrangeable(name, value)]
    if "form" in given:
        arrays = []
    if layout is not None and not arrays:
        raise RequestError(
            "`layout` names the axes of an array, or of a file that is given as `data` by its "
            "path; anything else has been read already, so give the layout to its reader"
        )
    one_channel = _axis_of_one_channel(given, arrays) if layout is None else None
    if one_channel == "last" and channels_last is None:
        channels_last = True
    has_dicts = any(_is_dict(given[name]) for name in arrays)
    if not (layout or has_dicts or one_channel or channels_last is not None):
        return given
    given.setdefault("form", StateForm())
    for name in arrays:
        _arrange(given, name, _words_of(layout), channels_last)
    if channels_last is not None:
        for name in given.keys() & {"form", "output_form"}:
            given[name] = replace(_FORMS.validate_python(given[name]), channels_last=channels_last)
    return given


def _arrange(
    given: dict[str, Any], name: str, layout: list[str], channels_last: bool | None
) -> None:
    """Replace one argument by its array in our order, and add what its axes have shown."""
    if name == "outputs":
        points = _declared_points(given.get("output_space"))
        hints = Hints(layout, channels_last, None, points, may_lack_channels=True)
        given[name], _, given["output_form"] = _arranged(name, given[name], hints)
        return
    stated = str(given.get("channels"))  # a query or a command line gives text
    count = int(stated) if stated.isdecimal() else None
    hints = Hints(layout, channels_last, count, _declared_points(given.get("space")))
    # Our equations of one field have no axis for it.
    keeps_one = "equation" not in given or count is not None
    given[name], channels, given["form"] = _arranged(name, given[name], hints, keeps_one=keeps_one)
    if channels and count not in (None, channels):
        raise RequestError(f"channels is {count}, and `{name}` has {channels}")
    if channels:
        given.setdefault("channels", channels)


def arranged_output(
    output: np.ndarray | Mapping[str, np.ndarray], channels_last: bool, declared: Space | None
) -> tuple[np.ndarray, StateForm]:
    """One output of a map's solver with its channels first, and the form that it had."""
    if not (channels_last or isinstance(output, Mapping)):
        return output, StateForm()
    hints = Hints([], channels_last, None, _declared_points(declared))
    stack = {k: v[None] for k, v in output.items()} if isinstance(output, Mapping) else output[None]
    values, _, form = _arranged("outputs", stack, hints)
    return values[0], replace(form, channels_last=channels_last or form.channels_last)


def arranged_like(values: Any, space: Space, layout: str | None, *, are_runs: bool) -> np.ndarray:
    """Predictions in the form of the data, in our order. Any members stay on the second axis."""
    name = "data" if are_runs else "outputs"
    fields = space.form.fields if _is_dict(values) else ()
    if _is_dict(values) and not fields:
        raise RequestError("`predictions` is a dict, and the data is one array; give both alike")
    # The axes of the first field, or of the whole array, if there are no members.
    axes = len(LEADING[name]) + len(space.given_shape)
    if fields:
        names = [field.name for field in fields]
        if set(values) != set(names):
            raise RequestError(f"`predictions` must be a dict with the fields {', '.join(names)}")
        arrays = {key: np.asarray(_array_of(f"predictions: {key}", values[key])) for key in names}
        if fields[0].components is None:
            axes -= 1
    else:
        arrays = {"": np.asarray(_array_of("predictions", values))}
    words = _words_of(layout)
    points = space.given_shape[1:] if fields or space.has_channel_axis else space.given_shape
    hints = Hints(words, space.form.channels_last, None, points, may_lack_channels=not are_runs)

    def one(member: dict[str, np.ndarray]) -> np.ndarray:
        try:
            return np.asarray(_arranged(name, member if fields else member[""], hints)[0])
        except RequestError as error:
            raise RequestError(str(error).replace(f"`{name}`", "`predictions`")) from None

    first = next(iter(arrays.values()))
    if first.ndim != axes + 1 or first.ndim == len(words):
        return one(arrays)
    members = range(first.shape[1])
    return np.stack([one({key: each[:, m] for key, each in arrays.items()}) for m in members], 1)


def with_form(space: Space, form: StateForm | None, names: tuple[str, ...], as_dict: bool) -> Space:
    """The states' space with their form, and with the names of their channels."""
    form, count = form or StateForm(), space.given_channels or 1
    if names and not len(names) == len(set(names)) == count:
        raise RequestError(
            f"channel_names needs a different name for each of {count} channels, got {names!r:.80}"
        )
    if as_dict and not form.fields:
        if not (names and space.has_channel_axis):
            raise RequestError(
                "as_dict needs an axis of channels with names, from a file or from `channel_names`"
            )
        form = replace(form, fields=tuple(map(Field, names)))
    if form.fields and len(form.channel_names) != space.given_channels:
        raise RequestError(f"the fields of `form` do not fit the states, which are on {space!r}")
    return space.with_form(form, names)


def _switch(value: object) -> bool | None:
    try:
        return _SWITCHES.validate_python(value)
    except ValidationError:
        raise RequestError(f"channels_last must be true or false, got {value!r:.40}") from None


def _is_dict(value: object) -> bool:
    """Whether it is a dict of fields. In JSON, a complex array is a dict too."""
    return isinstance(value, Mapping) and value.keys() != {"real", "imag"}


def _is_arrangeable(name: str, value: object) -> bool:
    """Whatever a reader has made is in order already, and a dict of `inputs` goes by name."""
    if name not in LEADING:
        return False
    if _is_dict(value):
        return name != "inputs"
    if isinstance(value, Runs | BaseState | UserArray):
        return False
    return isinstance(value, list | tuple | Mapping) or bool(getattr(value, "shape", ()))


def _axis_of_one_channel(given: Mapping[str, Any], arrays: list[str]) -> str | None:
    """Where the states of a step have an axis of length 1 that needs arranging, if they do."""
    name = next((name for name in ("data", "states") if name in arrays), None)
    if name is None or given.get("horizon") == 0:
        return None
    shape = _shape_of(given[name])[len(LEADING[name]) :]
    if len(shape) > 1 and shape[-1] == 1 and min(shape[:-1]) >= MIN_POINTS:
        return "last"
    if len(shape) > 1 and shape[0] == 1 and min(shape[1:]) >= MIN_POINTS and "equation" in given:
        return "first"
    return None


def _shape_of(value: object) -> Shape:
    """The shape of an array or of nested lists, of which only the first entries are looked at."""
    if isinstance(value, list | tuple) and value:
        return len(value), *_shape_of(value[0])
    return tuple(getattr(value, "shape", ()))


def _words_of(layout: str | None) -> list[str]:
    try:
        return Options("runs", layout=layout).words
    except StateError as error:
        raise RequestError(str(error)) from None


def _declared_points(space: object) -> Shape | None:
    return space.shape if isinstance(space, Space) and not isinstance(space, Numbers) else None


def _arranged(
    name: str, value: Any, hints: Hints, *, keeps_one: bool = True
) -> tuple[Any, int | None, StateForm]:
    """One argument's array, how many channels it has, and the form that it was given in."""
    form = StateForm()
    if _is_dict(value):
        parts = _axes_of_fields(name, value, hints)
        fields = tuple(Field(key, part.channels) for key, part in zip(value, parts, strict=True))
        # With no layout, functions are taken to want the fields as the user holds them.
        is_last = not hints.layout and any(part.has_channels_last for part in parts)
        form = StateForm(is_last, fields)
        channels: int | None = sum(part.channels or 1 for part in parts)
    else:
        parts = [axes_of(name, f"`{name}`", _array_of(f"`{name}`", value), hints)]
        channels = parts[0].channels
        if channels == 1 and not keeps_one:
            channels = None
    state_shape = (channels, *parts[0].points) if channels else parts[0].points
    if name == "data" and (form.fields or type(parts[0].values) is not np.ndarray):
        return ArrangedRuns(parts, state_shape), channels, form
    leading = parts[0].leading if LEADING[name] else ()
    wholes = [part.whole() for part in parts]
    joined = np.concatenate(wholes, axis=len(parts[0].leading)) if form.fields else wholes[0]
    return joined.reshape((*leading, *state_shape)), channels, form


def _array_of(label: str, value: Any) -> Any:
    """An array that may lie in a file stays there."""
    if isinstance(value, str) and store.is_id(value):
        return stored_values(value)
    if isinstance(value, BaseState):
        return value.values
    if hasattr(value, "shape") and not hasattr(value, "detach"):
        return value
    try:
        return as_array(value)
    except ValueError as error:
        raise RequestError(f"{label}: {error}") from None


def _axes_of_fields(name: str, fields: Mapping[Any, Any], hints: Hints) -> list[Axes]:
    if not fields or not all(isinstance(key, str) and key for key in fields):
        raise RequestError(f"a dict as `{name}` has one or more fields, each under its name")
    labels = [f"the field {key:.40} of `{name}`" for key in fields]
    arrays = list(map(_array_of, labels, fields.values()))
    # The field with the fewest axes shows the points, unless it has components itself.
    fewest = min(range(len(arrays)), key=lambda index: len(arrays[index].shape))
    hints = hints._replace(channels=None, may_lack_channels=True)
    scalar = axes_of(name, labels[fewest], arrays[fewest], hints._replace(channels_last=None))
    hints = hints._replace(points=scalar.points)
    parts = [axes_of(name, *pair, hints) for pair in zip(labels, arrays, strict=True)]
    first = parts[fewest]
    for label, part in zip(labels, parts, strict=True):
        if (part.leading, part.points) != (first.leading, first.points):
            raise RequestError(
                f"{label} has the shape {tuple(part.values.shape)}, and {labels[fewest]} has "
                f"{tuple(first.values.shape)}; all need the same cases, frames and points"
            )
    if len({np.iscomplexobj(array) for array in arrays}) > 1:
        raise RequestError(
            f"`{name}` has real and complex fields; give each complex one as two real ones"
        )
    return parts
