"""Which symmetries the data has. A true one leaves the model's error about as it was."""

from dataclasses import dataclass, field

import numpy as np

from .candidates import Candidates, Channel, Move
from .pairs import Pairs, Trial
from .transforms import Isometry, Transform, group_of

SHIFTS = 4
# The places of those shifts along each axis. Together they meet each corner of a 2 × 2 pooling.
_PLACES = ((1, 2, 3), (2, 1, 3), (1, 3, 2))
# Many choices of signs are first ranked on this many pairs.
_SCREENING_PAIRS = 4
# Within this factor two errors are alike, and the plainer transform is kept.
_ALIKE = 1.2


@dataclass
class Symmetries:
    """What a search found.

    Attributes:
        shifts: The data's shifts that the model lacks, at most one for each axis.
        reflections: The same for mirrors, turns and changes of sign. None is made of the others.
        built_in: Those that the model has already, whether or not the data does.
        spread_shifts: Shifts along all those axes, which with the identity cover the domain evenly.
    """

    shifts: list[Trial] = field(default_factory=list)
    reflections: list[Trial] = field(default_factory=list)
    built_in: list[Transform] = field(default_factory=list)
    spread_shifts: list[Transform] = field(default_factory=list)

    @property
    def found(self) -> list[Trial]:
        return self.shifts + self.reflections


def find_symmetries(pairs: Pairs, *, quick: bool = False) -> Symmetries:
    """Try each transform on the pairs. A `quick` search leaves out those that swap two axes."""
    if not np.isfinite(pairs.errors).all():
        return Symmetries()
    search = _Search(pairs)
    search.try_shifts()
    search.try_signs()
    for move in search.candidates.moves():
        if not (quick and move.swaps_axes):
            search.try_move(move)
    return search.result


def averaged_error(pairs: Pairs, trials: list[Trial]) -> float:
    """The error of the average over the model and these trials, as a share of the model's own."""
    average = np.mean([pairs.predictions, *(each.predictions for each in trials)], axis=0)
    return float(pairs.error_ratios(average).mean())


class _Search:
    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._few = pairs.head(_SCREENING_PAIRS)
        self.candidates = Candidates(pairs)
        self.result = Symmetries()
        self._centres = self.candidates.first_centres()
        self._periodic_axes: list[int] = []
        self._generators: list[Transform] = []

    def try_shifts(self) -> None:
        candidates, result = self.candidates, self.result
        sizes = {}
        for axis in range(len(candidates.axes)):
            # An odd number of cells also moves the points against a network's strides.
            cells = (candidates.space.shape[axis] // SHIFTS) | 1
            shift = candidates.shift({axis: cells})
            if not candidates.fits(shift.points):
                continue
            trial = Trial.of(self._pairs, shift)
            if trial.is_built_in:
                result.built_in.append(shift)
            elif trial.holds:
                result.shifts.append(trial)
                sizes[axis] = cells
            else:
                continue
            self._periodic_axes.append(axis)
        if sizes:
            result.spread_shifts = [
                candidates.shift({axis: _PLACES[axis][k] * cells for axis, cells in sizes.items()})
                for k in range(SHIFTS - 1)
            ]

    def try_signs(self) -> None:
        stay = self.candidates.stay
        points = self.candidates.about_the_middle(stay)
        changes = [
            flipped
            for flipped in self.candidates.sign_changes()
            if any(channel.array == self._pairs.output for channel in flipped)
        ]
        if changes:
            self._try(stay, points, [(flipped, ()) for flipped in changes])

    def try_move(self, move: Move) -> None:
        known = {(each.points.order, each.points.signs) for each in group_of(self._generators)}
        if (move.order, move.signs) in known:
            return
        candidates = self.candidates
        changes = [
            (flipped, swapped)
            for swapped in candidates.swaps(move)
            for flipped in candidates.sign_changes()
        ]
        placements = [candidates.about_the_middle(move)]
        # Where the data can be shifted, it does not matter where the mirror stands.
        if any(s < 0 and axis not in self._periodic_axes for axis, s in enumerate(move.signs)):
            placements.append(candidates.about_the_first_point(move))
        for points in placements:
            if candidates.fits(points) and self._try(move, points, changes):
                return

    def _try(
        self,
        move: Move,
        points: Isometry,
        changes: list[tuple[tuple[Channel, ...], tuple[Channel, ...]]],
    ) -> bool:
        """Keep this move with the best of these changes of the channels, if it then holds."""
        options = [
            self.candidates.transform(move, points, *each, self._centres) for each in changes
        ]
        best = 0
        if len(options) > 1:
            errors = np.array([Trial.of(self._few, each).error for each in options])
            best = int(np.argmax(errors <= _ALIKE * errors.min()))
        flipped, swapped = changes[best]
        trial = Trial.of(self._pairs, options[best])
        centres = self._centres
        if flipped and _ALIKE < trial.error < np.inf:
            centres = self._fitted_centres(trial, move, flipped, swapped)
        if centres != self._centres:
            fitted = self.candidates.transform(move, points, flipped, swapped, centres)
            trial = Trial.of(self._pairs, fitted)
        if trial.is_built_in:
            self.result.built_in.append(trial.transform)
        elif trial.holds:
            self.result.reflections.append(trial)
        else:
            return False
        self._centres = centres
        self._generators.append(trial.transform)
        return True

    def _fitted_centres(
        self, trial: Trial, move: Move, flipped: tuple[Channel, ...], swapped: tuple[Channel, ...]
    ) -> dict[Channel, float]:
        """The values about which to change sign, by one Gauss–Newton step on the average's error.

        The data's mean is only near to them, and no model is told where zero is in other units.
        """
        pairs, candidates = self._pairs, self.candidates
        space = pairs.spaces[pairs.output]
        free = [channel for channel in flipped if candidates.has_free_centre(channel.array)]
        slopes = []
        for channel in free:
            step = 0.1 * candidates.ranges[channel][1]
            centres = self._centres | {channel: self._centres[channel] + step}
            nudged = candidates.transform(move, trial.transform.points, flipped, swapped, centres)
            change = pairs.predictions_through(nudged) - trial.predictions
            slopes.append(space.standard(change).ravel() / step)
        if not (free and np.isfinite(slopes).all()):
            return self._centres
        residual = space.standard(2 * pairs.outputs - pairs.predictions - trial.predictions).ravel()
        steps = np.linalg.lstsq(np.transpose(slopes), residual)[0]
        remainder = np.linalg.norm(residual - steps @ slopes)
        is_near = all(abs(s) < candidates.ranges[c][1] for c, s in zip(free, steps, strict=True))
        if not is_near or _ALIKE * remainder > np.linalg.norm(residual):
            return self._centres
        fitted = {c: self._centres[c] + float(s) for c, s in zip(free, steps, strict=True)}
        return self._centres | fitted
