"""Files of states and runs that are named on the command line."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import RequestError
from ..formats import store
from ..solvers.registry import get_equation
from .options import messages

READING_OPTIONS = {
    "variable": "Which array or column; u,v makes two arrays the channels",
    "layout": "The array's axes in words, as in 'sample time x'; also channel, y, z and node",
    "sample": "Which member of a batch, from 0",
    "frame": "Which time of a run, from 0",
    "dimensions": "How many axes are space, if the file does not name them",
    "regrid": "true moves the values to an even periodic grid, also for your own solver",
}


class _Reading(BaseModel):
    variable: str | None = None
    layout: str | None = None
    sample: int | None = None
    frame: int | None = None
    dimensions: int | None = None
    channels: int | None = None
    regrid: bool | None = None
    endpoint: bool | None = None


def read_files(fields: dict[str, Any]) -> None:
    """Replaces the names of files by what they hold."""
    equation = fields["equation"] and get_equation(fields["equation"])
    given = {name: fields.pop(name) for name in READING_OPTIONS if name in fields}
    names = ("random", *(equation.base_states if equation else ()))
    files = [
        field
        for field in ("data", "base", "states")
        if (text := fields.get(field)) and text not in names
        if not (store.is_id(text) or text.isdecimal()) and (Path(text).exists() or "." in text)
    ]
    if not files:
        if given or "endpoint" in fields:
            flag = f"--{next(iter(given), 'endpoint')}"
            raise RequestError(f"{flag} needs --base FILE, --states FILE or --data FILE")
        return
    if equation and not given.get("layout"):
        given.setdefault("dimensions", equation.default_grid.dimensions)
    field, path = files[0], fields[files[0]]
    read = _read_runs if field == "data" else _read_states
    fields[field] = _with_notes(path, read(field, fields, _implied(fields) | given))


def _implied(fields: dict[str, Any]) -> dict[str, Any]:
    """What the other options, the model and the truth say about a state."""
    cards = [card for k in ("model", "truth") if (card := getattr(fields.get(k), "metadata", None))]
    n = fields.get("n") or next((card.n for card in cards if card.n), None)
    axes = n.count(",") + 1 if isinstance(n, str) else len(n) if isinstance(n, tuple) else None
    channels = fields.get("channels") or next((c.channels for c in cards if c.channels), None)
    return {"dimensions": axes, "channels": channels}


def _read_runs(field: str, fields: dict[str, Any], given: dict[str, Any]) -> Any:
    from ..formats.runs import read_runs

    for name in given.keys() & {"sample", "frame", "regrid"}:
        raise RequestError(f"--{name} does not apply to --data, whose runs are used as they are")
    reading = _checked(given | {"endpoint": fields.pop("endpoint", None)})
    return read_runs(fields[field], **reading, space=fields.get("space"))


def _read_states(field: str, fields: dict[str, Any], given: dict[str, Any]) -> Any:
    from ..formats.reader import read_state, read_states

    if field == "base":  # a single state sets the size of the grid
        given = given | {"endpoint": fields.pop("endpoint", None)}
    state = (read_states if field == "states" else read_state)(fields[field], **_checked(given))
    if state.space:
        fields.setdefault("space", state.space)
    return state


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    try:
        return _Reading.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        raise RequestError(f"--{RequestError.of(error)}") from None


def _with_notes(path: str, read: Any) -> Any:
    for note in read.notes:
        messages.print(f"{Path(path).name}: {note}")
    return read
