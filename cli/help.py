"""The help for options that the requests check, and that the parser therefore does not know."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel
from typer.core import TyperCommand

from ..diagnostics.studies.plan import TAKES
from ..models.architectures import ARCHITECTURES
from ..rest.requests import AuditRequest, StudyRequest
from ..solvers.registry import equations
from .files import READING_OPTIONS
from .inputs import INPUT_OPTIONS
from .spaces import SPACE_OPTIONS

# The command's arguments, a field that only an array can fill, and those that an audit fills.
_NO_OPTIONS = {
    "equation",
    "study",
    "models",
    "quantities",
    "predictions",
    "prompt",
    "notes",
    "assumed",
}


class CommandWithFields(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        listed = {flag for parameter in self.params for flag in parameter.opts}
        for title, options in _sections((self.name or "").replace("-", "_")).items():
            flags = {f"--{name.replace('_', '-')}": text for name, text in options.items()}
            rows = [(f"{flag} VALUE", text) for flag, text in flags.items() if flag not in listed]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
            listed |= flags.keys()


def _sections(command: str) -> dict[str, Mapping[str, str]]:
    if command == "stabilize":  # it takes all that its cards take
        command = "assess"
    study = _described([StudyRequest]) if command in ("study", *TAKES) else {}
    if command in TAKES:
        study = {name: study[name] for name in TAKES[command] if name in study}
    names_of_eta: dict[str, list[str]] = {}
    for equation in equations():
        names_of_eta.setdefault(equation.parameter.name, []).append(equation.name)
    own = INPUT_OPTIONS | SPACE_OPTIONS
    audited = {name: text for name, text in _described([AuditRequest]).items() if name not in own}
    return {
        "The study": study,
        "What is audited (write a list with commas, as in --n 64,32)": audited,
        "Maps, named inputs and geometry": own,
        "Other names of --eta": {name: ", ".join(of) for name, of in names_of_eta.items()},
        "Options of some models": _described(each.options for each in ARCHITECTURES.values()),
        "Reading a file of states or runs": READING_OPTIONS,
    }


def _described(records: Iterable[type[BaseModel]]) -> dict[str, str]:
    """The help for each field of some pydantic models, by name."""
    texts = {}
    for record in records:
        for name, field in record.model_fields.items():
            if name not in _NO_OPTIONS:
                texts[name] = field.description or ""
                if field.default not in (None, ()):
                    texts[name] += f"  [default: {field.default}]"
    return texts
