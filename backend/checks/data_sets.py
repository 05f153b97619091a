"""An uploaded data set, as the arguments of a `Problem` and as a summary for its owner."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.grid import Grid, Numbers, as_product
from ...core.space import Space
from ...diagnostics.sections import plain
from ...diagnostics.studies.snapshots import Snapshots
from ...errors import AmbiguousStateError, RequestError, StateError
from ...formats.files.opening import DataFile
from ...formats.runs import Runs, read_runs
from ...formats.state import MIN_POINTS
from ...formats.variables import counted
from ...rest.checks import DEFAULT_RUNS, DataOptions, DataSummary, Snapshot
from .. import uploads
from .pairs import Pairs, Stack, read_pairs, read_predicted

_LISTED_ARRAYS = 100
# What the reader says of a file that has no axis of time.
_STEADY = "a steady map takes"


@dataclass(frozen=True)
class DataSet:
    path: Path
    options: DataOptions
    content: Runs | Pairs

    @classmethod
    def open(cls, upload_id: str, options: DataOptions) -> "DataSet":
        """Runs, unless the options or the file say that it holds pairs. Runs stay on disk."""
        path = uploads.path_of(upload_id)
        of_pairs = options.inputs or options.outputs or options.output_file
        kind = options.kind or ("pairs" if of_pairs else None)
        output_path = uploads.path_of(options.output_file) if options.output_file else None
        if kind != "pairs":
            try:
                return cls(path, options, _runs(path, options))
            except StateError as error:
                if kind or _STEADY not in str(error):
                    raise
                # Two fields of runs look like a pair too, so only telling names may decide.
                with suppress(StateError):
                    return cls(path, options, read_pairs(path, None, options))
                raise AmbiguousStateError(
                    "the file has no times, so say whether it holds runs or steady pairs",
                    "kind",
                    ["runs", "pairs"],
                ) from None
        return cls(path, options, read_pairs(path, output_path, options))

    @property
    def channels(self) -> int | None:
        content = self.content
        return content.main.channels if isinstance(content, Pairs) else content.channels

    def arguments(self, model_step: float | None = None) -> dict[str, Any]:
        """The arguments of `Problem`. Frames are skipped for a model with a longer step."""
        content = self.content
        if isinstance(content, Pairs):
            inputs: Any = {each.name.rpartition("/")[2]: each.values for each in content.inputs}
            if len(inputs) == 1:
                inputs = content.main.values
            return {"inputs": inputs, "outputs": content.outputs.values, "channels": self.channels}
        runs = content.for_a_step_of(model_step)
        most = self.options.cases or DEFAULT_RUNS
        return {"data": runs, "states": most if most < len(runs) else None}

    def check_fits(self, points: int | tuple[int, ...] | None) -> None:
        """Refuse a model that declares other points. Resampling would judge it on other data."""
        if isinstance(self.content, Pairs):
            main = self.content.main
            own = main.values.shape[2:] if main.channels else main.values.shape[1:]
        else:
            own = self.content.space.shape
        if points is not None and tuple(np.ravel(points)) != tuple(own):
            raise RequestError(
                f"the model takes {as_product(points)} points, and the data was read as "
                f"{as_product(own)}; choose other data, or correct how it was read"
            )

    def predictions(self, upload_id: str, variable: str | None, layout: str | None) -> Runs | Array:
        """A file of predictions. If it does not say how it is laid out, it is read as the data."""
        path = uploads.path_of(upload_id)
        if isinstance(self.content, Pairs):
            return read_predicted(path, variable, layout, self.content).values
        try:
            dimensions = None if layout else self.content.space.dimensions
            return read_runs(path, variable=variable, layout=layout, dimensions=dimensions)
        except AmbiguousStateError as question:
            if question.option == "layout" and not layout:
                return read_runs(path, variable=variable, layout=self.content.layout)
            option = f"prediction_{question.option}"
            text = str(question).replace(f"set {question.option} to", f"set {option} to")
            raise AmbiguousStateError(
                f"the predictions: {text}", option, question.choices
            ) from None

    def summary(self) -> DataSummary:
        content = self.content
        found = _of_pairs(content) if isinstance(content, Pairs) else self._of_runs(content)
        options = self.options.model_copy(update=found.pop("options"))
        return DataSummary(options=options, arrays=arrays_in(self.path), **found)

    def _of_runs(self, runs: Runs) -> dict[str, Any]:
        count, frames, *shape = runs.shape
        text = f"{counted(count, 'run')} of {frames:,} frames"
        if runs.time_step:
            text += f", {runs.time_step:.4g} apart"
        fields = counted(runs.channels or 1, "field")
        text += f", with {fields} on {as_product(runs.space.shape)} points."
        notes = [*runs.notes]
        if (used := min(self.options.cases or DEFAULT_RUNS, count)) < count:
            notes.append(f"A model is run on {used:,} of the runs, evenly spread over the file.")
        if runs.parameters:
            notes.append(f"Each run has a value of {', '.join(runs.parameters)}.")
        space = runs.space.with_channels(runs.channels, is_complex=runs.dtype.kind == "c")
        shown = dict.fromkeys([0, frames // 2, frames - 1])
        return {
            "options": {"kind": "runs", "layout": runs.layout, "cases": used},
            "text": text,
            "notes": notes,
            "count": count,
            "shape": shape,
            "has_channels": bool(runs.channels),
            "channel_names": [*runs.channel_names],
            "axis_names": [*runs.axis_names],
            "snapshots": [
                snapshot_of(f"Run 0, frame {at}", space, space.from_given(runs[0, at]))
                for at in shown
            ],
        }


def _runs(path: Path, options: DataOptions) -> Runs:
    runs = read_runs(
        path, variable=options.variable, layout=options.layout, dimensions=options.dimensions
    )
    return runs.every(options.every) if options.every else runs


def _of_pairs(pairs: Pairs) -> dict[str, Any]:
    def described(stack: Stack) -> str:
        return f"{stack.name} ({as_product(stack.values.shape[1:] or (1,))})"

    main, outputs = pairs.main, pairs.outputs
    used, sources = len(outputs.values), " and ".join(map(described, pairs.inputs))
    shown = {f"Input {each.name}": each for each in pairs.inputs if each.values.ndim > 1}
    shown[f"Output {outputs.name}"] = outputs
    return {
        "options": {
            "kind": "pairs",
            "inputs": ",".join(each.name for each in pairs.inputs),
            "outputs": outputs.name,
            "layout": main.layout,
            "output_layout": outputs.layout,
            "cases": used,
        },
        "text": f"{counted(pairs.count, 'steady pair')}, from {sources} to {described(outputs)}.",
        "notes": [f"A check uses the first {used:,} pairs."] if used < pairs.count else [],
        "count": pairs.count,
        "shape": main.values.shape[1:],
        "has_channels": bool(main.channels),
        "channel_names": [],
        "axis_names": main.axis_names,
        "snapshots": [_first_of(title, stack) for title, stack in shown.items()],
    }


def _first_of(title: str, stack: Stack) -> Snapshot:
    first = stack.values[0].real
    points = first.shape[1:] if stack.channels else first.shape
    if not points or min(points) < MIN_POINTS:
        space: Space = Numbers(math.prod(first.shape))
    else:
        space = Grid(points, channels=stack.channels)
    return snapshot_of(title, space, np.reshape(first, space.state_shape))


def snapshot_of(title: str, space: Space, state: Array) -> Snapshot:
    kept = Snapshots(space, space.default_basis)
    kept.add(0, state, state)
    frames = plain(kept.frames())
    return Snapshot(
        title=title, axes=frames["axes"], values=frames["true"][0], space=frames["space"]
    )


def arrays_in(path: Path) -> dict[str, list[int]]:
    """The shapes of a file's first arrays, by name."""
    variables = [each for each in DataFile(path).variables if each.long_axes]
    return {each.path: [*each.shape] for each in variables[:_LISTED_ARRAYS]}
