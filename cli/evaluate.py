"""`tangentscope evaluate` and `tangentscope study`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from ..solvers.registry import equations, get_equation
from ..storage import write_atomically
from . import options
from .options import out


def evaluate(
    equation: Annotated[
        str | None, typer.Argument(help="By default, each one with published errors.")
    ] = None,
    model: options.Model = None,
    prompts: Annotated[int, typer.Option(min=1, help="At each η.")] = 10,
    queries: Annotated[int, typer.Option(min=1, help="For each prompt.")] = 10,
    seed: int = 0,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Mean errors on random queries at five values of η, beside the published ones."""
    from ..diagnostics import library
    from ..diagnostics.evaluation import PUBLISHED, PUBLISHED_CAVEAT
    from ..diagnostics.findings import percent
    from ..models.loading import subject_of

    options.import_plugins(plugin or [])
    chosen = options.model_of(model)
    if chosen is not None and not equation:
        equation = subject_of(chosen, equations()[0], device or "auto").card.equation
    names = [get_equation(equation).name] if equation else list(PUBLISHED)
    for name in names:
        with options.progress(name) as update:
            result = library.evaluate(
                name,
                model=chosen,
                prompts=prompts,
                queries=queries,
                seed=seed,
                device=device or "auto",
                on_progress=update,
            )
        title = f"{name}: {prompts} prompts × {queries} queries"
        table = Table(
            get_equation(name).parameter.name, "Map error", "Prediction error", title=title
        )
        columns = [result.column(column) for column in ("map_error", "prediction_error")]
        rows = [[*column, column.mean()] for column in columns]
        if name in PUBLISHED:
            table.add_column("Published map error")
            rows.append([*PUBLISHED[name][0], PUBLISHED[name][1]])
        for label, *errors in zip([*result.distinct("eta"), "mean"], *rows, strict=True):
            table.add_row(str(label), *(percent(error, 2) for error in errors))
        out.print(table)
    if set(names) & PUBLISHED.keys():
        out.print(PUBLISHED_CAVEAT)


def study(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(help="eta, gains, corruption, demos, models, preconditioners, diversity"),
    ],
    equation: options.Equation,
    model: Annotated[
        list[str] | None, typer.Option(help="As for audit; repeat it in the models study.")
    ] = None,
    out_path: Annotated[Path | None, typer.Option("--out", help="Instead of printing.")] = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Run a study and give its table as CSV. Lists are written --values 0.01,0.02."""
    from ..diagnostics import library

    options.import_plugins(plugin or [])
    fields = options.further_fields(context.args)
    for field in fields.keys() & {"values", "bases", "bandwidths"}:
        fields[field] = fields[field].split(",")
    models = [options.model_of(each) for each in model or []]
    fields |= {"model": models[0]} if len(models) == 1 else {"models": models}
    with options.progress(name) as update:
        result = library.study(
            name, equation, device=device or "auto", on_progress=update, **fields
        )
    if out_path:
        write_atomically(out_path, result.to_csv().encode())
    else:
        print(result.to_csv(), end="")
