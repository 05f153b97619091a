"""Why a use is not good, and what to do next. A cause names only what was measured."""

from typing import Any

import numpy as np

from ..audit.responses import GOOD
from ..wording import percent
from .measuring import Measurements

Advice = tuple[str | None, str | None]

_CAUSES = {
    "gain": "in how much it damps or amplifies each wave",
    "phase": "in how far it moves each wave",
    "coupling": "in how it mixes waves",
    "mean": "because it does not conserve the mean",
}
_BANDS = {"error_low": "modes 0 to 4", "error_mid": "modes 5 to 12", "error_high": "modes above 12"}
_MORE_TRAINING = "Train it for longer, or on more data."
_UNROLLED = "Train it for longer, with a loss over several steps in a row."


class Adviser:
    def __init__(self, found: Measurements) -> None:
        self._found, self._request = found, found.setup.request
        self._findings = {
            each.code: each.text for each in (found.audit.findings if found.audit else ())
        }

    def _call(self, function: str, states: str) -> str:
        request, card = self._request, self._found.setup.model.card
        if card.source != "code" and request.has_solver:
            return f'ts.{function}("{card.name}")'
        given = [f'"{request.equation}"'] * bool(
            request.equation and not request.truth and request.has_solver
        )
        given += ["truth=solver"] * bool(request.truth)
        if request.data is not None and function == "stabilize":
            given.append("data=runs")
        elif self._found.setup.is_stepper:
            given.append(f"states={states}")
        given += ["inputs=inputs"] * bool(request.inputs is not None or not request.horizon)
        given += ["space=space"] * (request.space is not None)
        given += [f"channels={request.channels}"] * bool(request.channels and not card.channels)
        if request.equation and request.has_solver and not request.truth:
            given += [f"horizon={request.horizon:g}", f"length={request.length}"]
        given += [f"eta={request.eta}"] * (request.eta is not None and request.has_solver)
        return f"ts.{function}(model, {', '.join(given)})"

    @property
    def _stabilize(self) -> str:
        model = self._found.setup.model
        if model.is_stabilized or model.card.uses_prompt:  # a prompt is not ours to wrap
            return self._repair
        return f"safer = {self._call('stabilize', 'test_u')}"

    @property
    def _repair(self) -> str:
        if not self._request.has_solver:
            return "Train it with noise added to its inputs, so that it learns to damp that noise."
        return f"better = {self._call('repair', 'train_u')}"

    @property
    def _jacobian(self) -> str | None:
        """Its main fault, if it is as far off as the outputs of one step are."""
        audit = self._found.audit
        if not (audit and audit.causes and (error := audit.metrics.tangent_error)):
            return None
        if error < (audit.metrics.anomaly_error or 0) / 3:
            return f"Its Jacobian is only {percent(error)} off, so that error is mostly an offset."
        name, size = max(audit.causes, key=lambda cause: cause[1] or 0)
        mostly = f", mostly {_CAUSES[name]}" if size > error / 2 else ""
        return f"Its Jacobian is {percent(error)} off{mostly}."

    @property
    def _is_rough(self) -> bool:
        return bool(self._found.audit and (self._found.audit.metrics.tangent_error or 0) >= GOOD)

    def _growing_waves(self) -> str | None:
        if not (found := self._found.growing) or found["factor"] <= 1:
            return None
        first, last = found["modes"]
        waves = (
            f"modes {first} to {last}" if first < last else f"mode {first}" if first else "the mean"
        )
        waves += " or finer" * (found["is_cut_short"] and last == len(found["k"]) - 1)
        text = f"At step {found['step']} its" if found["step"] else "Its"
        text += f" Jacobian multiplies a perturbation of {waves} by {found['factor']:.3g} a step"
        if not found["step"] and "false_growth" in self._findings and self._found.audit:
            text += f", {percent(self._found.audit.metrics.excess_growth)} more than it should"
        text += f", mostly in channel {found['channel']}" * (found["channel"] is not None)
        if found["place"]:
            text += f", near the point ({', '.join(f'{each:.3g}' for each in found['place'])})"
        beyond = " The data has almost no energy in those waves." * found["is_beyond_data"]
        return f"{text}.{beyond}"

    def _lost_mean(self) -> str | None:
        true, free = self._found.true, self._found.free
        assert true and free
        if not (drifts := np.where(true.conserves_means, free.drift, 0)).any():
            return None
        of = f" of channel {drifts.argmax()}" * (len(drifts) > 1)
        return (
            f"The true runs keep the mean{of}, and the model's drifts by {percent(drifts.max())} "
            "of the field's variation."
        )

    def stability(self) -> Advice:
        found = self._found
        assert found.free and found.true
        if found.free.blew_up_at and found.free.mean_share() > 0.5:
            is_kept = found.true.conserves_means.any()
            cause = f"Its mean drifts away{', and the true runs keep theirs' * bool(is_kept)}."
            return cause, self._stabilize if is_kept else _UNROLLED
        slow = "No perturbation grew where that run left the data, so its errors simply add up."
        # `stabilize` leaves a model alone that stays bounded.
        cure = self._stabilize if found.free.blew_up_at else self._repair
        return self._growing_waves() or (slow if found.growing else None), cure

    def forecast(self) -> Advice:
        found = self._found
        if "setup_mismatch" in self._findings:
            return self._findings["setup_mismatch"], None
        jacobian = self._jacobian
        if not found.rollout:
            return jacobian, _MORE_TRAINING
        assert found.free and found.true
        errors, rows = found.errors, found.rollout.rows
        crossed = int(np.argmax(errors > min(0.3, 0.99 * np.nanmax(errors)))) if len(errors) else 0
        if not len(errors) or (found.free.blew_up_at or np.inf) <= 2 * crossed + 10:
            return self.stability()
        row: dict[str, Any] = rows[crossed]
        band = _BANDS[max(_BANDS, key=lambda name: row[name] or 0)]
        text = f"One step is {percent(errors[0])} off. By step {row['step']}"
        if (left := found.true.sizes[crossed + 1] / (found.true.sizes[0] or np.inf)) < 0.3 and left:
            text += f" the truth has decayed to {percent(left)} of its size, and"
        text += f" most of the error is in {band}."
        if (mean := self._lost_mean()) and row["mean_drift"] > 0.7 * (row["absolute_error"] or 0):
            return f"{text} {mean}", self._stabilize
        if errors[0] > 0.1:
            text = f"A single step is already {percent(errors[0])} off."
            return f"{text} {jacobian}" if jacobian else text, _MORE_TRAINING
        if mean and jacobian and _CAUSES["mean"] in jacobian:
            return f"{text} {jacobian}", self._stabilize
        is_fine_scale = band == _BANDS["error_high"] or found.free.blew_up_at
        if found.growing and found.growing["is_beyond_data"] and is_fine_scale:
            return " ".join(filter(None, [text, self._growing_waves()])), self._stabilize
        return f"{text} {jacobian or ''}".strip(), self._repair if self._is_rough else _UNROLLED

    def statistics(self) -> Advice:
        true, free = self._found.true, self._found.free
        assert true and free
        if free.blew_up_at:
            return self.stability()
        own, exact = free.statistics.spectrum, true.statistics.spectrum
        shell = int(np.abs(own - exact).argmax())
        if shell == 0 and (mean := self._lost_mean()):
            return mean, self._stabilize
        amount = "too much" if own[shell] > exact[shell] else "too little"
        where = f"mode {shell}" if shell else "the mean"
        text = f"Its long runs have {amount} energy, most of all in {where}."
        if own[shell] > 10 * exact[shell]:
            return " ".join(filter(None, [text, self._growing_waves()])), self._stabilize
        return text, self._repair if self._request.has_solver else _UNROLLED

    def gradients(self) -> Advice:
        found = self._found.gradients
        assert found
        if found.broke_down:
            return self.stability() if self._found.free else (None, None)
        if not self._request.has_solver:
            return (
                "Training on outputs cannot teach a model how to respond in those directions.",
                self._stabilize,
            )
        if (share := found.unseen_share_of_error) > 0.7:
            text = (
                f"{share**2:.0%} of that error's energy lies in directions that the data leaves "
                "out, where training on outputs teaches nothing."
            )
        else:
            text = "Much of that error lies in the waves that the data has."
            text += f" {self._jacobian}" * bool(self._jacobian)
        return text, self._repair
