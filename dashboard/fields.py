"""Controls that each show one value of the selection, and change it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .labels import LABELS
from .session import Session
from .widgets import Act, Control, options_with


def select(
    session: Session, name: str, options: Iterable[str] | Mapping[str, str], **given: Any
) -> Control:
    value = given.pop("value") if "value" in given else session.value(name)
    value = "" if value is None else str(value)
    return _control(
        "select", session, name, {"options": options_with(value, options)}, value, **given
    )


def slider(session: Session, name: str, steps: Iterable[float], **given: Any) -> Control:
    """A value between the steps is shown as it is, with the handle at the nearest one."""
    value = given.pop("value") if "value" in given else session.value(name)
    return _control("slider", session, name, {"steps": [*steps]}, value, **given)


def typed(session: Session, name: str, **given: Any) -> Control:
    value = given.pop("value") if "value" in given else session.value(name)
    text = "" if value is None else ", ".join(f"{each:.12g}" for each in np.ravel(value))
    return _control("text", session, name, {}, text, **given)


def switch(session: Session, name: str) -> Control:
    return _control("switch", session, name, {}, session.value(name))


def _control(
    kind: str,
    session: Session,
    name: str,
    more: dict[str, Any],
    value: Any,
    *,
    label: str = "",
    act: Act | None = None,
    look: str = "wide",
) -> Control:
    made_for = session.equation, session.truth

    def change(chosen: Any) -> None:
        # A result's own slider, or its player, stays on the screen until the next result comes.
        if (session.equation, session.truth) == made_for:
            session.change(**{name: None if chosen == "" else chosen})

    # A control that is `linked` has the name and the value of its part of the address.
    more |= {"linked": act is None}
    return Control(kind, name, label or LABELS[name], value, act or change, look, more)
