"""`tangentscope audit`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from ..diagnostics.findings import headline, stability_figures
from ..diagnostics.report import METRIC_NAMES, Report
from ..errors import RequestError
from ..formats import store
from ..solvers.registry import get_equation
from ..storage import write_atomically
from . import options
from .options import messages, out

GATE_FAILED = 1
_COLOURS = {"info": "cyan", "warning": "yellow", "error": "red"}


def audit(
    context: typer.Context,
    equation: options.Equation,
    eta: Annotated[
        str | None, typer.Option(help="The hidden parameter; also --c, --eps or --z 0.5,-0.3.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="A named state, random, an uploaded state's id or a file.")
    ] = None,
    model: options.Model = None,
    variable: Annotated[str | None, typer.Option(help="Which array or column of the file.")] = None,
    sample: Annotated[int | None, typer.Option(help="Which member of the file's batch.")] = None,
    frame: Annotated[int | None, typer.Option(help="Which time of the file's trajectory.")] = None,
    endpoint: Annotated[
        bool | None, typer.Option(help="Whether the file's last point repeats its first.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write an offline report here.")] = None,
    fail_over: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=LIMIT", help="Exit with 1 if the metric is over the limit."),
    ] = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Audit one model.

    Every REST field is an option too: --demos, --seed, --contexts, --bandwidth, --corruption,
    --corruption-kind, --modes, --max-mode, --n, --horizon, and a model's own, such as --layers.
    """
    options.import_plugins(plugin or [])
    limits = [_limit(text) for text in fail_over or []]
    fields = options.further_fields(context.args) | {"eta": eta}
    reading = {"variable": variable, "sample": sample, "frame": frame, "endpoint": endpoint}
    fields["base"] = _base(equation, base, reading)

    from ..diagnostics import library

    report = library.audit(
        equation, model=options.model_of(model), device=device or "auto", **fields
    )
    if html:
        from ..plots.documents import audit_html

        write_atomically(html, audit_html(report).encode())
    if as_json:
        print(report.model_dump_json())
    else:
        _summarise(report)
    values = report.metrics.flat()
    failed = [(name, limit) for name, limit in limits if not _within(values[name], limit)]
    for name, limit in failed:
        value = "undefined" if values[name] is None else f"{values[name]:.4g}"
        messages.print(f"Gate failed: {name} is {value}; the limit is {limit:g}.")
    if failed:
        raise typer.Exit(GATE_FAILED)


def _within(value: float | None, limit: float) -> bool:
    return value is not None and value <= limit


def _limit(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    gated = [metric for metric in METRIC_NAMES if metric != "trusted_modes"]  # more is better
    try:
        if name in gated and math.isfinite(limit := float(number)):
            return name, limit
    except ValueError:
        pass
    raise RequestError(
        f"--fail-over takes METRIC=NUMBER, got {text!r}; metrics: {', '.join(gated)}"
    )


def _base(equation: str, base: str | None, reading: dict[str, Any]) -> Any:
    named = base is None or base in ("random", *get_equation(equation).base_states)
    if named or not base or store.is_id(base) or not (Path(base).exists() or "." in base):
        if any(value is not None for value in reading.values()):
            raise RequestError("--variable, --sample, --frame and --endpoint need --base FILE")
        return base

    from ..formats.reader import read_state

    state = read_state(Path(base), **reading)
    for note in state.notes:
        messages.print(f"{Path(base).name}: {note}")
    return state.values


def _summarise(report: Report) -> None:
    out.print(report.title(), style="bold")
    table = Table(box=None, show_header=False, padding=(0, 2))
    for label, value in (headline(report) | stability_figures(report)).items():
        table.add_row(label, value)
    out.print(table)
    for finding in report.findings:
        tag = (f"{finding.severity:8}", _COLOURS[finding.severity])
        out.print(Text.assemble(tag, finding.text), soft_wrap=True)
