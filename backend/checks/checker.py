"""The tasks of a check: a card, a cure, one run to play, and an audit at one of its frames."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from ...api.calls import Call
from ...cures.repair.copying import trainable_copy
from ...cures.stabilize.result import Stabilization
from ...cures.stabilize.work import stabilize
from ...diagnostics.assessment.assess import DRAWN_STATES, assess
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.settings import CardSettings
from ...diagnostics.work import PERCENT, Work
from ...errors import ModelError, RequestError, TangentscopeError
from ...models.external.model import ExternalModel
from ...models.external.onnx_function import OnnxFunction
from ...models.external.wrappers import FixedOperator
from ...models.model import Model
from ...models.onnx_graph import read_onnx
from ...problems.predictions import NoModel, SavedPredictions
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ...rest.checks import SCRIPT, CheckRequest, CheckTask, Cured, export_lines
from .. import uploads
from ..child import Message
from .data_sets import DataSet
from .frames import audit_at, modes_to_audit, played

# A card works this long at a time, and then lets other work in and shows how far it is.
_SLICE_SECONDS = 0.4


@dataclass(frozen=True)
class ScriptObjects:
    """The arguments of `ts.explore`. Without a truth among them, the page asks for data."""

    model: Any
    problem: Problem | str | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def copy_of_the_model(self) -> Any:
        """A check puts back the weights that it found, and the script may be training them."""
        try:
            return trainable_copy(self.model)[0]
        except ModelError:  # it has no torch weights, or cannot be copied
            return self.model


class Checker:
    """Answers the tasks of checks. It keeps the last one's model and problem for the next task."""

    def __init__(
        self,
        served: Callable[[str], Model],
        device: str = "auto",
        script: ScriptObjects | None = None,
    ) -> None:
        self._served, self._device, self._script = served, device, script
        self._prepared: tuple[Any, Surrogate, CardSettings] | None = None
        self._under_way: tuple[CheckTask, Surrogate, Work[Any]] | None = None

    def answer(self, task: CheckTask) -> Message:
        """The task's result as JSON. `units` in the header says that it is unfinished."""
        request = task.request
        if request.predictions and task.task in ("stabilize", "audit"):
            raise RequestError(f"{task.task} must call the model, so predictions are not enough")
        if task.task in ("assess", "stabilize"):
            return self._advance(task)
        surrogate, settings = self._prepare(task)
        if task.task == "audit" and (modes := modes_to_audit(surrogate.problem)):
            surrogate, _ = self._surrogate(task, modes=modes, max_mode=modes)
        with surrogate.running(), np.errstate(all="ignore"):
            if task.task == "run":
                result: Any = played(surrogate, request.run, request.frame, settings.steps)
            else:
                result = audit_at(surrogate, request.run, request.frame)
        return {}, result.model_dump_json().encode()

    def abandon(self) -> None:
        """Drop the unfinished task, which may be holding the model in eval mode."""
        if self._under_way:
            self._under_way[2].close()
        self._under_way = None

    def _advance(self, task: CheckTask) -> Message:
        if not self._under_way or self._under_way[0] != task:
            self.abandon()
            self._under_way = self._started(task)
        under_way, self._under_way = self._under_way, None
        _, surrogate, work = under_way
        deadline = time.monotonic() + _SLICE_SECONDS
        with surrogate.running(), np.errstate(all="ignore"):
            try:
                progress = next(work)
                while time.monotonic() < deadline:
                    progress = next(work)
            except StopIteration as end:
                result = end.value
            else:
                self._under_way = under_way
                return {"units": progress.units(PERCENT)}, b""
        # An export must not see the hooks that `running` puts on torch's modules.
        reply = _named(result, task) if task.task == "assess" else _cured(result, task)
        return {}, reply.model_dump_json().encode()

    def _started(self, task: CheckTask) -> tuple[CheckTask, Surrogate, Work[Any]]:
        if task.request.model == SCRIPT:  # the script may have changed its arrays
            self._prepared = None
        surrogate, settings = self._prepare(task)
        if task.task == "assess":
            return task, surrogate, assess(surrogate, settings)
        if not isinstance(surrogate.model, ExternalModel):
            raise RequestError("here only an ONNX file, a module or a function can be stabilized")
        return task, surrogate, stabilize(surrogate, surrogate.model.wrapper, settings)

    def _prepare(self, task: CheckTask) -> tuple[Surrogate, CardSettings]:
        identity = task.request.model_dump(include={*CheckRequest.model_fields}), task.names
        if not self._prepared or self._prepared[0] != identity:
            self._prepared = None  # its memory is needed for the next
            self._prepared = identity, *self._surrogate(task)
        return self._prepared[1:]

    def _surrogate(self, task: CheckTask, **more: Any) -> tuple[Surrogate, CardSettings]:
        model, problem, keywords = self._arguments(task)
        predictions = keywords.pop("predictions", None)
        call = Call.of(None, problem, {**keywords, **more, "model": model})
        surrogate, settings, _ = call.for_a_card(DRAWN_STATES)
        if predictions is not None:
            surrogate = SavedPredictions.of(predictions, surrogate)
        return surrogate, settings

    def _arguments(self, task: CheckTask) -> tuple[Any, Problem | str | None, dict[str, Any]]:
        """The model, the problem and the keywords, as they would be given to `ts.assess`."""
        request, script = task.request, self._script
        settings = request.card_settings
        if script and request.data == SCRIPT:
            return script.copy_of_the_model(), script.problem, {**script.keywords, **settings}
        data = DataSet.open(str(request.data), request.data_options)
        if request.predictions:
            reading = request.prediction_variable, request.prediction_layout
            predictions = data.predictions(request.predictions, *reading)
            every_run = data.arguments() | {"states": None}
            return NoModel(), None, every_run | settings | {"predictions": predictions}
        model = self._model(task)
        declared = getattr(model, "metadata", None) or getattr(model, "declared", None)
        data.check_fits(getattr(declared, "n", None))
        keywords = data.arguments(getattr(declared, "horizon", None)) | settings
        keywords["channels_last"] = _takes_channels_last(model, data.channels) or None
        if script and request.model == SCRIPT:
            return model, None, keywords | {"device": script.keywords.get("device")}
        return model, None, keywords | {"device": self._device}

    def _model(self, task: CheckTask) -> Any:
        request = task.request
        if not request.onnx:
            if self._script and request.model == SCRIPT:
                return self._script.copy_of_the_model()
            return self._served(str(request.model))
        name = task.names[request.onnx]
        if not name.lower().endswith(".onnx"):
            raise RequestError(
                f"{name} is not an ONNX file, and no other kind is run, since it could hold code. "
                f"For a torch file, run:\n\n{export_lines(name)}"
            )
        graph = read_onnx(uploads.path_of(request.onnx), name, external_data=False)
        return FixedOperator(OnnxFunction(graph), name=PurePath(name).stem, history=request.history)


def _takes_channels_last(model: Any, channels: int | None) -> bool:
    """Whether the model is an ONNX graph that has the data's channels on its last axis alone."""
    function = getattr(getattr(model, "wrapper", model), "function", None)
    if not (channels and isinstance(function, OnnxFunction)):
        return False
    shape = function.graph.inputs[0].shape or ()
    return shape[-1:] == (channels,) and channels not in shape[1:-1]


def _named(card: Assessment, task: CheckTask) -> Assessment:
    """The card with the name that its data was uploaded under."""
    name = task.names.get(str(task.request.data))
    return card.model_copy(update={"data_file": name}) if name else card


def _cured(cure: Stabilization, task: CheckTask) -> Cured:
    """The cure's cards, with its model stored as an ONNX file if it can be one."""
    notes, file = [*cure.notes], None
    if cure.changed:
        try:
            file = uploads.add(f"{next(iter(cure.before.models))}-stable.onnx", cure.to_onnx())
        except TangentscopeError as error:
            notes.append(f"There is no ONNX file of it: {error}.")
    before, after = _named(cure.before, task), _named(cure.after, task)
    return Cured(before=before, after=after, changed=cure.changed, notes=notes, file=file)
