"""What a repair's cards show, in words."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from ..cures.changes import Change, changes, graded, net_gain, newly_blows_up
from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.study import FREE_STEPS
from ..diagnostics.studies.trajectories import plural

Cards: TypeAlias = dict[str, Assessment]
Record: TypeAlias = Mapping[str, Any]

# A control with less than this share of the repair's seconds is no match for it.
_AS_LONG = 0.7
_FEW_STATES, _FEW_STEPS = 4, 20


def table_of(cards: Cards) -> list[str]:
    """A row for each use, and a column for each card."""
    if not cards:
        return []
    uses = cards["before"].uses
    columns = [["", *uses], *([name, *(graded(c, u) for u in uses)] for name, c in cards.items())]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["   ".join(row).rstrip() for row in zip(*padded, strict=True)]


def on_the_choice(record: Record) -> str:
    harm = f"The weights with the lowest loss did harm on other states: {record['avoided']}."
    if not record["kept_step"]:
        return f"{harm} None that it tried was better on the whole, so the model is unchanged."
    if share := record.get("kept_share"):
        return f"{harm} So it kept {share:.0%} of the change."
    return f"{harm} So it kept those of step {record['kept_step']:,}."


def on_the_cards(cards: Cards, record: Record) -> list[str]:
    """A warning for every use that got worse, or else for cards that could not show it."""
    if not cards:
        if "unchecked" not in record:
            return []
        return [
            f"Its grades were not checked, because {record['unchecked']}; they may have fallen. "
            "Reading `cards` measures them."
        ]
    before, after = cards["before"], cards["repaired"]
    notes = [
        f"Warning: its {each.use} went from {each.old} to {each.new}."
        for each in changes(before, after)
        if each.is_setback
    ]
    for use, grade in before.grades.items():
        if grade and not after.grades[use]:
            notes.append(f"Warning: its {use} can no longer be graded. {after.uses[use].text}")
    if newly_blows_up(before, after):
        notes.append("For long runs, keep the given model, or wrap this one with `stabilize`.")
    states = len(after.audit.per_state or [0]) if after.audit else _FEW_STATES
    limits = [f"only {plural(states, 'state')}"] * (states < _FEW_STATES)
    if (free := after.settings.get("free_steps", FREE_STEPS)) < FREE_STEPS:
        limits.append(f"runs of only {plural(free)}")
    limits += ["no true gradient"] * (after.grades["gradients"] is None)
    if limits:
        notes.append(f"The cards have {' and '.join(limits)}; `assess` can tell more.")
    return notes


def verdict_on(cards: Cards, record: Record, of_control: Record) -> tuple[bool | None, str]:
    """Whether the tangents earned their time, and the sentences that say so."""
    unsure = "It can't tell whether the tangents earned their time"
    seconds = record["training_seconds"], of_control["training_seconds"]
    if not cards:
        return None, f"{unsure} until `cards` is read."
    if seconds[1] < _AS_LONG * seconds[0] - 1:
        return None, f"{unsure}: the control stopped after {seconds[1]:.0f} of {seconds[0]:.0f} s."
    before, repaired, control = cards["before"], cards["repaired"], cards["control"]
    found = changes(control, repaired)
    gains, losses = (_listed([e for e in found if sign * e.gain > 0]) for sign in (1, -1))
    run = (
        f"The repair took {plural(record['steps_done'])} in {seconds[0]:.3g} s, and the control "
        f"{of_control['steps_done']:,} in {seconds[1]:.3g} s."
    )
    run += " The control kept the given weights." * (not of_control["kept_step"])
    differences = f" The repaired model is better than the control in {gains}." * bool(gains)
    differences += f" The control is better in {losses}." * bool(losses)
    blows_up = any(newly_blows_up(each, repaired) for each in (before, control))
    is_ahead = net_gain(control, repaired) > 0
    if is_ahead and not blows_up and record["kept_step"] and net_gain(before, repaired) > 0:
        return True, f"The tangents earned their time.{differences} {run}"
    if not blows_up and record["kept_step"] and repaired.grades["gradients"] is None:
        return None, f"{unsure}, since the gradients have no grade.{differences} {run}"
    if not blows_up and record["steps_done"] < _FEW_STEPS:
        return None, f"{unsure} from so short a run.{differences} {run}"
    if blows_up:
        why = ": the repaired model blows up"
    elif is_ahead:
        why = ": the repaired model is no better than the given one"
    else:
        why = ": outputs alone did as well"
    return False, f"The tangents did not earn their time{why}.{differences} {run}"


def _listed(found: list[Change]) -> str:
    """The better side first."""
    sides = ((e.use, *((e.new, e.old) if e.gain > 0 else (e.old, e.new))) for e in found)
    return "; and in ".join(f"{use}, {better} against {worse}" for use, better, worse in sides)
