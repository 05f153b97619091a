"""A study as a list of steps, and the table that their readings make."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...errors import RequestError
from ...models.metadata import ModelMetadata
from ...solvers.registry import get_equation
from ..problem.prompting import prompts_differ
from ..sections import plain
from ..table import Row, Table, Tally, mean_and_spread
from .request import Step, StudyRequest, StudyResult
from .scope import Scope
from .study import Reading, Study

MAX_STEPS = 5000

CardOf: TypeAlias = Callable[[str | None], ModelMetadata]


@dataclass
class Plan:
    """Everything about a study that can be checked without computing."""

    request: StudyRequest
    studies: Mapping[str, Study]
    card_of: CardOf
    truth: ModelMetadata | None = None

    def __post_init__(self) -> None:
        request = self.request
        self.study = study = self.studies[request.study]
        self.fixed = request.fixed
        self.equation = get_equation(request.equation) if request.equation else None
        self.contexts = request.contexts or study.contexts
        for field in StudyRequest.model_fields.keys() - {"study", "equation", "contexts"}:
            if getattr(request, field) is not None and field not in study.takes:
                owners = [name for name, other in self.studies.items() if field in other.takes]
                raise RequestError(
                    f"the {request.study} study takes no {field}; only the "
                    f"{', '.join(owners)} {'studies take' if owners[1:] else 'study takes'} {field}"
                )
        names: Sequence[str | None] = [*(request.models or ())] or [self.fixed.model]
        self.cards = [self.card_of(name) for name in names]
        if study.needs_decoder and not self.cards[0].has_decoder:
            raise RequestError(f"the {request.study} study needs an encoder–decoder model")
        self._scope = Scope(
            request, self.fixed, self.equation, self.cards, self.truth, self.contexts
        )
        points = {tuple(point.items()): fields for point, fields in study.points(self._scope)}
        if (count := len(points) * self.contexts) > MAX_STEPS:
            raise RequestError(
                f"this study has {count} steps (points × contexts); the limit is {MAX_STEPS}"
            )
        self.steps = [step for point in points for step in self._steps(dict(point), points[point])]
        self.ticks = sum(map(study.ticks, self.steps))

    def result(self, readings: list[Reading]) -> StudyResult:
        """From the readings of the first steps, or of all."""
        return result_of(self.study, self.steps, readings, self.cards)

    def _steps(self, point: Row, changes: dict[str, Any]) -> Iterator[Step]:
        card = changes.pop("card", self.cards[0])
        request = self.fixed.changed(changes).resolve(card, self.truth)
        if self.study.needs_solver and not request.has_solver:
            raise RequestError(
                f"the {self.request.study} study compares derivatives, which data does not hold; "
                "give a solver as `truth`, or use `assess`"
            )
        step = Step(study=self.request.study, point=point, request=request)
        step.settings = self.study.settings(self._scope, step)
        count = self.contexts if prompts_differ(request, card.uses_prompt) else 1
        for seed in range(request.seed, request.seed + count):
            yield step.model_copy(update={"request": request.model_copy(update={"seed": seed})})


def result_of(
    study: Study, steps: list[Step], readings: list[Reading], cards: list[ModelMetadata]
) -> StudyResult:
    groups: dict[tuple[Any, ...], list[Reading]] = defaultdict(list)
    for step, reading in zip(steps, readings, strict=False):
        groups[tuple(step.point.items())].append(reading)
    table = Table.of(dict(point) | row for point in groups for row in _rows(groups[point]))
    first, card = steps[0], cards[0]
    own = study.finish(table, readings, first)
    equation = get_equation(first.request.equation) if first.request.equation else None
    parameter = equation.parameter if equation else None
    name = own.pop("parameter", parameter.name if parameter else "η")
    shared = {
        field
        for field, value in first.request
        if all(getattr(step.request, field, None) == value for step in steps)
    }
    return StudyResult(
        # A run that ends at its first step has no rows to take the names from.
        columns=table.columns or _columns(readings[0]),
        rows=table.rows,
        study=first.study,
        equation=equation and equation.name,
        parameter=f"largest of {name}" if parameter and parameter.is_vector else name,
        logarithmic=bool(parameter and parameter.logarithmic),
        trained_range=card.trained_range,
        bandwidth=card.bandwidth,
        contexts=len({step.request.seed for step in steps}),
        fixed=first.request.model_dump(include=shared),
        models={card.name: card.sha256 for card in cards},
        settings=first.settings,
        **plain(own | {"notes": [*own.get("notes", ()), *readings[0]["assumptions"]]}),
    )


def _columns(reading: Reading) -> list[str]:
    return [
        *reading["at"],
        *(f"{name}{end}" for name in _tallies([reading]) for end in ("", "_std")),
    ]


def _tallies(readings: list[Reading]) -> dict[str, tuple[Array, Array]]:
    """Each column's mean and spread, as far as every run went: survivors would flatter it."""
    kind = "samples" if "samples" in readings[0] else "tallies"
    length = min(len(rows[0]) for each in readings for rows in each[kind].values())
    found = {}
    for name in readings[0][kind]:
        rows = np.array(
            [row[:length] for each in readings for row in each[kind][name]], dtype=float
        )
        if kind == "samples":
            found[name] = mean_and_spread(rows)
        else:
            tally = reduce(Tally.joined, map(Tally._make, rows.reshape(len(readings), 3, length)))
            found[name] = tally.defined_mean, tally.spread
    return found


def _rows(readings: list[Reading]) -> Iterator[Row]:
    columns = dict(readings[0]["at"])
    for name, (mean, spread) in _tallies(readings).items():
        columns |= {name: mean.tolist(), f"{name}_std": spread.tolist()}
    for values in zip(*columns.values(), strict=False):
        yield dict(zip(columns, values, strict=True))
