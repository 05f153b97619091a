"""The table that a study's measurements make."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.trees import Tally
from ...models.metadata import ModelMetadata
from ...solvers.registry import get_equation
from ..record import Record
from ..sections import plain
from ..table import Row, Table, mean_and_spread
from .result import StudyName, StudyResult
from .study import Measurement, Point, Study


def result_of(
    name: StudyName,
    study: Study,
    points: list[Point],
    measurements: list[Measurement],
    models: list[ModelMetadata],
) -> StudyResult:
    """Points with one label, which differ only in their prompts, are averaged."""
    groups: dict[tuple[Any, ...], list[Measurement]] = defaultdict(list)
    for point, measurement in zip(points, measurements, strict=False):
        groups[tuple(point.label.items())].append(measurement)
    table = Table.of(dict(label) | row for label in groups for row in _rows(groups[label]))
    first = points[0]
    own = study.finish(table, measurements, first)
    own["notes"] = [*own.get("notes", ()), *measurements[0].notes]
    equation = first.asked.definition.equation
    parameter = get_equation(equation).parameter if equation else None
    symbol = own.pop("parameter", parameter.name if parameter else "η")
    return StudyResult(
        # A run that ends at its first step has no rows to take the names from.
        columns=table.columns or _columns(measurements[0]),
        rows=table.rows,
        study=name,
        equation=equation,
        parameter=f"largest of {symbol}" if parameter and parameter.is_vector else symbol,
        logarithmic=bool(parameter and parameter.logarithmic),
        trained_range=models[0].trained_range,
        bandwidth=models[0].bandwidth,
        contexts=len({point.asked.prompting.seed for point in points}),
        fixed=_shared_fields(points),
        models={model.name: model.sha256 for model in models},
        settings=first.settings,
        **plain(own),
    )


def _shared_fields(points: list[Point]) -> dict[str, Any]:
    first, *others = (Record.of_specification(each.asked, each.model.name) for each in points)
    shared = {
        name for name, value in first if all(getattr(each, name, None) == value for each in others)
    }
    return first.model_dump(include=shared)


def _columns(measurement: Measurement) -> list[str]:
    measured = (f"{name}{end}" for name in _statistics([measurement]) for end in ("", "_std"))
    return [*measurement.labels, *measured]


def _statistics(measurements: list[Measurement]) -> dict[str, tuple[Array, Array]]:
    """Each column's mean and spread, as far as every run went: survivors would flatter it."""
    stacks = [each.samples or each.tallies for each in measurements]
    length = min(len(rows[0]) for each in stacks for rows in each.values())
    found = {}
    for name in stacks[0]:
        rows = np.array([row[:length] for each in stacks for row in each[name]], dtype=float)
        if measurements[0].samples:
            found[name] = mean_and_spread(rows)
        else:
            tally = reduce(Tally.joined, map(Tally._make, rows.reshape(len(stacks), 3, length)))
            found[name] = tally.defined_mean, tally.spread
    return found


def _rows(measurements: list[Measurement]) -> Iterator[Row]:
    columns = plain(dict(measurements[0].labels))
    for name, (mean, spread) in _statistics(measurements).items():
        columns |= {name: mean.tolist(), f"{name}_std": spread.tolist()}
    for values in zip(*columns.values(), strict=False):
        yield dict(zip(columns, values, strict=True))
