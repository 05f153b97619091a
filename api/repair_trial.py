"""The course of a repair: judge the given model, train a copy and its control, and judge those."""

import copy
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.problem.setup import Setup
from ..diagnostics.report import Report
from ..errors import RequestError, TangentscopeError
from ..models.training.copying import trainable_copy
from ..models.training.fine_tuning import RepairSettings
from ..models.training.loop import OnProgress
from .audits import audit
from .preparing import setup_of
from .repair_cards import Cards, CardSize, Chooser, Costs
from .repair_checkpoints import CheckpointProblem
from .repair_modules import AUDITED_STATES, ModuleProblem
from .repair_result import Repair

# The share of the minutes that is kept against a slow moment.
_MARGIN = 0.04
# Of what is left after the first card.
_MOST_FOR_CARDS = 0.75
_NO_TIME = "`minutes` left no time for cards"
_NO_CALLS = "it asked the solver for no runs"


class Trial:
    def __init__(
        self, problem: ModuleProblem | CheckpointProblem, settings: RepairSettings
    ) -> None:
        self._problem, self._settings = problem, settings
        self._fields = problem.reported()
        self._setup = setup = setup_of(self._fields)
        if settings.free_steps and not setup.is_stepper:
            raise RequestError("a steady map makes no runs, so it takes no free_steps")
        # A black box's tangents would cost far more calls than the whole of such a run.
        self._is_deferred = settings.weight == 0 and _is_black_box(setup)
        self._judges: tuple[Cards, Chooser, Assessment] | None = None
        # A checkpoint may be given more states to audit than a card has time for.
        self._has_own_audits = False
        # Why there are no cards, if there are none, and what it takes to judge one more model.
        self._unchecked, self._judging_seconds = _NO_CALLS, 0.0

    def run(self, on_progress: OnProgress) -> Repair:
        settings, runs = self._settings, 1 + self._settings.control
        torch.optim.Adam([torch.zeros(1)])  # a first optimiser takes seconds to import
        if not self._is_deferred:
            self._judge_the_given_model()
        spare = _MARGIN * 60 * (settings.minutes or 0)
        if self._judges:  # for a second choice of weights, where that costs little
            spare += min(runs * self._judges[1].cards.seconds, spare)
        each = (settings.seconds_left - spare) / runs - self._judging_seconds
        result = self._repaired(settings.lasting(each), lambda done: on_progress(done / runs))
        if settings.control:
            seconds = result.record["training_seconds"]
            alone = replace(settings, weight=0, steps=None, control=False).lasting(seconds)
            result.control = self._repaired(alone, lambda done: on_progress((1 + done) / 2))
        return result

    def _judge_the_given_model(self) -> None:
        problem, costs = self._problem, Costs(self._setup.first(AUDITED_STATES), self._settings)
        self._unchecked, card = _NO_TIME, None
        if size := costs.largest_card():
            try:
                self._judges = self._judges_of(size)
            except TangentscopeError as error:  # a solver may manage one step, and no run
                self._unchecked = f"no card could be made ({error})"
        if self._judges:
            cards, chooser, card = self._judges
            self._judging_seconds = cards.seconds + chooser.cards.seconds
        else:
            self._fields = problem.reported(costs.states_to_audit())
        start, self._before = time.perf_counter(), self._audit(problem.given, card)
        self._judging_seconds += time.perf_counter() - start

    def _judges_of(self, size: CardSize) -> tuple[Cards, Chooser, Assessment] | None:
        """None if the first card shows that the others would leave too little for training."""
        problem, settings, start = self._problem, self._settings, time.perf_counter()
        self._fields = problem.reported(size.states)
        whole = setup_of(self._fields)
        part = whole.first(max(size.states, (whole.request.shown or 0) + 1))
        self._has_own_audits = len(part.sample) < len(whole.sample)
        card = (cards := Cards(part, size)).of(problem.given)
        others = time.perf_counter() - start + 2 * (1 + settings.control) * cards.seconds
        if others > _MOST_FOR_CARDS * settings.seconds_left:
            return None
        return cards, Chooser(setup_of(problem.choosing(size.states)), size, problem.given), card

    def _repaired(self, settings: RepairSettings, on_progress: OnProgress) -> Repair:
        start = time.perf_counter()
        trained = self._problem.train(settings, on_progress)
        own: dict[str, Any] = {"training_seconds": round(time.perf_counter() - start, 3)}
        if not self._judges:
            record, header = trained.describe(trained.shortlist.best)
            record |= own | {"unchecked": self._unchecked}
            return self._without_cards(trained.model, trained.declared, record, header)
        cards, chooser, before = self._judges
        # What a control will need is not this run's to spend.
        later = settings.control * (own["training_seconds"] + self._judging_seconds)
        needed = later + self._judging_seconds
        kept, harm = chooser.choose(trained, lambda: self._settings.seconds_left > needed)
        record, header = trained.describe(kept)
        record |= own | ({"avoided": harm} if harm else {})
        card = cards.of(trained.declared)
        after = self._audit(trained.declared, card)
        both = {"before": before, "repaired": card}
        return Repair(trained.model, self._before, after, record, header, cards=both)

    def _without_cards(self, model: Any, declared: Any, record: Any, header: Any) -> Repair:
        # A copy, so that what is made later holds whatever is done to the model meanwhile.
        problem = self._problem
        frozen = copy.deepcopy(declared) if header else trainable_copy(declared)[0]

        def cards() -> dict[str, Assessment]:
            whole, before = self._late_cards
            return {"before": before, "repaired": whole.of(frozen)}

        if not (self._is_deferred and isinstance(problem, ModuleProblem)):
            return Repair(model, self._before, self._audit(declared), record, header, cards=cards)
        sides = {"before": problem.given, "after": frozen}
        record["anomaly_errors"] = {side: problem.anomaly_errors(m) for side, m in sides.items()}
        before, after = (partial(self._audit, each) for each in sides.values())
        return Repair(
            model, before, after, record, name=self._setup.model.metadata.name, cards=cards
        )

    @cached_property
    def _late_cards(self) -> tuple[Cards, Assessment]:
        setup = setup_of(self._fields)
        size = CardSize(len(setup.sample), self._settings.free_steps or CardSize.free_steps)
        return (cards := Cards(setup, size)), cards.of(self._problem.given)

    def _audit(self, model: Any, card: Assessment | None = None) -> Report:
        if card and card.audit and not self._has_own_audits:
            return card.audit
        return audit(**self._fields | {"model": model})


def _is_black_box(setup: Setup) -> bool:
    with setup.running():
        tangent = setup.true_step([0]).linearize(setup.sample[0])
    return tangent.derivation.method == "finite_differences"
