"""Which frames of which files follow one another. A run goes on across files, and ends at a gap."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .variables import counted

# Months differ in length by a tenth.
_SAME_STEP = 0.12


@dataclass(frozen=True)
class Record:
    """Some frames of each of a number of runs."""

    samples: int
    # For each frame: the number of its file, its index there, and its time if there is one.
    files: np.ndarray
    frames: np.ndarray
    times: np.ndarray | None

    def __len__(self) -> int:
        return len(self.frames)

    def part(self, start: int, stop: int, stride: int = 1) -> "Record":
        kept = slice(start, stop, stride)
        times = None if self.times is None else self.times[kept]
        return Record(self.samples, self.files[kept], self.frames[kept], times)


def unbroken(files: list[Record], notes: list[str]) -> list[Record]:
    """The files' frames as records without a gap, all of one length."""
    records = files
    if len(files) > 1:
        joined = _joined(files)
        records = [joined] if joined else files
        how = "in the order of their times" if joined else "each with runs of its own"
        notes.append(f"Joined {len(files)} files, {how}.")
    pieces = [piece for record in records for piece in _cut_at_gaps(record)]
    if gaps := len(pieces) - len(records):
        notes.append(f"The times have {counted(gaps, 'gap')}, and a run ends at each.")

    def steps_kept(length: int) -> int:
        return (length - 1) * sum(piece.samples for piece in pieces if len(piece) >= length)

    length = max(sorted({len(piece) for piece in pieces}), key=steps_kept)
    kept = [piece.part(0, length) for piece in pieces if len(piece) >= length]
    if any(len(piece) > length for piece in pieces):
        notes.append(f"Cut every run to the shortest, of {length:,} frames.")
    if short := sum(piece.samples for piece in pieces if len(piece) < length):
        notes.append(f"Left out {counted(short, 'run')} of fewer than {length:,} frames.")
    return kept


def time_step(records: list[Record], notes: list[str]) -> float | None:
    timed = [each.times for each in records if each.times is not None]
    if len(timed) < len(records):
        return None
    steps = np.diff(timed)
    if steps.min() > 0 and np.ptp(steps) < 0.01 * steps.mean():
        return float(f"{steps.mean():.6g}")
    low, high = steps.min(), steps.max()
    notes.append(f"The times are not evenly spaced: their steps run from {low:g} to {high:g}.")
    return None


def _joined(files: list[Record]) -> Record | None:
    """The files as one record; None if they share any times, as the members of an ensemble do."""
    timed = [(each.times, each) for each in files if each.times is not None]
    if len(timed) < len(files) or len({each.samples for each in files}) > 1:
        return None
    timed.sort(key=lambda pair: pair[0][0])
    times = [own for own, _ in timed]
    files = [file for _, file in timed]
    if not all(early[-1] < late[0] for early, late in pairwise(times)):
        return None
    whole = np.concatenate(times)
    if len(whole) > len(files) and _usual_step(whole) is None:  # then no gap between them shows
        return None
    numbers = np.concatenate([each.files for each in files])
    return Record(files[0].samples, numbers, np.concatenate([e.frames for e in files]), whole)


def _cut_at_gaps(record: Record) -> list[Record]:
    if record.times is None or (usual := _usual_step(record.times)) is None:
        return [record]
    is_gap = ~(np.abs(np.diff(record.times) / usual - 1) < 0.5)
    edges = [0, *(np.flatnonzero(is_gap) + 1).tolist(), len(record)]
    return [record.part(start, stop) for start, stop in pairwise(edges)]


def _usual_step(times: np.ndarray) -> float | None:
    """The step that half of them have, if there is one."""
    steps = np.diff(times)
    if not len(steps):
        return None
    usual = float(np.quantile(steps, 0.5, method="lower"))
    is_usual = np.abs(steps - usual) < _SAME_STEP * usual
    return usual if is_usual.mean() >= 0.5 else None
