"""A study as a list of points. All that can be refused without computing is refused here."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...errors import RequestError
from ...problems.surrogate import Surrogate
from ..settings import CardSettings
from ..table import Row
from ..work import Work
from .registry import STUDIES
from .result import StudyName, StudyResult
from .study import Measurement, Point, Scope
from .tables import result_of

MAX_MEASUREMENTS = 5000
# The settings that each study takes, and those of a card.
TAKES = {name: study.takes for name, study in STUDIES.items()}
TAKES["assess"] = tuple(CardSettings.model_fields)


class Plan:
    """The points of the study `name`, each under each of its prompts."""

    def __init__(self, name: StudyName, scope: Scope) -> None:
        self.name, self.study = name, STUDIES[name]
        contexts = scope.settings.contexts or self.study.contexts
        self._scope = replace(
            scope, settings=scope.settings.model_copy(update={"contexts": contexts})
        )
        if self.study.needs_decoder and not scope.models[0].has_decoder:
            raise RequestError(f"the {name} study needs an encoder–decoder model")
        sweep = {tuple(label.items()): changes for label, changes in self.study.sweep(self._scope)}
        if (count := len(sweep) * contexts) > MAX_MEASUREMENTS:
            raise RequestError(
                f"this study has {count} steps (points × contexts); the limit is {MAX_MEASUREMENTS}"
            )
        self.points = [
            point
            for label, changes in sweep.items()
            for point in self._under_each_prompt(dict(label), changes, contexts)
        ]

    def _under_each_prompt(
        self, label: Row, changes: dict[str, Any], count: int
    ) -> Iterator[Point]:
        scope = self._scope
        model = changes.pop("model", scope.models[0])
        asked = scope.fixed.changed(changes).completed(model, scope.solver)
        if self.study.needs_solver and not asked.definition.has_solver:
            raise RequestError(
                f"the {self.name} study compares derivatives, which data does not hold; "
                "give a solver as `truth`, or use `assess`"
            )
        settings = self.study.settings(scope, Point(label, model, asked))
        for seed in asked.prompting.seeds(model, count):
            yield Point(
                label, model, replace(asked, prompting=asked.prompting.with_seed(seed)), settings
            )

    def result(self, measurements: list[Measurement]) -> StudyResult:
        """The table of the first points' measurements, or of all."""
        return result_of(self.name, self.study, self.points, measurements, self._scope.models)


def measure(name: StudyName, surrogate: Surrogate, point: Point) -> Work[Measurement]:
    """The study's measurement at one point, with what was assumed for it."""
    measurement = yield from STUDIES[name].measure(surrogate, point)
    measurement.notes = [*surrogate.assumptions, *surrogate.problem.cases.notes]
    return measurement


def check_takes(name: str, given: Mapping[str, object]) -> None:
    """Refuse an argument that belongs to another study, or to a card."""
    for field, value in given.items():
        owners = [each for each, takes in TAKES.items() if field in takes]
        if value is not None and owners and name not in owners:
            verb = "studies take" if len(owners) > 1 else "study takes"
            raise RequestError(
                f"the {name} study takes no {field}; only the {', '.join(owners)} {verb} {field}"
            )
