"""Files of states that are named on the command line."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..errors import RequestError
from ..formats import store
from ..solvers.registry import get_equation
from .options import messages

READING_OPTIONS = {
    "variable": "Which array or column; u,v makes two arrays the channels",
    "sample": "Which member of a batch, from 0",
    "frame": "Which time of a run, from 0",
    "dimensions": "How many axes are space, if the file does not name them",
    "regrid": "true moves values at cell centres or on an uneven mesh to even nodes",
}


def read_files(fields: dict[str, Any]) -> None:
    equation = fields["equation"] and get_equation(fields["equation"])
    reading = {name: fields.pop(name) for name in READING_OPTIONS if name in fields}
    names = ("random", *(equation.base_states if equation else ()))
    files = [
        field
        for field in ("base", "states")
        if (text := fields.get(field)) and text not in names
        if not (store.is_id(text) or text.isdecimal()) and (Path(text).exists() or "." in text)
    ]
    if not files:
        if reading or "endpoint" in fields:
            raise RequestError(
                "--variable, --sample, --frame and --endpoint need --base FILE or --states FILE"
            )
        return

    from ..formats.reader import read_state, read_states

    cards = [
        card for name in ("model", "truth") if (card := getattr(fields.get(name), "card", None))
    ]
    n = fields.get("n") or next((card.n for card in cards if card.n), None)
    axes = n.count(",") + 1 if isinstance(n, str) else len(n) if isinstance(n, tuple) else None
    regrid = reading.pop("regrid", False if "truth" in fields else None)
    reading.setdefault("dimensions", equation.default_grid.dimensions if equation else axes)
    reading["channels"] = fields.get("channels") or next(
        (c.channels for c in cards if c.channels), None
    )
    try:
        reading |= {k: int(v) for k, v in reading.items() if k != "variable" and v is not None}
    except ValueError:
        raise RequestError(
            "--sample, --frame, --dimensions and --channels are whole numbers"
        ) from None
    path, is_stack = Path(fields[files[0]]), files[0] == "states"
    is_line = not (is_stack or reading["channels"] or (reading["dimensions"] or 1) > 1)
    try:
        reading["regrid"] = TypeAdapter(bool | None).validate_python(regrid)
    except ValueError:
        raise RequestError("--regrid is true or false") from None
    if is_line:  # the reader of lines knows their positions, and so settles the end point itself
        reading["endpoint"] = fields.pop("endpoint", False if "truth" in fields else None)
    fields[files[0]] = state = (read_states if is_stack else read_state)(path, **reading)
    for note in state.notes:
        messages.print(f"{path.name}: {note}")
