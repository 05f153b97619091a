"""What a client asks for: the library's arguments as one flat JSON object, with models by name."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ..diagnostics.assessment.card import USES
from ..diagnostics.record import Record
from ..diagnostics.settings import CardSettings, StudySettings
from ..diagnostics.studies.result import StudyName
from ..errors import RequestError
from ..models.metadata import ModelMetadata
from ..problems.checked import without_none
from ..problems.definition import Definition
from ..problems.field_types import Predictions
from ..problems.geometries import about_case, fields_of_each_case, has_own_geometries
from ..problems.prompting import Prompting
from ..problems.specification import Focus, Specification, check_has_truth, with_eta_named
from ..solvers.registry import get_equation

# Over REST, where two such matrices are 40 MB of JSON.
MAX_JACOBIAN_VALUES = 1024

JobName = StudyName | Literal["assess"]


def _listed(names: object) -> object:
    return names.split(",") if isinstance(names, str) else names


class AuditRequest(Focus, Prompting, Definition):
    """The fields of an audit over REST. One that is left out takes its default from the model.

    Further fields are the model's own options, and η under the equation's name for it.

    Example:
        >>> ts.AuditRequest.parse("burgers", {"c": 0.02, "states": 10}).eta
        0.02
    """

    model_config = ConfigDict(extra="allow")

    model: str | None = Field(None, description="A name from /models")

    @classmethod
    def parse(
        cls, equation: str | None, fields: Mapping[str, Any], *, needs_truth: bool = True
    ) -> Self:
        """From a client's fields. An `equation` in the route must be the one in the fields."""
        given = without_none(fields)
        if equation:
            named, chosen = given.get("equation", equation), get_equation(equation).name
            if named not in (chosen, equation):
                raise RequestError(f"the field equation is {named!r:.80}, but this is {chosen}")
            given["equation"] = chosen
        if needs_truth:
            check_has_truth(given)
        return cls.of(*with_eta_named(given))

    def resolve(self, model: ModelMetadata, truth: ModelMetadata | None = None) -> Record:
        """Fill every default for this model and truth, and refuse what cannot be audited."""
        return Record.of_specification(specification_of(self).completed(model, truth), model.name)


class StudyRequest(StudySettings, CardSettings):
    """A study or an assessment. Any further field is an audit's, and holds for every step."""

    model_config = ConfigDict(extra="allow")

    study: JobName
    equation: str | None = None
    predictions: Predictions | None = Field(
        None,
        description="For `assess`, in place of `model`: its saved runs or outputs, in the shape of "
        "the data, or their id",
    )
    uses: Annotated[list[str], BeforeValidator(_listed)] | None = Field(
        None,
        max_length=len(USES),
        description=f"For `assess`: which of {', '.join(USES)} to grade; all by default",
    )

    @property
    def fixed(self) -> AuditRequest:
        """The audit fields, which hold for every step."""
        return self._parsed(self.model_extra or {})

    def each_case(self) -> list[AuditRequest]:
        """The audit fields of each case by itself, if each has its own points; else none."""
        fields = self.model_extra or {}
        if self.study != "assess" or not has_own_geometries(fields):
            return []
        cases = []
        for index, own in enumerate(fields_of_each_case(fields)):
            with about_case(index):
                cases.append(self._parsed(own))
        return cases

    def _parsed(self, fields: Mapping[str, Any]) -> AuditRequest:
        # Only the exponents of a model can be measured with no truth at all.
        return AuditRequest.parse(self.equation, fields, needs_truth=self.study != "lyapunov")


def specification_of(request: AuditRequest | Record) -> Specification[Definition]:
    """The library's arguments in a request."""
    return Specification.of(
        {name: value for name, value in request if name in request.model_fields_set}
    )


def check_jacobian_size(*sizes: int) -> None:
    """Refuse Jacobians that are too large for a reply."""
    if (size := max(sizes)) > MAX_JACOBIAN_VALUES:
        raise RequestError(
            f"a reply holds the Jacobians of states of up to {MAX_JACOBIAN_VALUES:,} values, and "
            f"these have {size:,}; use /jvp, or `jacobians` in Python"
        )


def whole_json(record: BaseModel) -> str:
    """The JSON with every given array in it, however large."""
    return record.model_dump_json(context={"whole": True})
