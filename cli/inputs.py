"""--inputs and --outputs: the arrays of a map, or what a step takes besides its state."""

import re
from contextlib import suppress
from typing import Any

from ..formats import store
from .arrays import as_stored, by_name, opened, split
from .options import print_notes

INPUT_OPTIONS = {
    "inputs": "A map's inputs: FILE, FILE:ARRAY or a stack's id. Repeat it as NAME=… for named "
    "inputs, where a number also serves every case",
    "outputs": "In place of --truth: a map's true outputs, as FILE, FILE:ARRAY or a stack's id",
    "output_layout": "As --layout, if the axes of --outputs are not those of --inputs",
}


def read_inputs(fields: dict[str, Any]) -> None:
    """Replace the options' texts by arrays. Beside states, --layout is about those alone."""
    is_map = "inputs" in fields and not fields.keys() & {"base", "states", "data"}
    layout = fields.pop("layout", None) if is_map else None
    if "inputs" in fields:
        texts = by_name("--inputs", fields["inputs"])
        named = {name: _values(text, name, layout, fields) for name, text in texts.items()}
        fields["inputs"] = named.get("", named)
    if "outputs" in fields:
        layout = fields.pop("output_layout", layout)
        fields["outputs"] = _values(fields["outputs"], "", layout, fields, "output_space")


def _values(
    text: str, name: str, layout: str | None, fields: dict[str, Any], space: str = "space"
) -> Any:
    """What one option's text stands for: a stored stack's id, a number or an array.

    The first axis counts the cases, as in Python, unless a layout or the file says otherwise.
    """
    if store.is_id(text):
        return text
    with suppress(ValueError):
        return [float(text)]
    path, chosen = split(text)
    with opened(path, chosen, name) as array:
        words = re.findall(r"\w+", layout or "")
        # One number for each case has no axes to put in order.
        if len(array.long_axes) < 2 or not (words or any(map(array.role, array.long_axes))):
            return as_stored(array)

    from ..formats.reader import read_states

    stack = read_states(path, variable=array.path, layout=layout, endpoint=False)
    print_notes(path, stack.notes)
    if stack.space:
        fields.setdefault(space, stack.space.with_channels(None))
    return stack
