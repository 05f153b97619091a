"""`tangentscope reference`."""

from pathlib import Path
from typing import Annotated

import typer

from . import options
from .options import out
from .setups import arguments_of


def reference(
    context: typer.Context,
    truth: Annotated[str, typer.Option(metavar="MODULE:FUNCTION", help="Your solver.")],
    path: Annotated[
        Path, typer.Option("--out", help="The .tscope file; the same command resumes.")
    ],
    states: options.States = None,
    steps: Annotated[int | None, typer.Option(help="Of each run; 50 by default.")] = None,
    workers: options.Workers = None,
    gradients: Annotated[bool, typer.Option(help="Store those that assess grades.")] = True,
    tangents: Annotated[bool, typer.Option(help="Store those that rollout carries along.")] = False,
    adjoint_steps: Annotated[int | None, typer.Option(help="The longest run for adjoint.")] = None,
    history: Annotated[
        int | None, typer.Option(help="For models that take several frames.")
    ] = None,
    predicts: Annotated[int | None, typer.Option(help="For models that return several.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say how many calls and bytes it would take.")
    ] = False,
    plugin: options.Plugins = None,
) -> None:
    """Store what audits and assessments need of a solver, to give as --truth FILE.tscope."""
    fields = arguments_of(None, context.args, truth=truth, states=states, plugin=plugin)
    del fields["equation"], fields["device"]
    fields |= {
        "path": path,
        "steps": steps,
        "workers": workers,
        "gradients": gradients,
        "tangents": tangents,
        "adjoint_steps": adjoint_steps,
        "history": history,
        "predicts": predicts,
        "dry_run": dry_run,
    }

    from ..api import references

    out.print(str(references.reference(fields.pop("truth"), **fields)), soft_wrap=True)
