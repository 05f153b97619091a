"""Whether a repair's tangents did more than the same time spent on outputs alone."""

from collections.abc import Mapping
from typing import NamedTuple

from ...diagnostics.assessment.card import Assessment
from ...wording import plural
from ..changes import changes, net_gain, newly_blows_up
from .notes import Record

# A control with less than this share of the repair's seconds is no match for it.
_AS_LONG = 0.7
_FEW_STEPS = 20
_UNSURE = "It can't tell whether the tangents earned their time"


class Verdict(NamedTuple):
    earned: bool | None
    text: str


def verdict_on(cards: Mapping[str, Assessment], record: Record, of_control: Record) -> Verdict:
    own_seconds, seconds = record["training_seconds"], of_control["training_seconds"]
    if seconds < _AS_LONG * own_seconds - 1:
        stopped = f"the control stopped after {seconds:.0f} of {own_seconds:.0f} s"
        return Verdict(None, f"{_UNSURE}: {stopped}.")
    earned, first = _first_sentence(cards, record)
    sentences = [first, *_differences(cards["control"], cards["repaired"])]
    sentences.append(
        f"The repair took {plural(record['steps_done'])} in {own_seconds:.3g} s, and the control "
        f"{of_control['steps_done']:,} in {seconds:.3g} s."
    )
    if not of_control["kept_step"]:
        sentences.append("The control kept the given weights.")
    return Verdict(earned, " ".join(sentences))


def _first_sentence(cards: Mapping[str, Assessment], record: Record) -> Verdict:
    before, repaired, control = cards["before"], cards["repaired"], cards["control"]
    did_not = "The tangents did not earn their time"
    if newly_blows_up(control, repaired):
        return Verdict(False, f"{did_not}: the repaired model blows up.")
    is_ahead = net_gain(control, repaired) > 0
    if is_ahead and net_gain(before, repaired) > 0:
        return Verdict(True, "The tangents earned their time.")
    if record["kept_step"] and repaired.grades["gradients"] is None:
        return Verdict(None, f"{_UNSURE}, since the gradients have no grade.")
    if record["steps_done"] < _FEW_STEPS:
        return Verdict(None, f"{_UNSURE} from so short a run.")
    if is_ahead:
        return Verdict(False, f"{did_not}: the repaired model is no better than the given one.")
    return Verdict(False, f"{did_not}: outputs alone did as well.")


def _differences(control: Assessment, repaired: Assessment) -> list[str]:
    found, sentences = changes(control, repaired), []
    gains = [f"{each.use}, {each.new} against {each.old}" for each in found if each.gain > 0]
    losses = [f"{each.use}, {each.old} against {each.new}" for each in found if each.gain < 0]
    if gains:
        listed = "; and in ".join(gains)
        sentences.append(f"The repaired model is better than the control in {listed}.")
    if losses:
        sentences.append(f"The control is better in {'; and in '.join(losses)}.")
    return sentences
