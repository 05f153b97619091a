"""A result's record of what was asked, with every default filled in."""

from typing import Any, Self, cast

from pydantic import ConfigDict

from ..models.metadata import ModelMetadata
from ..problems.arrays import UserArray
from ..problems.definition import CompleteDefinition
from ..problems.prompting import Prompting
from ..problems.specification import Focus, Specification
from ..problems.surrogate import Surrogate

_TEST_SET = ("data", "states", "inputs", "outputs")
_OF_A_PROMPT = Prompting.model_fields.keys() - {"seed"}


class Record(Focus, Prompting, CompleteDefinition):
    """Every field, resolved. Sent to the service, it asks for the same audit again."""

    model_config = ConfigDict(extra="allow")

    model: str
    demos: int

    @classmethod
    def of_specification(cls, asked: Specification[CompleteDefinition], model: str) -> Self:
        fields = dict(asked.definition) | dict(asked.prompting) | dict(asked.focus)
        fields["model"] = model
        return cast(Self, cls.model_construct(**fields))

    @classmethod
    def of_surrogate(cls, surrogate: Surrogate, focus: Focus) -> Self:
        asked = Specification(surrogate.problem.definition, surrogate.prompting, focus)
        return cls.of_specification(asked, surrogate.model.metadata.name)

    def withheld(self) -> Self:
        """For a result that is made to be shared: it names its test set by the hash alone."""
        return self.model_copy(update={name: _withheld(getattr(self, name)) for name in _TEST_SET})

    def that_applied(self, model: ModelMetadata) -> dict[str, Any]:
        """As JSON, without the prompt's fields for a model that takes none."""
        return self.model_dump(mode="json", exclude=None if model.uses_prompt else _OF_A_PROMPT)


def _withheld(value: object) -> object:
    """An input of one number for each state stays, since it says what was assessed."""
    if isinstance(value, dict):
        return {name: _withheld(each) for name, each in value.items()}
    if isinstance(value, UserArray) and len(value.values.shape) > 1:
        return value.withheld()
    return value
