"""--fail-over and --fail-under: limits that turn a result into an exit code."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from ..errors import RequestError
from .options import messages

GATE_FAILED = 1

FailOver = Annotated[
    list[str] | None,
    typer.Option(metavar="METRIC=LIMIT", help="Exit with 1 if the metric is over the limit."),
]
FailUnder = Annotated[
    list[str] | None,
    typer.Option(metavar="METRIC=LIMIT", help="Exit with 1 if the metric is under the limit."),
]


@dataclass(frozen=True)
class Gate:
    """A limit on one metric."""

    name: str
    limit: float
    # 1 if the limit is the most that may be, and −1 if it is the least.
    sign: int


def gates(texts: list[str] | None, names: Collection[str], flag: str = "--fail-over") -> list[Gate]:
    found = []
    for text in texts or []:
        name, _, number = text.partition("=")
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if name not in names or not math.isfinite(limit):
            raise RequestError(
                f"{flag} takes METRIC=NUMBER, got {text!r}; metrics: {', '.join(names)}"
            )
        found.append(Gate(name, limit, 1 if flag == "--fail-over" else -1))
    return found


def enforce(limits: Sequence[Gate], value_of: Callable[[Gate], float | None]) -> None:
    """Name each gate that fails, and then exit with 1 if any did. An undefined value fails."""
    failed = False
    for gate in limits:
        value = value_of(gate)
        if value is None or not gate.sign * value <= gate.sign * gate.limit:
            shown = "undefined" if value is None or math.isnan(value) else f"{value:.4g}"
            messages.print(f"Gate failed: {gate.name} is {shown}; the limit is {gate.limit:g}.")
            failed = True
    if failed:
        raise typer.Exit(GATE_FAILED)
