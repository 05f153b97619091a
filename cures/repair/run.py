"""The course of a repair: assess the given model, train a copy, choose its weights, assess that."""

import time
from dataclasses import replace

from ...diagnostics.assessment.assess import assess, card_for
from ...diagnostics.assessment.card import Assessment
from ...diagnostics.audit.run import audit
from ...diagnostics.report import Report
from ...diagnostics.settings import CardSettings
from ...diagnostics.work import finished
from ...errors import ModelError
from ...models.external.model import ExternalModel
from ...models.external.onnx_function import OnnxFunction
from ...models.model import Model
from ...models.networks.model import NetworkModel
from ...models.training.loop import Duration, OnProgress
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from .checkpoints import CheckpointTraining
from .choosing import choose, harm_of
from .modules import ModuleTraining
from .parts import CARD_STATES
from .result import Repair
from .settings import RepairSettings
from .shortlist import Trained, Tuned

# Training gets this share of the minutes, however long the cards take.
_LEAST_FOR_TRAINING = 0.5
# An overrun of more than this share of the minutes is reported.
_LATE = 0.1
# An equation draws this many states to train a user's module on. A checkpoint needs only those of
# its cards, and few of them if its grid has more points than this.
_DRAWN_STATES, _LARGE_GRID, _FEW_STATES = 1000, 512, 2


def drawn_states(model: Model) -> int:
    """How many states to draw if only an equation is given."""
    if not isinstance(model, NetworkModel):
        return _DRAWN_STATES
    return CARD_STATES if model.network.n <= _LARGE_GRID else _FEW_STATES


def repair(
    surrogate: Surrogate,
    settings: RepairSettings,
    card_settings: CardSettings,
    focus: Focus,
    on_progress: OnProgress,
    *,
    is_bare: bool,
) -> Repair:
    """With `is_bare`, the user gave the model without a `FixedOperator`, and gets it back so."""
    start = time.perf_counter()
    repairer = _Repairer(
        surrogate, _training_of(surrogate, settings, is_bare), card_settings, focus
    )
    runs = 2 if settings.control else 1
    minutes = settings.minutes
    if minutes:
        # The cards of each trained copy are taken to need as long as those of the given model.
        spent = (time.perf_counter() - start) / 60
        minutes = max(minutes - (1 + runs) * spent, _LEAST_FOR_TRAINING * minutes) / runs
    duration = Duration(settings.steps, minutes)
    result = repairer.run(settings, duration, lambda done: on_progress(done / runs))
    if settings.control:
        as_long = Duration(None, max(result.record["training_seconds"], 1e-3) / 60)
        on_outputs = replace(settings, weight=0, control=False)
        result.control = repairer.run(on_outputs, as_long, lambda done: on_progress((1 + done) / 2))
    seconds = time.perf_counter() - start
    if settings.minutes and seconds > (1 + _LATE) * 60 * settings.minutes:
        result.record.setdefault("caveats", []).append(
            f"It took {seconds:.0f} s, which is more than `minutes`: its cards are not cut short."
        )
    return result


def _training_of(
    surrogate: Surrogate, settings: RepairSettings, is_bare: bool
) -> ModuleTraining | CheckpointTraining:
    model = surrogate.model
    if isinstance(model, NetworkModel):
        return CheckpointTraining(surrogate)
    if not isinstance(model, ExternalModel) or isinstance(model.wrapper.function, OnnxFunction):
        raise ModelError(
            f"{model.metadata.name} has no torch weights to train, as an ONNX file has none; "
            "repair the module that it was exported from, or use `stabilize`"
        )
    return ModuleTraining(surrogate, settings, is_bare=is_bare)


class _Repairer:
    """Holds the given model's cards, which a repair and its control are both judged against."""

    def __init__(
        self,
        surrogate: Surrogate,
        training: ModuleTraining | CheckpointTraining,
        card_settings: CardSettings,
        focus: Focus,
    ) -> None:
        self._surrogate = surrogate
        self._training = training
        self._card_settings = card_settings
        self._focus = focus
        self._card, self._audit = self._reported(surrogate.model)
        self._choosing_card = self._card_for_choosing(surrogate.model)

    def run(self, settings: RepairSettings, duration: Duration, on_progress: OnProgress) -> Repair:
        start = time.perf_counter()
        trained = self._training.run(settings, duration, on_progress)
        record: dict[str, object] = {"training_seconds": round(time.perf_counter() - start, 3)}
        if not trained.shortlist.finalists:
            return self._unchanged(trained, record)
        choice = choose(trained, self._choosing_card, self._card_for_choosing)
        tuned = trained.with_weights(choice.candidate)
        tuned.record.update(record)
        if choice.harm and choice.is_safe:
            tuned.record["avoided"] = ", ".join(choice.harm)
        try:
            result = self._result(tuned, *self._reported(tuned.assessed))
        except ModelError as error:
            return self._unchanged(trained, record | {"rejected": str(error)})
        harm = choice.harm
        if choice.is_safe:
            share_of_loss = trained.shortlist.share_of_loss(choice.candidate)
            harm = harm_of(self._card, result.cards["repaired"], share_of_loss)
        if not harm:
            return result
        unchanged = self._unchanged(trained, record | {"rejected": ", ".join(harm)})
        unchanged.rejected = result
        return unchanged

    def _unchanged(self, trained: Trained, record: dict[str, object]) -> Repair:
        tuned = trained.with_weights(trained.shortlist.given)
        tuned.record.update(record)
        return self._result(tuned, self._card, self._audit)

    def _result(self, tuned: Tuned, card: Assessment, report: Report) -> Repair:
        cards = {"before": self._card, "repaired": card}
        return Repair(tuned.model, cards, self._audit, report, tuned.record, tuned.header)

    def _reported(self, model: Model) -> tuple[Assessment, Report]:
        surrogate = Surrogate(model, self._training.reported, self._surrogate.prompting)
        card = finished(assess(surrogate, self._card_settings, self._focus), surrogate)
        return card, card.audit or audit(surrogate, self._focus)

    def _card_for_choosing(self, model: Model) -> Assessment:
        surrogate = Surrogate(model, self._training.choosing, self._surrogate.prompting)
        return card_for(surrogate, self._card_settings, explains=False)
