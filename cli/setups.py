"""The options that say what to audit, which `audit` and the studies share."""

from pathlib import Path
from typing import Any

from ..formats.tscope import SUFFIX
from ..plugins import import_target
from . import options
from .arrays import by_name
from .files import read_files
from .inputs import read_inputs
from .spaces import read_spaces


def arguments_of(equation: str | None, extra: list[str], **given: Any) -> dict[str, Any]:
    """What the Python functions take, from a command's own options and its further ones."""
    # With no equation, the first further option lands in its place.
    if equation and equation.startswith("-"):
        extra, equation = [equation, *extra], None
    options.import_plugins(given.pop("plugin", None) or [])
    fields = options.further_fields(extra) | {k: v for k, v in given.items() if v is not None}
    fields |= {"equation": equation, "device": fields.get("device", "auto")}
    if "truth" in fields and not fields["truth"].endswith(SUFFIX):
        from ..models.offers import truths_from_specs

        spec = fields["truth"]
        named = spec if "=" in spec else f"{spec.rpartition(':')[2] or spec}={spec}"
        [fields["truth"]] = truths_from_specs([named]).values()
    if fields.get("objective") not in (None, "norm", "misfit"):
        fields["objective"] = import_target(fields["objective"])
    for field in fields.keys() & {"values", "bases", "bandwidths"}:
        fields[field] = fields[field].split(",")
    # With runs there are no outputs, so these name the fields of a folder of mesh files.
    has_meshes = "outputs" in fields and Path(fields.get("data", "none")).is_dir()
    read_spaces(fields)
    if not has_meshes:
        read_inputs(fields)
    elif "inputs" in fields:
        fields["inputs"] = {
            name or field: field for name, field in by_name("--inputs", fields["inputs"]).items()
        }
    if "model" in fields:
        names = fields["inputs"] if isinstance(fields.get("inputs"), dict) else ()
        fields["model"] = options.model_of(fields["model"], fields["device"], names)
    # The spaces of named inputs say nothing about the states.
    of_inputs = {"space": fields.pop("space")} if isinstance(fields.get("space"), dict) else {}
    if not has_meshes:
        read_files(fields)
    return fields | of_inputs
