"""Following a model beside true runs, to learn what its signals say of its error."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array, States
from ...core.grid import Numbers
from ...core.space import Space
from ...core.tensors import beside
from ...errors import NotFiniteError, RequestError
from ...problems.surrogate import Surrogate
from ..grades.motion import Motion, MotionSums, yardsticks_of
from ..grades.summary import Summing
from ..symmetries.sampling import inputs_of
from ..symmetries.transforms import Transform
from .arguments import Timelines
from .bounds import Calibration, Signals, factor_for, usual_errors_of
from .excess import Bands, Envelope, Range, largest_of_the_others, pattern_size, shortfall_of
from .runner import Runner, defect_of, errors_of

_BATCH_VALUES, _FORCING_VALUES = 2**18, 2**24

# It yields the share that is done.
Work: TypeAlias = Generator[float, None, None]


@dataclass
class _Seen:
    """Of one batch. Each array begins with the axis of runs.

    Attributes:
        amplitudes: By name, at each step of the model's runs.
        peaks: By name, the largest amplitudes along the true runs.
        least_sizes: The least `pattern_size` along them.
    """

    errors: Array
    amplitudes: dict[str, Array]
    peaks: dict[str, Array]
    least_sizes: Array
    defect: Array | None = None


@dataclass
class _Survey:
    """What the true runs or cases show of one argument."""

    space: Space
    sums: MotionSums | None = None
    numbers: list[Array] = field(default_factory=list)

    def add(self, stack: Array) -> None:
        states = np.asarray(stack, float).reshape(-1, 1, *self.space.state_shape)
        if isinstance(self.space, Numbers):
            self.numbers.append(states[:, 0])
        if self.sums is None:
            self.sums = MotionSums(self.space, states[0])
            states = states[1:]
        self.sums.add(states)


class Calibrator:
    """Goes over the true runs twice: to see how they move, and then beside the model's."""

    def __init__(
        self, surrogate: Surrogate, runner: Runner, steps: int, transforms: list[Transform]
    ) -> None:
        """`surrogate` has one case for each run that is followed. A map has one step."""
        self._surrogate, self._runner = surrogate, runner
        self._steps, self._transforms = steps, transforms
        self._arguments, self._cases = runner.arguments, surrogate.problem.cases
        values = _BATCH_VALUES
        if self._cases.inputs.change_in_time:
            values = min(values, _FORCING_VALUES // steps)
        self._batches = self._cases.batches(values)

    def calibration(self) -> Generator[float, None, Calibration]:
        """Yields the share that is done."""
        for share in self._survey():
            yield share / 4
        seen = []
        for number, batch in enumerate(self._batches):
            if self._arguments.is_map:
                seen.append(self._of_cases(batch))
            else:
                seen.append((yield from self._of_runs(batch, number)))
            yield self._progress(number + 1)
        return self._fitted(seen)

    def _progress(self, batches: float) -> float:
        return (1 + 3 * batches / len(self._batches)) / 4

    # The truth alone

    def _survey(self) -> Work:
        arguments, codomain = self._arguments, self._arguments.codomain
        surveys = {
            name: _Survey(space.with_every_channel_scored())
            for name, space in arguments.spaces.items()
        }
        outputs, runs = _Survey(codomain), Summing(codomain)
        for number, batch in enumerate(self._batches):
            for name, values in self._inputs(batch).items():
                surveys[name].add(values)
            given = self._surrogate.first_frames(batch)
            surveys[arguments.first].add(given)
            if arguments.is_map:
                outputs.add(self._surrogate.problem.true_output(batch))
            else:
                runs.begin(given[:, -1])
                for frame in self._true_frames(batch):
                    runs.add(frame)
                    surveys[arguments.first].add(frame)
            yield (number + 1) / len(self._batches)
        motion = outputs.sums.motion() if outputs.sums else _pooled(runs.summary().motion)
        self._yardsticks = yardsticks_of(codomain, motion)[0]
        if not np.isfinite(self._yardsticks).all():
            raise RequestError("the true values are all equal, so no error can be set against them")
        self._set_limits(surveys)

    def _set_limits(self, surveys: Mapping[str, _Survey]) -> None:
        arguments = self._arguments
        self._bands: dict[str, Bands] = {}
        self._units: dict[str, Array] = {}
        self._ranges: dict[str, Range] = {}
        for name, survey in surveys.items():
            space, is_state = survey.space, name == arguments.first and not arguments.is_map
            if isinstance(space, Numbers) and not is_state:
                self._ranges[name] = Range.of(np.concatenate(survey.numbers))
                continue
            assert survey.sums
            basis = self._surrogate.problem.definition.basis
            if basis == "pod" or basis not in space.basis_names:
                basis = space.default_basis
            self._bands[name] = Bands(space, basis, space.filled(survey.sums.mean_maps[0]))
            unit = yardsticks_of(space, survey.sums.motion())[0, :, 1]
            if is_state:
                unit[arguments.domain.scored] = self._yardsticks[:, 1]
            self._units[name] = unit

    def _inputs(self, batch: Array) -> Timelines:
        cases, first = self._cases.subset(batch), self._arguments.framing.reads - 1
        count = self._steps if cases.inputs.change_in_time else 1
        each = [inputs_of(cases, first + step) for step in range(count)]
        return {
            name: np.stack(
                [at[name] for at in each[: 1 if cases.inputs.is_steady(name) else None]], 1
            )
            for name in each[0]
        }

    def _true_frames(self, batch: Array) -> Iterator[States]:
        runs = self._surrogate.true_trajectory(batch)
        yield from runs.until(self._steps)
        if runs.ended:
            raise NotFiniteError(f"the truth {runs.ended}; give fewer `steps`")

    # The model beside it

    def _amplitudes(self, timelines: Timelines) -> dict[str, Array]:
        return {
            name: self._bands[name].amplitudes(values)
            for name, values in timelines.items()
            if name in self._bands
        }

    def _of_cases(self, batch: Array) -> _Seen:
        first, problem = self._arguments.first, self._surrogate.problem
        timelines = {first: self._surrogate.first_frames(batch), **self._inputs(batch)}
        outputs = self._runner.outputs({name: each[:, 0] for name, each in timelines.items()})
        differences = outputs - beside(problem.true_output(batch), outputs)
        errors = errors_of(problem.codomain, differences, self._yardsticks)[:, None]
        amplitudes = self._amplitudes(timelines)
        peaks = {name: each[:, 0] for name, each in amplitudes.items()}
        return _Seen(errors, amplitudes, peaks, least_sizes=np.zeros(len(batch)))

    def _of_runs(self, batch: Array, number: int) -> Generator[float, None, _Seen]:
        runner, first, space = self._runner, self._arguments.first, self._arguments.domain
        given, inputs = self._surrogate.first_frames(batch), self._inputs(batch)
        bands = self._bands[first]
        at_the_start = peak = bands.amplitudes(given).max(axis=1)
        least_sizes = pattern_size(at_the_start)
        errors, defects, own = [], [], []
        twins = [runner.twin_frames(each, given, inputs, self._steps) for each in self._transforms]
        frames = runner.frames(given, inputs, self._steps, seed=number)
        for true, frame, *others in zip(self._true_frames(batch), frames, *twins, strict=True):
            errors.append(errors_of(space, frame - beside(true, frame), self._yardsticks))
            own.append(bands.amplitudes(frame))
            of_the_truth = bands.amplitudes(true)
            peak = np.maximum(peak, of_the_truth)
            least_sizes = np.minimum(least_sizes, pattern_size(of_the_truth))
            if others:
                defects.append(defect_of(space, frame, others, self._yardsticks))
            yield self._progress(number + len(errors) / self._steps)
        own[0] = np.maximum(own[0], at_the_start)
        amplitudes = self._amplitudes(inputs)
        peaks = {name: each.max(axis=1) for name, each in amplitudes.items()}
        return _Seen(
            errors=np.stack(errors, axis=1),
            amplitudes={first: np.stack(own, axis=1), **amplitudes},
            peaks={first: peak, **peaks},
            least_sizes=least_sizes,
            defect=np.stack(defects, axis=1) if defects else None,
        )

    def _fitted(self, seen: list[_Seen]) -> Calibration:
        errors = np.concatenate([each.errors for each in seen])
        least_sizes = np.concatenate([each.least_sizes for each in seen])
        envelopes, beyond, shortfall = {}, {}, None
        for name, bands in self._bands.items():
            peaks = np.concatenate([each.peaks[name] for each in seen])
            envelopes[name] = Envelope(bands, peaks.max(axis=0), self._units[name])
            amplitudes = np.concatenate([each.amplitudes[name] for each in seen])
            others = largest_of_the_others(peaks, self._cases.rows)
            beyond[name] = envelopes[name].beyond(amplitudes, others[:, None])
            if name == self._arguments.first and not self._arguments.is_map:
                least = -largest_of_the_others(-least_sizes, self._cases.rows)
                shortfall = shortfall_of(amplitudes, least[:, None])
        signals = Signals(errors.shape, beyond, shortfall=shortfall)
        factor = factor_with_defect = factor_for(errors, signals)
        if self._transforms:
            defect = np.concatenate([each.defect for each in seen if each.defect is not None])
            factor_with_defect = factor_for(errors, replace(signals, defect=defect))
        return Calibration(
            runs=len(errors),
            yardsticks=self._yardsticks,
            usual_errors=usual_errors_of(errors),
            envelopes=envelopes,
            ranges=self._ranges,
            least_size=float(least_sizes.min()),
            factor=factor,
            factor_with_defect=factor_with_defect,
        )


def _pooled(motion: Motion) -> Motion:
    """The RMS over the runs, as if it were that of a single one."""
    return Motion(*np.sqrt(np.mean(np.square(motion), axis=1, keepdims=True)))
