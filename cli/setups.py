"""The options that say what to audit, which `audit` and the studies share."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..errors import RequestError
from ..formats import store
from ..plugins import import_target
from ..solvers.registry import get_equation
from . import options
from .options import messages

_PICKS = ("variable", "sample", "frame")
SHARED_HELP = """

Every REST field is an option too, such as --horizon, --length, --n, --channels, --basis, --modes,
--contexts, --seed and --corruption, and so are a model's own, such as --layers. --base and
--states may name a file: --variable, --sample, --frame, --dimensions and --regrid say how to
read it.
"""


def arguments_of(equation: str | None, extra: list[str], **given: Any) -> dict[str, Any]:
    """What the Python functions take, from a command's own options and its further ones."""
    # With no equation, the first further option lands in its place.
    if equation and equation.startswith("-"):
        extra, equation = [equation, *extra], None
    options.import_plugins(given.pop("plugin", None) or [])
    fields = options.further_fields(extra) | {k: v for k, v in given.items() if v is not None}
    fields |= {"equation": equation, "device": fields.get("device", "auto")}
    if "model" in fields:
        fields["model"] = options.model_of(fields["model"], fields["device"])
    if "truth" in fields:
        from ..models.offers import truths_from_specs

        spec = fields["truth"]
        named = spec if "=" in spec else f"{spec.rpartition(':')[2] or spec}={spec}"
        [fields["truth"]] = truths_from_specs([named]).values()
    if "objective" in fields:
        fields["objective"] = import_target(fields["objective"])
    for field in fields.keys() & {"values", "bases", "bandwidths"}:
        fields[field] = fields[field].split(",")
    _read_files(fields)
    return fields


def _read_files(fields: dict[str, Any]) -> None:
    equation = fields["equation"] and get_equation(fields["equation"])
    reading = {
        name: fields.pop(name) for name in (*_PICKS, "dimensions", "regrid") if name in fields
    }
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
