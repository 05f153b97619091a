"""Why a use is not good, and what to do next. A cause names only what was measured."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...models.architectures import ARCHITECTURES
from ..audit.responses import GOOD
from ..grades.forecast import mean_errors
from ..grades.physics import Violation
from ..studies.result import StudyResult
from ..studies.scores import BAND_STARTS
from ..wording import percent
from .calls import call_of, damping_line, stabilize_line
from .jacobian_fault import JacobianFault
from .measuring import Measurements, RunMeasurements
from .misfit_gradients import MisfitGradients
from .symmetry_gain import SymmetryGain

Advice = tuple[str | None, str | None]

_MID, _HIGH = BAND_STARTS
_BANDS = {
    "error_low": f"modes 0 to {_MID - 1}",
    "error_mid": f"modes {_MID} to {_HIGH - 1}",
    "error_high": f"the modes from {_HIGH} up",
}
KEEPING = {
    "sign": "Clamp its output at zero, or predict the field through a softplus or its logarithm.",
    "held": "Set those points to their given values after each call, in training too.",
    "mean": "Subtract the error of the mean from its output, in training too.",
    "bounds": "Clamp its output to the bounds, in training too.",
}
MORE_TRAINING = "Train it for longer, or on more data."
_UNROLLED = "Train it for longer, with a loss over several steps in a row."
_CLEAN_PROMPT = "Give it a clean prompt."


class Adviser:
    """The cause and the next step for each use of a map, and what a step in time shares of it."""

    def __init__(self, found: Measurements) -> None:
        self._found, self._problem = found, found.problem
        findings = found.audit.findings if found.audit else []
        self._findings = {each.code: each.text for each in findings}

    @property
    def _stabilize(self) -> str:
        if self._found.saved:
            return "Damp the finest waves after each step, or train it with noise on its inputs."
        return stabilize_line(self._found.surrogate, self._found.settings) or self._repair

    @property
    def _repair(self) -> str:
        if self._corruption:
            return _CLEAN_PROMPT
        if self._found.saved:
            return _UNROLLED if self._problem.dt else MORE_TRAINING
        if not self._problem.has_tangents or self._found.surrogate.model.metadata.hidden:
            return "Train it with noise added to its inputs, so that it learns to damp that noise."
        model = self._found.surrogate.model
        if not (model.has_torch_weights or model.metadata.architecture in ARCHITECTURES):
            return "Train it on the solver's responses to small changes of its input, too."
        return f"better = {call_of('repair', self._found.surrogate, 'train_u')}"

    @cached_property
    def _jacobian_fault(self) -> JacobianFault | None:
        return JacobianFault.of(self._found.audit)

    @property
    def _jacobian(self) -> str | None:
        return self._jacobian_fault.text if self._jacobian_fault else None

    @property
    def _is_rough(self) -> bool:
        return bool(self._found.audit and (self._found.audit.metrics.tangent_error or 0) >= GOOD)

    @cached_property
    def worst_gradient(self) -> MisfitGradients:
        return max(self._found.gradients, key=lambda each: np.nan_to_num(each.error, nan=-1))

    @property
    def _blows_up_in_the_forecast(self) -> bool:
        return False

    def forecast(self) -> Advice:
        """A small gain from symmetries is the next step only where slight errors add up."""
        cause, next_step = self._forecast()
        if "setup_mismatch" in self._findings or self._blows_up_in_the_forecast:
            return cause, next_step
        if self._corruption or not (gain := SymmetryGain.of(self._found)):
            return cause, next_step
        if gain.is_large or next_step == _UNROLLED:
            next_step = f"better = {call_of('symmetrize', self._found.surrogate, 'test_u')}"
        return " ".join(filter(None, [cause, gain.text])), next_step

    def _forecast(self) -> Advice:
        if "setup_mismatch" in self._findings:
            return self._findings["setup_mismatch"], None
        if level := self._corruption:
            return f"Its prompt was corrupted, at the level {level:g}.", _CLEAN_PROMPT
        return self._jacobian, MORE_TRAINING

    @property
    def _corruption(self) -> float:
        surrogate = self._found.surrogate
        return surrogate.prompting.corruption if surrogate.model.metadata.uses_prompt else 0

    def physics(self, worst: Violation) -> Advice:
        return None, KEEPING[worst.law]

    def gradients(self) -> Advice:
        if (found := self.worst_gradient).broke_down:
            return None, None
        if found.derivatives():
            return (
                "Its outputs do not follow that input as the true ones do.",
                "Train it on more values of that input, and check that the input is normalised.",
            )
        if (share := found.unseen_share_of_error) > 0.7:
            text = (
                f"{share**2:.0%} of that error's energy lies in directions that the data leaves "
                "out, where training on outputs teaches nothing."
            )
        else:
            text = "Much of that error lies in the waves that the data has."
            if self._jacobian:
                text += f" {self._jacobian}"
        return text, self._repair


class RunAdviser(Adviser):
    """The advice for a step in time. `spectra` are the model's and the true one, if measured."""

    _found: RunMeasurements

    def __init__(
        self, found: RunMeasurements, rollout: StudyResult, spectra: tuple[Array, Array] | None
    ) -> None:
        super().__init__(found)
        self._rows, self._spectra = rollout.rows, spectra
        self._blew_up_at = min(found.blew_up_at[found.blew_up_at > 0], default=None)
        drifts = found.forecasts.largest("own_drift").mean(axis=2)
        # For each channel, how far the model's mean moves during a forecast, over its scale.
        self.drifts = found.problem.domain.of_scored(
            np.max(drifts, axis=(0, 1), where=np.isfinite(drifts), initial=0)
        )

    def _growing_waves(self) -> str | None:
        if not (found := self._found.growing) or found["factor"] <= 1:
            return None
        first, last = found["modes"]
        waves = f"mode {first}" if first else "the mean"
        if first < last:
            waves = f"modes {first} to {last}"
        if found["is_cut_short"] and last == len(found["k"]) - 1:
            waves += " or finer"
        text = f"At step {found['step']} its" if found["step"] else "Its"
        text += f" Jacobian multiplies a perturbation of {waves} by {found['factor']:.3g} a step"
        if not found["step"] and "false_growth" in self._findings and self._found.audit:
            text += f", {percent(self._found.audit.metrics.excess_growth)} more than it should"
        if found["channel"] is not None:
            text += f", mostly in {self._problem.domain.channel_label(found['channel'])}"
        if found["place"]:
            text += f", near the point ({', '.join(f'{each:.3g}' for each in found['place'])})"
        if found["is_beyond_data"]:
            return f"{text}. The data has almost no energy in those waves."
        return f"{text}."

    def _lost_mean(self) -> str | None:
        drifts = self.drifts * self._found.problem.domain.of_scored(self._found.kept.means)
        if drifts.max() < 1e-3:
            return None
        label = self._problem.domain.channel_label(int(drifts.argmax()))
        of = f" of {label}" if len(drifts) > 1 else ""
        return (
            f"The true runs keep the mean{of}, and the model's drifts by {percent(drifts.max())} "
            "of the field's variation."
        )

    @property
    def _damping(self) -> str | None:
        """The call of `repair` on data alone, if waves grow that the data lacks."""
        found = self._found
        if found.saved or not (found.growing and found.growing["is_beyond_data"]):
            return None
        return damping_line(found.surrogate) if found.growing["factor"] > 1 else None

    def stability(self) -> Advice:
        found = self._found
        if found.free and found.free.mean_share() > 0.5:
            if found.kept.means.any():
                return "Its mean drifts away, and the true runs keep theirs.", self._stabilize
            return "Its mean drifts away.", _UNROLLED
        slow = "No perturbation grew where that run left the data, so its errors simply add up."
        # `stabilize` leaves a model alone that stays bounded.
        cure = self._stabilize if self._blew_up_at else self._damping or self._repair
        return self._growing_waves() or (slow if found.growing else None), cure

    def roughness(self) -> Advice:
        return self._growing_waves(), self._stabilize

    def ensemble(self) -> Advice:
        return None, "Train it with a proper score, such as the CRPS, over several steps in a row."

    @property
    def _blows_up_in_the_forecast(self) -> bool:
        return bool(self._found.forecast_faults[0].any())

    def _forecast(self) -> Advice:
        found, errors = self._found, mean_errors(self._found.forecasts.worst_errors)
        if "setup_mismatch" in self._findings or self._corruption:
            return super()._forecast()
        if errors.max() < GOOD:
            return "The other runs are good.", "Train it on more runs like the worst one."
        crossed = int(np.argmax(errors > min(0.3, 0.99 * errors.max())))
        if crossed >= len(self._rows) or (self._blew_up_at or np.inf) <= 2 * crossed + 10:
            cause, cure = self.stability()
            return cause, self._damping or cure
        row: dict[str, Any] = self._rows[crossed]
        jacobian, band = self._jacobian, _BANDS[max(_BANDS, key=lambda name: row[name] or 0)]
        text = f"One step is {percent(errors[0])} off."
        if found.problem.domain.points > 1:
            text += f" By step {row['step']} most of the error is in {band}."
        if (mean := self._lost_mean()) and row["mean_drift"] > 0.7 * (row["absolute_error"] or 0):
            return f"{text} {mean}", self._stabilize
        if errors[0] > GOOD:
            text = f"A single step is already {percent(errors[0])} off."
            return f"{text} {jacobian}" if jacobian else text, MORE_TRAINING
        if mean and self._jacobian_fault and self._jacobian_fault.cause == "mean":
            return f"{text} {jacobian}", self._stabilize
        is_fine_scale = band == _BANDS["error_high"] or self._blew_up_at
        if found.growing and found.growing["is_beyond_data"] and is_fine_scale:
            text = " ".join(filter(None, [text, self._growing_waves()]))
            return text, self._damping or self._stabilize
        return f"{text} {jacobian or ''}".strip(), self._repair if self._is_rough else _UNROLLED

    def statistics(self, worst: str) -> Advice:
        cure = self._repair if self._problem.has_tangents and self._is_rough else _UNROLLED
        if worst in ("mean", "level"):
            return (mean, self._stabilize) if (mean := self._lost_mean()) else (None, cure)
        if worst == "change" or not self._spectra:
            return None, cure
        own, exact = self._spectra
        shell = int(np.abs(own - exact).argmax())
        amount = "too much" if own[shell] > exact[shell] else "too little"
        where = f"mode {shell}" if shell else "the mean"
        text = f"Its anomalies have {amount} energy, most of all in {where}."
        if own[shell] > 10 * exact[shell]:
            return " ".join(filter(None, [text, self._growing_waves()])), self._stabilize
        return text, cure

    def physics(self, worst: Violation) -> Advice:
        if not np.isfinite(worst.size) or self._found.forecast_faults[0].any():
            return self.stability()
        line = stabilize_line(self._found.surrogate, self._found.settings)
        return None, line or KEEPING[worst.law]

    def gradients(self) -> Advice:
        return self.stability() if self.worst_gradient.broke_down else super().gradients()
