"""A model that knows when its runs have gone wrong."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.tensors import library_of
from ...errors import ModelError, RequestError
from ...formats.tscope import SavedFile
from ...models.loading import model_of
from ...models.model import Model
from ...problems.keywords import ModelLike
from ..symmetries.pairs import OUTPUT, POSITIONAL
from ..wording import percent
from .arguments import Timelines, like
from .bounds import TRUSTED, Bounds, Signals
from .excess import shortfall_of
from .record import Record, record_in, save
from .result import MonitoredRun
from .runner import Runner, defect_of

# Another model may be off from the calibrated one by this share of that one's error.
_SAME_MODEL = 0.02
# With fewer, even the worst of them is worse than under 95% of new runs.
_ENOUGH_RUNS = 16


class Monitor:
    """What `monitor` returns. It runs a model, and bounds the error of each step with no truth.

    Example:
        >>> watch = ts.monitor(net, data=runs)
        >>> watch.run(states[0], steps=10).trusted_steps
        10
        >>> print(watch.run(5 * states[0], steps=10).reason)
        At step 1 the bound is ...: the state goes beyond the data's range, most of all in mode ...
    """

    def __init__(self, record: Record, runner: Runner | None) -> None:
        self._record, self._runner = record, runner

    @classmethod
    def beside(cls, record: Record, model: Model) -> "Monitor":
        """A saved monitor with its model, which must give the calibrated one's output."""
        runner, known = Runner(model, record.arguments, record.context), record.fingerprint
        refusal = f"this monitor was calibrated for {record.name}, and the given model"
        remedy = "load it beside that model, or calibrate another with `monitor`"
        if model.metadata.framing != record.arguments.framing:
            raise RequestError(f"{refusal} has another `history` or `predicts`; {remedy}")
        try:
            output = known.output_of(runner)
        except (ModelError, ValueError) as error:
            raise RequestError(f"{refusal} cannot be called like it ({error}); {remedy}") from error
        # The same weights round differently on another device, and draw other noise there.
        has_same_weights = model.metadata.sha256 == known.sha256
        monitor = cls(record, runner)
        is_same = monitor._is_calibrated(output, 1 if has_same_weights else _SAME_MODEL)
        if not (is_same or (has_same_weights and runner.operator.is_random)):
            raise RequestError(f"{refusal} gives other outputs; {remedy}")
        return cls(replace(record, fingerprint=replace(known, output=output)), runner)

    @property
    def steps(self) -> int:
        """The last step that has a bound, which is where the calibration runs ended."""
        return self._record.calibration.steps

    @property
    def motion(self) -> Any:
        """The RMS error that counts as 100%, in your units, for each channel if there are several.

        It is how much the calibration runs move in time, or how much a map's outputs vary.
        """
        space = self._record.arguments.codomain
        sizes = space.of_scored(self._record.calibration.yardsticks[:, 1]) * space.scale
        return sizes if space.channels else float(sizes[0])

    @property
    def symmetries(self) -> list[str]:
        """Those that `run` compares under. Each costs one more run."""
        return [transform.name for transform in self._record.transforms]

    def run(
        self,
        start: Any = None,
        steps: int | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        symmetries: bool = True,
        seed: int = 0,
        **named: Any,
    ) -> MonitoredRun:
        """Run the model, with a bound on the error of each step.

        Args:
            start: One state or a batch of them. With a history, each is that many frames. For a
                map it is its input, or a dict of its named ones.
            steps: How many to take. By default, as many as have a bound.
            inputs: The model's further arguments by name: one value, or one for each run of a
                batch. A forcing then has an axis of frames. One that never varied in the
                calibration may be left out.
            symmetries: False saves the further runs, for a somewhat wider bound.
            seed: Of a random model's noise.
            **named: Further arguments, as in `inputs`.
        """
        runner, arguments = self._checked_runner(), self._record.arguments
        given = _merged(inputs, named)
        if arguments.is_map:
            if steps not in (None, 1):
                raise RequestError("a steady map takes no steps; leave `steps` out")
            return self._of_cases(start, given, runner)
        steps = self.steps if steps is None else _whole_number(steps, "steps", least=1)
        seed = _whole_number(seed, "seed", least=0) % 2**32
        first, is_batch = arguments.read_start(start)
        timelines = arguments.read_inputs(given, len(first), steps, is_batch=is_batch)
        frames = [like(frame, first) for frame in first.swapaxes(0, 1)]
        defects = []
        with runner.model.running():
            twins = [
                runner.twin_frames(transform, first, timelines, min(steps, self.steps))
                for transform in (self._record.transforms if symmetries else [])
            ]
            for step, frame in enumerate(runner.frames(first, timelines, steps, seed)):
                frames.append(like(frame, frames[0]))
                if twins and step < self.steps:
                    others, yardsticks = list(map(next, twins)), self._record.calibration.yardsticks
                    defects.append(defect_of(arguments.domain, frame, others, yardsticks))
        defect = np.stack(defects, axis=1) if defects else None
        return self._of_runs(
            library_of(frames[0]).stack(frames, 1), timelines, defect, is_batch=is_batch
        )

    def check(
        self, states: Any = None, *, inputs: Mapping[str, Any] | None = None, **named: Any
    ) -> MonitoredRun:
        """Bound the errors of a run that the model made elsewhere. The model is not called.

        Args:
            states: The run, with its given frames first, or a batch of runs. For a map, whose
                bound depends on nothing else, it is the input.
            inputs: The model's further arguments, as for `run`.
            **named: Further arguments, as in `inputs`.

        Example:
            >>> ts.monitor(net, data=runs).check(runs[:2, :6]).trusted_steps
            array([5, 5])
        """
        arguments, given = self._record.arguments, _merged(inputs, named)
        if arguments.is_map:
            return self._of_cases(states, given, None)
        runs, is_batch = arguments.read_runs(states)
        steps = runs.shape[1] - arguments.framing.reads
        timelines = arguments.read_inputs(given, len(runs), steps, is_batch=is_batch)
        return self._of_runs(like(runs, runs), timelines, None, is_batch=is_batch)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one file, which `load(path, model=...)` opens beside the same model.

        It holds no weights. Of the data it holds the mean, the range and one example.

        Example:
            >>> path = ts.monitor(net, data=runs).save("watch.tscope")
            >>> ts.load(path, model=net).steps
            20
        """
        return save(self._record, Path(path).expanduser())

    def __repr__(self) -> str:
        record, calibration = self._record, self._record.calibration
        usual = calibration.factor * calibration.usual_errors
        opening = f"Monitor of {record.name}, calibrated on {calibration.runs:,}"
        if record.arguments.is_map:
            lines = [f"{opening} cases.", f"A case like those has a bound of {percent(usual[0])}."]
        else:
            lines = [f"{opening} runs of {self.steps:,} steps."]
            trusted = int(np.cumprod(usual < TRUSTED).sum())
            lines.append(f"A run like those is trusted for about {trusted:,} steps.")
        if self.symmetries:
            lines.append(f"Each run is repeated under {' and under '.join(self.symmetries)}.")
        if calibration.runs < _ENOUGH_RUNS:
            lines.append(f"From under {_ENOUGH_RUNS}, the bound may hold less often than 95%.")
        if self._runner is None:
            lines.append("It was loaded without its model, so it can `check` and cannot `run`.")
        return "\n".join(lines)

    def _checked_runner(self) -> Runner:
        if self._runner is None:
            raise RequestError(
                "this monitor was loaded without its model, so it can only `check`; load it with "
                "`load(path, model=...)`"
            )
        output = self._record.fingerprint.output_of(self._runner)
        if not (self._runner.operator.is_random or self._is_calibrated(output, _SAME_MODEL)):
            raise RequestError(
                "the model has changed since it was calibrated, so the bound would not hold; call "
                "`monitor` again"
            )
        return self._runner

    def _is_calibrated(self, output: Array, share: float) -> bool:
        record = self._record
        space, yardsticks = record.arguments.codomain, record.calibration.yardsticks
        return record.fingerprint.matches(output, space, yardsticks, share)

    def _signals(self, timelines: Timelines, shape: tuple[int, int]) -> Signals:
        beyond, numbers = {}, {}
        for name, values in timelines.items():
            if envelope := self._record.calibration.envelopes.get(name):
                beyond[name] = envelope.beyond(envelope.bands.amplitudes(values))
            else:
                numbers[name] = like(values, np.zeros(0))
        return Signals(shape, beyond, numbers)

    def _of_runs(
        self, states: Array, inputs: Timelines, defect: Array | None, *, is_batch: bool
    ) -> MonitoredRun:
        arguments = self._record.arguments
        given = arguments.framing.reads
        steps = states.shape[1] - given
        bounded = min(steps, self.steps)
        timelines = {name: values[:, :bounded] for name, values in inputs.items()}
        signals = self._signals(timelines, (len(states), bounded))
        envelope = self._record.calibration.envelopes[POSITIONAL]
        amplitudes = envelope.bands.amplitudes(states[:, : given + bounded])
        amplitudes[:, given] = amplitudes[:, : given + 1].max(axis=1)
        signals = replace(
            signals,
            beyond={POSITIONAL: envelope.beyond(amplitudes[:, given:]), **signals.beyond},
            shortfall=shortfall_of(amplitudes[:, given:], self._record.calibration.least_size),
            defect=defect,
        )
        bounds = Bounds(self._record.calibration, signals, steps)
        return MonitoredRun.of(states, arguments.domain, bounds, given, is_batch=is_batch)

    def _of_cases(self, first: Any, named: dict[str, Any], runner: Runner | None) -> MonitoredRun:
        arguments = self._record.arguments
        if isinstance(first, Mapping) and not arguments.domain.form.fields:
            named = {**first, **named}
        elif first is not None:
            named = {arguments.first: first, **named}
        stacks, is_batch = arguments.read_cases(named)
        count = len(stacks[arguments.first])
        signals = self._signals({name: each[:, None] for name, each in stacks.items()}, (count, 1))
        outputs = None
        if runner:
            outputs = runner.outputs(stacks)
            is_finite = np.isfinite(arguments.codomain.peaks(outputs)).all(axis=1)
            lost = np.where(is_finite, 0, np.inf).reshape(-1, 1, 1, 1)
            signals = replace(signals, beyond={**signals.beyond, OUTPUT: lost})
            outputs = like(outputs, stacks[arguments.first])
        bounds = Bounds(self._record.calibration, signals, 1, is_map=True)
        return MonitoredRun.of(outputs, arguments.codomain, bounds, 0, is_batch=is_batch)


def monitor_in(file: SavedFile, model: ModelLike | None) -> Monitor:
    record = record_in(file)
    if model is None:
        return Monitor(record, None)
    return Monitor.beside(record, model_of(model, inputs=record.arguments.spaces.keys()))


def _merged(inputs: Mapping[str, Any] | None, named: dict[str, Any]) -> dict[str, Any]:
    if inputs is None or isinstance(inputs, Mapping):
        return {**(inputs or {}), **named}
    return {POSITIONAL: inputs, **named}  # a map's one input, as `monitor` takes it


def _whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise RequestError(f"{name} must be a whole number from {least} up, got {value!r:.40}")
    return int(value)
