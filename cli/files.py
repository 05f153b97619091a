"""Files of states and runs that are named on the command line."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from ..errors import RequestError
from ..formats import store
from ..formats.state import BaseState
from ..solvers.registry import get_equation
from .options import print_notes

if TYPE_CHECKING:
    from ..formats.runs import Runs

READING_OPTIONS = {
    "variable": "Which array or column; u,v makes two arrays the channels",
    "layout": "The array's axes in words, as in 'sample time x'; also channel, y, z and node",
    "sample": "Which member of a batch, from 0",
    "frame": "Which time of a run, from 0",
    "dimensions": "How many axes are space, if the file does not name them",
    "regrid": "true moves the values to an even periodic grid, also for your own solver",
}


class _FileOptions(BaseModel):
    variable: str | None = None
    layout: str | None = None
    sample: int | None = None
    frame: int | None = None
    dimensions: int | None = None
    channels: int | None = None
    regrid: bool | None = None
    endpoint: bool | None = None


def read_files(fields: dict[str, Any]) -> None:
    """Replace the name of a file of states or runs by what it holds."""
    equation = fields["equation"] and get_equation(fields["equation"])
    given = {name: fields.pop(name) for name in READING_OPTIONS if name in fields}
    names = ("random", *(equation.base_states if equation else ()))
    files = [field for field in ("data", "base", "states") if _is_file(fields.get(field), names)]
    if not files:
        if given or "endpoint" in fields:
            flag = f"--{next(iter(given), 'endpoint')}"
            raise RequestError(f"{flag} needs --base FILE, --states FILE or --data FILE")
        return
    if equation and not given.get("layout"):
        given.setdefault("dimensions", equation.default_grid.dimensions)
    field = files[0]
    path = fields[field]
    given = _implied(fields) | given
    read = _read_runs(fields, given) if field == "data" else _read_states(field, fields, given)
    print_notes(path, read.notes)
    fields[field] = read


def _is_file(text: str | None, named_states: tuple[str, ...]) -> bool:
    """Whether an option's text is a path, and not a state's name, a stored id or a count."""
    if not text or text in named_states or store.is_id(text) or text.isdecimal():
        return False
    return Path(text).exists() or "." in text


def _implied(fields: dict[str, Any]) -> dict[str, Any]:
    """What the other options, the model and the truth say about a state."""
    n = fields.get("n")
    channels = fields.get("channels")
    for name in ("model", "truth"):
        if metadata := getattr(fields.get(name), "metadata", None):
            n = n or metadata.n
            channels = channels or metadata.channels
    dimensions = None
    if isinstance(n, str):
        dimensions = len(n.split(","))
    elif isinstance(n, tuple):
        dimensions = len(n)
    return {"dimensions": dimensions, "channels": channels}


def _read_runs(fields: dict[str, Any], given: dict[str, Any]) -> "Runs":
    from ..formats.runs import read_runs

    for name in ("sample", "frame", "regrid"):
        if name in given:
            raise RequestError(
                f"--{name} does not apply to --data, whose runs are used as they are"
            )
    options = _checked(given | {"endpoint": fields.pop("endpoint", None)})
    return read_runs(fields["data"], **options, space=fields.get("space"))


def _read_states(field: str, fields: dict[str, Any], given: dict[str, Any]) -> BaseState:
    from ..formats.reader import read_state, read_states

    if field == "base":  # a single state sets the size of the grid
        given = given | {"endpoint": fields.pop("endpoint", None)}
    read = read_states if field == "states" else read_state
    state = read(fields[field], **_checked(given))
    if state.space:
        fields.setdefault("space", state.space)
    return state


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    try:
        return _FileOptions.model_validate(given).model_dump(exclude_none=True)
    except ValidationError as error:
        raise RequestError(f"--{RequestError.of(error)}") from None
