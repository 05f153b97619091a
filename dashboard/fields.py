"""Controls that each show one value of the selection, and change it."""

from collections.abc import Iterable, Mapping
from typing import Any

from .labels import as_sentence, as_text, label_of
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
    """A slider over these steps. A value between two is shown as it is, at the nearest one."""
    value = given.pop("value") if "value" in given else session.value(name)
    return _control("slider", session, name, {"steps": [*steps]}, value, **given)


def typed(session: Session, name: str, placeholder: str = "", **given: Any) -> Control:
    """A box to type in. `placeholder` says what it stands for while it is empty."""
    value = given.pop("value") if "value" in given else session.value(name)
    text = "" if value is None else as_text(value)
    more = {"placeholder": placeholder}
    if refusal := session.refusals.get(name):
        text, more["error"] = refusal.text, as_sentence(refusal.reason)
    return _control("text", session, name, more, text, **given)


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
    """A control of one field. With `drawn`, it belongs to that selection's result alone."""

    def change(chosen: Any) -> None:
        if kind == "text":
            session.enter(name, chosen)
        elif not drawn or drawn.problem == session.selection.problem:
            session.change(**{name: None if str(chosen).strip() == "" else chosen})

    # `linked` names the part of the address that has this control's value.
    more |= {"linked": None if act else name}
    return Control(kind, name, label or label_of(name), value, act or change, look, more)
