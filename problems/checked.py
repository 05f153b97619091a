"""Groups of keyword arguments that pydantic checks, with errors that name the argument."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from ..errors import RequestError
from .field_types import ARRAY_FIELDS

_ARRAYS = (*ARRAY_FIELDS, "predictions")
_SWITCHES = ("endpoint", "tangents", "stationary", "as_dict")


class Checked(BaseModel):
    """A group of arguments. One that is None is left out, and so takes its default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _plain_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and info.field_name not in _SWITCHES:
            raise ValueError("true and false are not allowed")
        if hasattr(value, "tolist") and info.field_name not in _ARRAYS:
            return value.tolist()
        return value

    @classmethod
    def of(cls, arguments: Mapping[str, Any], eta_name: str = "eta") -> Self:
        """From those of `arguments` that belong to this group."""
        try:
            return cls.model_validate(without_none(arguments))
        except ValidationError as error:
            raise _explained(error, eta_name) from None

    def changed(self, changes: Mapping[str, Any]) -> Self:
        given = {name: value for name, value in self if name in self.model_fields_set}
        return self.of({**given, **changes})


def without_none(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _explained(error: ValidationError, eta_name: str) -> RequestError:
    """The first complaint, where pydantic would list each member of a union or quote an array."""
    first = error.errors()[0]
    field = first["loc"][0] if first["loc"] else ""
    if field == "eta":
        return RequestError(
            f"{eta_name} must be a finite number (a list of them for a vector), "
            f"got {first['input']!r:.60}"
        )
    if field in _ARRAYS:
        return RequestError(f"{field}: {first['msg'].removeprefix('Value error, ')}")
    return RequestError.of(error)
