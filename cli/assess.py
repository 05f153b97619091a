"""`tangentscope assess`."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from ..diagnostics.assessment.card import USES, Assessment, Scores
from ..diagnostics.grades.scale import RANKS
from ..errors import RequestError
from ..plugins import import_target
from ..storage import write_atomically
from . import options
from .gates import GATE_FAILED, FailOver, FailUnder, Gate, enforce, gates
from .options import messages, out
from .setups import arguments_of

# What a shell reports for Ctrl-C.
_INTERRUPTED = 130


def assess(
    context: typer.Context,
    equation: options.OptionalEquation = None,
    states: options.States = None,
    model: options.Model = None,
    truth: options.Truth = None,
    predictions: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="In place of --model: its saved runs or outputs."),
    ] = None,
    quantity: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=MODULE:FUNCTION", help="A number of each state to judge it by."),
    ] = None,
    uses: Annotated[
        str | None, typer.Option(help="The uses to grade, as in forecast,physics; all by default.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole card.")] = False,
    html: options.Html = None,
    save: options.Save = None,
    workers: options.Workers = None,
    model_workers: options.ModelWorkers = None,
    fail_over: FailOver = None,
    fail_under: FailUnder = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="USE=GRADE", help="Exit with 1 if the use has a lower grade, or none."
        ),
    ] = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Say what a model is good for, against an equation, a solver or the runs in --data."""
    names = list(Scores.model_fields)
    limits = gates(fail_over, names) + gates(fail_under, names, "--fail-under")
    required = _required(require or [])
    given = {"states": states, "model": model, "truth": truth, "device": device, "plugin": plugin}
    fields = arguments_of(equation, context.args, **given)
    fields |= {"predictions": predictions, "quantities": _quantities(quantity or [])}

    from ..api import assessing

    fields |= {"workers": workers, "model_workers": model_workers}
    card = assessing.assess(uses=uses.split(",") if uses else None, **fields)
    if save:
        card.save(save)
    if html:
        from ..plots.card_document import card_page

        write_atomically(html, card_page(card, made=datetime.now(UTC)).encode())
    if as_json:
        print(card.model_dump_json())
    else:
        out.print(repr(card), soft_wrap=True)
    if card.partial:
        if limits or required:
            messages.print("Gate failed: the card is partial.")
        raise typer.Exit(GATE_FAILED if limits or required else _INTERRUPTED)
    missed = False
    for use, least in required.items():
        grade = card.grades[use]
        if grade is None or RANKS[grade] < RANKS[least]:
            messages.print(f"Gate failed: {use} is {grade or 'not graded'}; it must be {least}.")
            missed = True
    enforce(limits, lambda gate: _gated_value(card, gate))
    if missed:
        raise typer.Exit(GATE_FAILED)


def _quantities(texts: list[str]) -> dict[str, Any] | None:
    found = {}
    for text in texts:
        name, _, target = text.partition("=")
        if not name or ":" not in target:
            raise RequestError(f"--quantity takes NAME=package.module:function, got {text!r}")
        found[name] = import_target(target)
    return found or None


def _required(texts: list[str]) -> dict[str, str]:
    """The least grade of each use that --require names."""
    required = {}
    for text in texts:
        use, _, grade = text.partition("=")
        if use not in USES or grade not in RANKS:
            raise RequestError(
                f"--require takes USE=GRADE, got {text!r}; uses: {', '.join(USES)}; grades: "
                f"{', '.join(RANKS)}"
            )
        required[use] = grade
    return required


def _gated_value(card: Assessment, gate: Gate) -> float | None:
    value = card.scalars().get(gate.name, math.nan)
    return math.inf if value is None else value  # it never blew up
