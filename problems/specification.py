"""A call's keyword arguments, sorted into those of the problem, the prompt and the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import Field, ValidationError

from ..errors import RequestError
from ..models.architectures import ARCHITECTURES
from ..models.metadata import ModelMetadata
from ..solvers.registry import equations, get_equation
from .checked import Checked, without_none
from .defaults import completed
from .definition import CompleteDefinition, Definition
from .prompting import Prompting

D = TypeVar("D", bound=Definition, covariant=True)


class Focus(Checked):
    """Which input and which state a result is about."""

    varied: str | None = Field(
        None, description="Which named input the result is about; a map's worst by default"
    )
    shown: int | None = Field(
        None, ge=0, description="Which of the states is plotted; the worst by default"
    )

    def check(self, definition: Definition) -> None:
        if self.varied is not None and self.varied not in definition.differentiated_inputs:
            choices = ", ".join(definition.differentiated_inputs) or "there are none"
            raise RequestError(
                f"varied must be one of the named inputs that hold floats: {choices}"
            )
        count = definition.source.count
        if self.shown is not None and self.shown >= count:
            raise RequestError(f"shown must be from 0 to {count - 1}, got {self.shown}")


_KEYWORDS = [*Definition.model_fields, "model", *Prompting.model_fields, *Focus.model_fields]


@dataclass(frozen=True)
class Specification(Generic[D]):
    """The three groups. Nothing here reads an array or loads a model, so planning is quick."""

    definition: D
    prompting: Prompting
    focus: Focus

    @staticmethod
    def of(arguments: Mapping[str, Any], eta_name: str = "eta") -> "Specification[Definition]":
        prompting = Prompting.of(_of_the_prompt(arguments))
        seeded = {"base_seed": prompting.seed} | without_none(arguments)
        return Specification(Definition.of(seeded, eta_name), prompting, Focus.of(arguments))

    def changed(self, changes: Mapping[str, Any]) -> "Specification[D]":
        return Specification(
            self.definition.changed(changes),
            self.prompting.changed(_of_the_prompt(changes)),
            self.focus.changed(changes),
        )

    def completed(
        self, model: ModelMetadata, solver: ModelMetadata | None
    ) -> "Specification[CompleteDefinition]":
        """With every default filled in for this model. What cannot be measured is refused."""
        options = self._options_of(model)
        definition = completed(self.definition, model, solver)
        prompting = self.prompting.completed(definition, model, solver)
        self.focus.check(definition)
        return Specification(definition, prompting.model_copy(update=options), self.focus)

    def check_keywords(self) -> None:
        """Refuse a keyword that no model has as an option."""
        options = {name for each in ARCHITECTURES.values() for name in each.options.model_fields}
        if unknown := self.prompting.options.keys() - options:
            raise RequestError(f"unknown field {min(unknown)!r:.80}; `Problem` lists the keywords")

    def _options_of(self, model: ModelMetadata) -> dict[str, Any]:
        try:
            return model.options.model_validate(self.prompting.options).model_dump()
        except ValidationError as error:
            known = [each for each in _KEYWORDS if each not in ("notes", "assumed")]
            if self.definition.equation:
                known.insert(0, get_equation(self.definition.equation).parameter.name)
            known += model.options.model_fields
            raise RequestError.of(error, dict.fromkeys(known)) from None


def _of_the_prompt(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The prompt's arguments, and whatever may be a model's own option."""
    return {
        name: value
        for name, value in arguments.items()
        if name in Prompting.model_fields or name not in _KEYWORDS
    }


def with_eta_named(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The arguments with the equation's parameter as `eta`, and the name that it was given by."""
    given, alias = without_none(arguments), "eta"
    if given.get("equation"):
        equation = get_equation(given["equation"])
        given["equation"] = equation.name
        # A plugin's parameter that has the name of another argument can only go by `eta`.
        if equation.parameter.name not in _KEYWORDS:
            alias = equation.parameter.name
    for other in given.keys() & {each.parameter.name for each in equations()}:
        if other != alias and other not in _KEYWORDS:
            names = " or ".join(dict.fromkeys([alias, "eta"]))
            owner = given.get("equation", "the truth")
            raise RequestError(f"{owner} has no parameter {other}; give {names}")
    if alias == "eta" or alias not in given:
        return given, "eta"
    if "eta" in given:
        raise RequestError(f"{alias} and eta are two names for one parameter; give one")
    given["eta"] = given.pop(alias)
    return given, alias


def check_has_truth(arguments: Mapping[str, Any]) -> None:
    if all(arguments.get(name) is None for name in ("equation", "truth", "data", "outputs")):
        raise RequestError(
            "name an equation, such as burgers, or give your solver as `truth`, or your runs "
            "as `data`, or a steady map's `outputs`"
        )
