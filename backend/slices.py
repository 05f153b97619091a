"""One step of a job under way. It works in slices of time, so that other jobs can come between."""

import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..diagnostics.assessment.assess import assess
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.geometries import assess_each
from ..diagnostics.sections import plain
from ..diagnostics.settings import CardSettings
from ..diagnostics.studies.plan import measure
from ..diagnostics.studies.study import Measurement, Point
from ..diagnostics.work import Work
from ..problems.definition import CompleteDefinition
from ..problems.predictions import SavedPredictions, saved_for_each
from ..problems.specification import Specification
from ..problems.surrogate import Surrogate
from ..rest.jobs import Step


class StepUnderWay:
    """The library's work for one step, and its result as JSON."""

    def __init__(
        self,
        step: Step,
        surrogate: Surrogate,
        asked: Specification[CompleteDefinition],
        cases: list[Surrogate],
    ) -> None:
        self.surrogate, self._total = surrogate, step.units
        self._work: Work[Any]
        if cases:
            if step.predictions is not None:
                cases = saved_for_each(step.predictions, cases)
            self._work = assess_each(cases, CardSettings.of(step.settings), step.uses)
        elif step.study == "assess":
            if step.predictions is not None:
                surrogate = SavedPredictions.of(step.predictions, surrogate)
            self._work = assess(surrogate, CardSettings.of(step.settings), asked.focus, step.uses)
        else:
            point = Point(step.label, surrogate.model.metadata, asked, step.settings)
            self._work = measure(step.study, surrogate, point)
        self.units = 0
        self._so_far: Callable[[], Measurement] | None = None
        self._started = self._shown = time.monotonic()

    def advance(self, seconds: float) -> bytes | None:
        """Work for about this long. Returns the result if the step is finished."""
        deadline = time.monotonic() + seconds
        with self.surrogate.running(), np.errstate(all="ignore"):
            while time.monotonic() < deadline:
                try:
                    progress = next(self._work)
                except StopIteration as end:
                    return _as_json(end.value)
                self.units, self._so_far = progress.units(self._total), progress.so_far
        return None

    def so_far(self) -> bytes:
        """What has been measured, or nothing. It grows, so it is given ever more rarely."""
        now = time.monotonic()
        if not self._so_far or now - self._shown < (now - self._started) / 8:
            return b""
        self._shown = now
        with np.errstate(all="ignore"):
            return _as_json(self._so_far())


def _as_json(result: Assessment | Measurement) -> bytes:
    if isinstance(result, Assessment):
        return result.model_dump_json().encode()
    return json.dumps(plain(vars(result))).encode()
