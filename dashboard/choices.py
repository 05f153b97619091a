"""What a browser tab has chosen, and all that follows from it and from the service's catalog."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ..core.grid import Grid, as_product
from ..diagnostics.record import Record
from ..diagnostics.report import Report
from ..diagnostics.sections import Finding
from ..errors import RequestError, TangentscopeError
from ..formats.store import StoredState, is_id
from ..models.architectures import Options
from ..models.metadata import ModelMetadata
from ..problems.defaults import defaults
from ..problems.modes import MODE_FIELDS, highest_of
from ..rest.checks import Uploads
from ..rest.requests import AuditRequest
from ..solvers.equation import Equation
from ..solvers.fourier import grid, highest_mode
from ..solvers.registry import get_equation
from .client import Fields
from .labels import CHECK_LABELS, LABELS, in_screen_words
from .selection import CHECK, Look, Selection

# Further eigenvectors of a large mesh would take minutes.
_MOST_EIGENVECTORS = 256
# A first input is sent with each request, so it must be small.
_MOST_INPUT_VALUES = 2**14


class Choices:
    """A selection, read against the models, the solvers and the states that are on offer."""

    def __init__(self) -> None:
        self.selection = Selection.of({})
        # What the open view runs with, where nothing is chosen, in place of an audit's defaults.
        self.implied: Fields = {}
        self.catalog: dict[str, ModelMetadata] = {}
        self.truths: dict[str, ModelMetadata] = {}
        self.stored: dict[str, StoredState] = {}
        self.uploads = Uploads(files=[], limit=0)
        self._resolution: tuple[Any, Record | None] = None, None

    @property
    def equation(self) -> Equation[Any] | None:
        """The chosen equation, or None where the truth is a user's solver."""
        name = self.selection.fields.get("equation")
        return get_equation(name) if name else None

    @property
    def metadata(self) -> ModelMetadata | None:
        fields = self.selection.fields
        return self.catalog.get(fields.get("model") or fields.get("equation") or "")

    @property
    def truth(self) -> ModelMetadata | None:
        return self.truths.get(self.selection.fields.get("truth", ""))

    @property
    def resolved(self) -> Record | None:
        """The audit with the default numbers of modes; None while the choices do not fit."""
        fields, metadata, truth = self.selection.fields, self.metadata, self.truth
        asked = (fields, metadata, truth)
        if self._resolution[0] != asked:
            sized = {name: value for name, value in fields.items() if name not in MODE_FIELDS}
            resolved = None
            with suppress(TangentscopeError):
                resolved = (
                    AuditRequest.parse(None, sized).resolve(metadata, truth) if metadata else None
                )
            self._resolution = asked, resolved
        return self._resolution[1]

    @property
    def grid(self) -> Grid:
        """The audit's grid, or the nearest guess while the choices do not fit together."""
        if resolved := self.resolved:
            return resolved.grid
        metadata, usual = self.metadata, (self.equation or Equation).default_grid
        return Grid(
            (metadata and metadata.n) or usual.shape,
            channels=metadata.channels if metadata else None,
        )

    @property
    def is_map(self) -> bool:
        """Whether a user's model is no step in time."""
        declared = (metadata.horizon for metadata in (self.metadata, self.truth) if metadata)
        return not self.equation and 0 in (self.selection.fields.get("horizon"), *declared)

    @property
    def steps_in_time(self) -> bool:
        return bool(self.equation.horizon) if self.equation else not self.is_map

    @property
    def input_names(self) -> tuple[str, ...]:
        """The arguments of a user's model that go by name. A step's state is not among them."""
        if self.equation or not (metadata := self.metadata) or metadata.uses_prompt:
            return ()
        if metadata.arguments[1:] in ((), ("eta",)):
            return ()
        return metadata.arguments if self.is_map else metadata.arguments[1:]

    @property
    def has_no_state(self) -> bool:
        return self.is_map and bool(self.input_names)

    @property
    def missing_inputs(self) -> list[str]:
        """The named inputs that have no value yet. A step's first one may be given as η."""
        given, needed = self.selection.fields.get("inputs", {}), self.input_names
        if not self.is_map and "eta" in self.selection.fields:
            needed = needed[1:]
        return [name for name in needed if name not in given]

    @property
    def first_input(self) -> Fields:
        """A smooth positive field, for a map on a grid that has been given no input yet.

        A random one would change its sign, which a permeability must not.
        """
        if not self.is_map or self.selection.fields.keys() & {"base", "states", "inputs"}:
            return {}
        is_declared = any(each and each.n for each in (self.metadata, self.truth))
        if self.has_no_state or not is_declared or "fourier" not in self.bases:
            return {}
        if self.grid.size > _MOST_INPUT_VALUES:
            return {}
        phases = np.meshgrid(*(2 * np.pi * grid(n) for n in self.grid.shape), indexing="ij")
        waves = sum(np.sin(k * x + k**2) / k**2 for x in phases for k in range(1, 5))
        field = np.broadcast_to(np.exp(0.5 * waves / len(phases)), self.grid.state_shape)
        return {"base": field.round(5).tolist()}

    def check_inputs(self) -> None:
        """Raise an error that says what is still to be chosen, if anything is."""
        equation, metadata = self.equation, self.metadata
        if equation and equation.horizon and metadata and metadata.horizon == 0:
            raise RequestError(
                f"{metadata.name} is a steady map, and {equation.title or equation.name} steps in "
                "time. Choose the map's solver as the “Equation”, or give its true outputs in "
                "“Check a model”"
            )
        if equation and metadata and metadata.n and not suits(metadata, equation):
            raise RequestError(
                f"{metadata.name} takes {as_product(metadata.n)} points, which is no state of "
                f"{equation.title or equation.name}. Choose another “Equation”, or give the "
                "model's own data in “Check a model”"
            )
        if missing := self.missing_inputs:
            raise RequestError(
                f"choose a stored stack or type numbers for {' and '.join(missing)} in the "
                "sidebar; upload a stack in /states"
            )

    @property
    def bases(self) -> tuple[str, ...]:
        declared = next(
            (
                metadata.bases
                for metadata in (self.metadata, self.truth)
                if metadata and metadata.bases
            ),
            (),
        )
        if self.resolved and self.resolved.n is None:
            return declared or ("identity", "pod")
        return declared or self.grid.basis_names

    @property
    def basis(self) -> str:
        if resolved := self.resolved:
            return resolved.basis
        return str(self.selection.fields.get("basis", self.bases[0]))

    @property
    def highest_mode(self) -> int:
        if self.basis in ("laplacian", "harmonic", "identity"):
            return min(highest_of(self.grid, self.basis, 1), _MOST_EIGENVECTORS)
        return highest_mode(min(self.grid.shape))

    @property
    def chosen_state(self) -> str | None:
        """The id of the stored state or test set that is audited, if one is."""
        source = str(self.selection.fields.get("states") or self.selection.fields.get("base"))
        return source if is_id(source) else None

    @property
    def lost_state(self) -> bool:
        return self.chosen_state not in (None, *self.stored)

    @property
    def options(self) -> type[Options]:
        return self.metadata.options if self.metadata else Options

    @property
    def option_schemas(self) -> dict[str, Any]:
        return _schemas(self.options)

    @property
    def labels(self) -> dict[str, str]:
        if self.selection.look.view == "check":
            return CHECK_LABELS
        name = self.equation.parameter.name if self.equation else None
        label = f"Exact {name}" if name else "Second argument η"
        return LABELS | dict.fromkeys(["eta", name or "eta"], label)

    def in_screen_words(self, message: str) -> str:
        return self.named(in_screen_words(message, self.labels))

    def named(self, text: str) -> str:
        """The text with the names of stored states for their ids, and the equation's name for η."""

        def name(found: re.Match[str]) -> str:
            return f"“{self.stored[found[0]].name}”" if found[0] in self.stored else found[0]

        if self.equation and self.selection.look.view != "check":
            text = text.replace("η", self.equation.parameter.name)
        return re.sub(r"\b[0-9a-f]{24}\b", name, text)

    def title(self, report: Report) -> str:
        """What a report is about, in one line."""
        title = report.title()
        if self.first_input:
            title = title.replace("base given values", "at a smooth positive input")
        if isinstance(stack := report.request.states, str):
            title += f", test set {stack}"
        for name, value in (report.request.inputs or {}).items():
            if isinstance(value, str):
                title += f", {name} from {value}"
        if report.varied:
            title += f"; the plots are about {report.varied}"
        return self.named(title)

    def findings(self, report: Report) -> list[Finding]:
        return [
            each.model_copy(update={"text": self.in_screen_words(each.text)})
            for each in report.findings
        ]

    def models(self) -> list[str]:
        own = self.selection.fields.get("equation")
        return [
            metadata.name for metadata in self.catalog.values() if metadata.equation in (None, own)
        ]

    def fits(self, shape: Sequence[int]) -> bool:
        """Whether a state of this shape can be used. A user's solver may be for any grid."""
        return not self.equation or len(shape) == len(self.grid.state_shape)

    def value(self, name: str) -> Any:
        """What a control shows: the choice, or else the default."""
        if name.startswith(CHECK):
            return getattr(self.selection.check, name.removeprefix(CHECK))
        fields = self.selection.fields
        if name in Look.model_fields or name in fields:
            return fields[name] if name in fields else getattr(self.selection.look, name)
        if name in self.implied:
            return self.implied[name]
        if name in (usual := defaults(self.equation, self.metadata, self.grid)):
            return getattr(self.resolved, name) if self.resolved else usual[name]
        return (dict(AuditRequest(model=fields.get("equation"))) | dict(self.options()))[name]


def suits(model: ModelMetadata, equation: Equation[Any]) -> bool:
    """Whether the model declares a grid with as many axes as the equation has."""
    return model.n is not None and np.size(model.n) == equation.default_grid.dimensions


@cache
def _schemas(options: type[Options]) -> dict[str, Any]:
    return dict(options.model_json_schema()["properties"])
