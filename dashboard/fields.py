"""Controls that each show one value of the selection, and change it."""

from collections.abc import Iterable, Mapping
from typing import Any

from .labels import LABELS, as_text
from .selection import Selection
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


def typed(session: Session, name: str, placeholder: str = "", **given: Any) -> Control:
    """`placeholder` says what an empty box stands for."""
    value = given.pop("value") if "value" in given else session.value(name)
    text = "" if value is None else as_text(value)
    return _control("text", session, name, {"placeholder": placeholder}, text, **given)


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
    drawn: Selection | None = None,
) -> Control:
    """`drawn` is what a result's own control belongs to; it stays until the next result comes."""

    def change(chosen: Any) -> None:
        if not drawn or drawn.problem == session.selection.problem:
            session.change(**{name: None if str(chosen).strip() == "" else chosen})

    # `linked` names the part of the address that has this control's value.
    more |= {"linked": None if act else name}
    return Control(kind, name, label or LABELS[name], value, act or change, look, more)
