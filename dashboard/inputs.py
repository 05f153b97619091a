"""The sidebar's controls for named inputs: a stored stack for each, or numbers."""

from collections.abc import Iterator
from dataclasses import replace

from .fields import select, typed
from .selection import INPUT
from .session import Session
from .widgets import Control


def input_controls(session: Session) -> Iterator[Control]:
    chosen, stored = session.selection.fields.get("inputs", {}), session.stored.values()
    options = {"none": ""} | {f"{each.name} · {each.id[:6]}": each.id for each in stored}
    for name in session.input_names:
        value = chosen.get(name)
        state_id, numbers = (value, None) if isinstance(value, str) else (None, value)
        yield select(session, INPUT + name, options, label=f"Input {name}", value=state_id)
        if not state_id:
            hint, label = "one, or one for each case", f"Or numbers for {name}"
            box = typed(session, INPUT + name, hint, label=label, value=numbers)
            yield replace(box, name=f"numbers for {name}")
    if session.has_no_state and len(session.input_names) > 1:
        names = {"the worst": ""} | {name: name for name in session.input_names}
        yield select(session, "varied", names)
