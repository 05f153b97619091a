"""From the arguments of a public function to the model on its problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

from ..core.grid import Grid
from ..diagnostics.assessment.assess import check_one_prompt, draws_its_states
from ..diagnostics.settings import CardSettings
from ..errors import RequestError
from ..models import catalog
from ..models.external.dispatch import dispatch_for
from ..models.external.model import dispatched
from ..models.loading import model_of
from ..models.model import Model
from ..problems.checked import without_none
from ..problems.definition import CompleteDefinition, Definition
from ..problems.geometries import about_case
from ..problems.given import Given
from ..problems.keywords import CARD_ONLY, MODEL_CALLS, ModelLike, ProblemKeywords
from ..problems.problem import Problem, with_open_reference
from ..problems.references.reference import Reference
from ..problems.specification import Focus, Specification, check_has_truth
from ..problems.surrogate import Surrogate
from ..solvers.registry import find_equation, get_equation


@dataclass
class Call:
    """The arguments of one call, sorted.

    Attributes:
        model: The model as the user gave it, or None for the equation's bundled one.
        given: What the problem is made from. It is that of a `Problem` if one was given.
        others: The keywords that are about the prompt or the result, and not about the problem.
        model_calls: `model_workers` or `model_executor`, which replace those of a `Problem`.
    """

    model: ModelLike | None
    given: Given
    others: dict[str, Any] = field(default_factory=dict)
    model_calls: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        first: ModelLike | Problem | None,
        second: Problem | str | None,
        keywords: Mapping[str, Any],
        *,
        needs_truth: bool = True,
    ) -> "Call":
        """From a model and then a problem or an equation's name. Either may be left out."""
        keywords = with_open_reference(without_none(keywords))
        model: Any = keywords.pop("model", None)
        is_second_open = second is None and "equation" not in keywords
        if is_second_open and (isinstance(first, Problem) or _names_an_equation(first)):
            first, second = None, first
        if first is not None and model is not None:
            raise RequestError("the model is given twice: as the first argument, and as `model`")
        model = model if first is None else first
        of_cards = {name: keywords.pop(name) for name in CARD_ONLY & keywords.keys()}
        calls = {name: keywords.pop(name) for name in MODEL_CALLS & keywords.keys()}
        if isinstance(second, Problem):
            if keywords.keys() & ProblemKeywords.__annotations__.keys():
                return cls(model, Given(second.given.arguments | keywords), of_cards, calls)
            return cls(model, second.given, keywords | of_cards, calls)
        if second is not None and not (
            isinstance(second, str) and keywords.setdefault("equation", second) == second
        ):
            raise RequestError(
                "the model is followed by a Problem or by one equation's name, got "
                f"{second!r:.60}; give runs as `data=`, and a solver as `truth=`"
            )
        if model is not None and not keywords.keys() & {"equation", "truth", "data", "outputs"}:
            # A checkpoint names its own equation.
            keywords["equation"] = model_of(model, keywords.get("device", "auto")).metadata.equation
        if needs_truth:
            check_has_truth(keywords)
        return cls(model, Given(keywords), of_cards, calls)

    def loaded(self, model: ModelLike | None = None) -> Model:
        """This call's model, or another one for the same problem."""
        model = self.model if model is None else model
        if model is None:
            if not (equation := self.given.fields.get("equation")):
                raise RequestError(
                    "give `model`: without an equation there is no bundled one to audit"
                )
            model = get_equation(equation).name
        calls = self.model_calls or self.given.model_calls
        dispatch = dispatch_for(calls.get("model_workers"), calls.get("model_executor"), "model_")
        return dispatched(model_of(model, self.given.device, self.given.input_names), dispatch)

    def asked(self, model: Model) -> Specification[Definition]:
        """The checked arguments. States go to the equation's grid if the model runs only there."""
        others = {name: value for name, value in self.others.items() if name not in CARD_ONLY}
        asked = self.given.specification(model.metadata, others)
        given, solver = asked.definition, self.given.solver
        if not given.equation or given.n or model.metadata.n or solver:
            return asked
        if given.gives("base", "states", "data"):
            own = asked.completed(model.metadata, None).definition
            usual = Grid(get_equation(given.equation).default_grid.shape, own.length)
            if (
                usual != own.grid
                and not model.runs_on(own.grid, own.eta)
                and model.runs_on(usual, own.eta)
            ):
                return asked.changed({"n": usual.shape})
        return asked

    def surrogate(
        self, model: Model, asked: Specification[CompleteDefinition], *, keeps: bool = False
    ) -> Surrogate:
        problem = Problem.of(self.given, asked.definition, model, keeps=keeps)
        return Surrogate(model, problem, asked.prompting)

    def for_an_audit(self) -> tuple[Surrogate, Focus]:
        if unused := CARD_ONLY & self.others.keys():
            raise RequestError(f"unknown field {min(unused)!r}; it is an argument of `assess`")
        model = self.loaded()
        asked = self.asked(model).completed(model.metadata, self.given.solver_metadata)
        return self.surrogate(model, asked), asked.focus

    def for_a_card(self, drawn_states: int) -> tuple[Surrogate, CardSettings, Focus]:
        """For work that follows the true runs many times. An equation alone draws its states."""
        model, given = self.loaded(), self.given
        own = {name: value for name, value in self.others.items() if name in CARD_ONLY}
        settings = CardSettings.of(given.card_defaults | own)
        asked = self.asked(model)
        check_one_prompt(asked.prompting.contexts)
        if draws_its_states(asked.definition):
            asked = asked.changed({"states": drawn_states})
        if isinstance(given.solver, Reference):
            settings = settings.changed(
                given.solver.settings_for("assess", settings, model.metadata)
            )
        complete = asked.completed(model.metadata, given.solver_metadata)
        return self.surrogate(model, complete, keeps=True), settings, complete.focus

    def for_each_geometry(self) -> tuple[list[Surrogate], CardSettings]:
        """For a card of cases that each have their own points: the model on each of them."""
        model, surrogates = self.loaded(), []
        for index, given in enumerate(self.given.each_case(model.metadata)):
            with about_case(index):
                surrogate, settings, _ = Call(model, given, self.others).for_a_card(1)
            surrogates.append(surrogate)
        return surrogates, settings


def _names_an_equation(first: object) -> TypeGuard[str]:
    """Whether this is no model's name or path. A bundled model's name means its equation."""
    if not isinstance(first, str):
        return False
    if find_equation(first.replace("-", "_")):
        return True
    return first not in catalog.paths() and not Path(first).suffix
