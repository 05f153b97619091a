"""Stability and statistics: each one's grade, its sentence and its numbers."""

import numpy as np

from ...core.arrays import Array, State
from ...wording import plural
from ..grades import stability, statistics
from ..grades.motion import sizes_of
from ..grades.scale import grade_of
from ..grades.statistics import Statistics, Window
from ..wording import percent
from .advice import RunAdviser
from .free_run import FreeRuns
from .measuring import RunMeasurements
from .uses import Graded

_STATISTICS = {
    "mean": "time-mean map",
    "level": "distance of each run from the others",
    "variance": "size of the anomalies",
    "spectrum": "spectrum",
    "quantile": "quantiles",
    "change": "change in one step",
}


class LongRuns:
    def __init__(self, found: RunMeasurements, free: FreeRuns) -> None:
        self._found, self._free, windows = found, free, found.windows
        space, own, true = found.problem.domain, windows.watch.window(), windows.true
        ends = free.blew_up_at[: windows.runs]
        self._is_cut_short = bool(((ends > 0) & (ends <= windows.watch.end)).any())
        # The model's window, the true one, and the true statistics.
        self._compared: tuple[Window, Window, Statistics] | None = None
        # The model's and the true energy in each shell, and their time-mean maps.
        self.spectra: tuple[Array, Array] | None = None
        self.mean_maps: tuple[State, State] | None = None
        if own and true and not self._is_cut_short:
            both = windows.statistics(own), windows.statistics(true)
            self._compared, self.mean_maps = (own, true, both[1]), (own.mean_map(), true.mean_map())
            self.mean_errors = sizes_of(space, np.subtract(*self.mean_maps))
            if space.points > 1:
                model, exact = (each.spectrum[..., :-1].sum(axis=1).mean(axis=0) for each in both)
                self.spectra = model, exact

    def stability(self, adviser: RunAdviser) -> Graded:
        found, free = self._found, self._free
        if found.blew_up_at.any():
            step, which = self._first(found.blew_up_at)
            text = f"Running alone, it blows up at step {step:,}{which}."
            ended = {"blew_up_at": step, "bounded_steps": step - 1}
            return Graded("poor", text, ended, adviser.stability)
        if free.doubt_at:
            text = (
                f"It leaves the range of the true runs at step {free.doubt_at:,}, but those were "
                "still growing when they ended. Longer true runs would tell."
            )
            return Graded(None, text)
        if free.refusal:
            return Graded(None, f"The run ended at step {free.runs.steps + 1:,}: {free.refusal}.")
        if "free runs" in found.unfinished:
            return Graded(None, f"It stayed bounded for {plural(free.bounded_steps)} so far.")
        scores = {"blew_up_at": None, "bounded_steps": free.steps}
        starts = plural(len(free.cases), "state")
        text = f"Running alone from {starts}, it stays bounded for {plural(free.steps)}"
        text += ", until the forcing ends." if free.steps < found.free_steps else "."
        if found.rough_at.any():
            step, which = self._first(found.rough_at)
            times = f"{stability.ROUGHER:g} times as rough as the data"
            text += f" But at step {step:,}{which}, it has become {times}."
            return Graded("fair", text, scores, adviser.roughness)
        if found.audit and found.has_finding("false_growth"):
            excess = percent(found.audit.metrics.excess_growth)
            text += f" But some perturbation grows {excess} a step too fast."
            return Graded("fair", text, scores, adviser.stability)
        if free.steps < stability.LEAST_STEPS:
            return Graded(None, f"{text} A grade takes {stability.LEAST_STEPS} steps.", scores)
        if "audit" in found.unfinished:
            return Graded(None, f"{text} Slow growth was not yet looked for.", scores)
        return Graded("good", text, scores)

    def _first(self, steps: Array) -> tuple[int, str]:
        """The earliest of these, and the run where not all of them fail alike."""
        piece, runs = np.where(steps > 0, steps, np.inf).argmin(), self._found.pieces.runs
        return int(steps[piece]), f", in run {runs[piece]}" if len(set(runs)) > 1 else ""

    def statistics(self, adviser: RunAdviser) -> Graded:
        found, windows, space = self._found, self._found.windows, self._found.problem.domain
        if windows.runs < statistics.LEAST_RUNS:
            least = statistics.LEAST_RUNS
            return Graded(None, f"It takes {least} runs, or a record of {100 * least} frames.")
        too_short = f"It takes runs of {statistics.LEAST_STEPS} steps or more."
        if windows.steps < 3 or not windows.true:
            return Graded(None, too_short)
        if not (moves := windows.true.moves(space)).any():
            return Graded(None, "The true runs stay at rest, so they have no statistics.")
        if self._is_cut_short:
            return Graded(
                "poor", "The run blows up, so it has no statistics.", {}, adviser.stability
            )
        if not self._compared:
            return Graded(None, "The free run ended too soon.")
        apart = windows.differences(self._compared[2], self._compared[0], found.noise)
        errors = {name: float(each.error[moves].max()) for name, each in apart.items()}
        if space.points == 1:
            del errors["spectrum"]
        worst = max(errors, key=errors.__getitem__)
        grade, margin = grade_of(errors[worst]), apart["variance"].margin[moves].max()
        if grade == "good" and windows.steps < statistics.LEAST_STEPS:
            return Graded(None, too_short)
        if grade == "good" and statistics.is_too_unsure(apart, moves):
            text = f"Sampling leaves the size of the anomalies {margin:.0%} uncertain."
            return Graded(None, f"{text} It takes more or longer runs.")
        text = f"No statistic is off by more than sampling error ({margin:.0%} in the size)."
        if errors[worst] >= 0.005:
            text = (
                f"Beyond sampling error ({margin:.0%} in the size), the statistic that is farthest "
                f"off is the {_STATISTICS[worst]}, by {percent(errors[worst], 0)}."
            )
        scores = {f"{name}_error": error for name, error in errors.items()}
        scores["statistics_error"] = errors[worst]
        return Graded(grade, f"{text} {self._scope()}", scores, lambda: adviser.statistics(worst))

    def _scope(self) -> str:
        windows, stated = self._found.windows, self._found.settings.stationary
        if not windows.is_settled:
            return f"This speaks only for the first {plural(windows.steps)}."
        text = f"That is for the last {plural(windows.steps)} of the free run"
        if stated:
            return f"{text}."
        return f"{text}, as the data seems to have settled; if it has not, give stationary=False."
