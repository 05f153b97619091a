"""`tangentscope audit`."""

from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from ..diagnostics.report import Report
from ..diagnostics.sections import METRIC_NAMES
from ..diagnostics.wording import further_figures, headline
from ..storage import write_atomically
from . import options
from .gates import FailOver, FailUnder, enforce, gates
from .options import out
from .setups import arguments_of

_COLOURS = {"info": "cyan", "warning": "yellow", "error": "red"}
_MORE_IS_BETTER = ["trusted_modes"]


def audit(
    context: typer.Context,
    equation: options.OptionalEquation = None,
    eta: Annotated[
        str | None, typer.Option(help="The hidden parameter; also --c, --eps or --z 0.5,-0.3.")
    ] = None,
    base: options.Base = None,
    states: options.States = None,
    model: options.Model = None,
    truth: options.Truth = None,
    endpoint: options.Endpoint = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report.")] = False,
    html: options.Html = None,
    save: options.Save = None,
    workers: options.Workers = None,
    model_workers: options.ModelWorkers = None,
    fail_over: FailOver = None,
    fail_under: FailUnder = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Audit one step of a model, or with --inputs a map that is not a step in time."""
    given = {"eta": eta, "base": base, "states": states, "model": model, "truth": truth}
    fields = arguments_of(
        equation, context.args, **given, endpoint=endpoint, device=device, plugin=plugin
    )
    named = fields["inputs"] if isinstance(fields.get("inputs"), dict) else {}
    errors = [name for name in METRIC_NAMES if name not in _MORE_IS_BETTER]
    limits = gates(fail_over, [*errors, *(f"tangent_error_{name}" for name in named)])
    limits += gates(fail_under, _MORE_IS_BETTER, "--fail-under")

    from ..api import audits

    report = audits.audit(workers=workers, model_workers=model_workers, **fields)
    if save:
        report.save(save)
    if html:
        from ..plots.documents import audit_html

        write_atomically(html, audit_html(report).encode())
    if as_json:
        print(report.model_dump_json())
    else:
        summarise(report)
    enforce(limits, lambda gate: report.scalars().get(gate.name))


def summarise(report: Report) -> None:
    out.print(report.title(), style="bold")
    for text in report.assumptions:
        out.print(Text.assemble(("assumed ", "yellow"), text), soft_wrap=True)
    table = Table(box=None, show_header=False, padding=(0, 2))
    for label, value in (headline(report) | further_figures(report)).items():
        table.add_row(label, value)
    out.print(table)
    for finding in report.findings:
        tag = (f"{finding.severity:8}", _COLOURS[finding.severity])
        out.print(Text.assemble(tag, finding.text), soft_wrap=True)
