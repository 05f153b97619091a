"""`tangentscope evaluate`."""

from typing import Annotated, Any

import typer
from rich.table import Table

from ..solvers.registry import get_equation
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
    horizon: Annotated[float | None, typer.Option(help="The time of one step.")] = None,
    length: Annotated[str | None, typer.Option(help="The size of the domain.")] = None,
    n: Annotated[str | None, typer.Option(help="The points of the grid.")] = None,
    plugin: options.Plugins = None,
) -> None:
    """Mean errors on random queries at five values of η, beside the published ones."""
    from ..api import audits
    from ..diagnostics.audit.evaluation import PUBLISHED, PUBLISHED_CAVEAT
    from ..diagnostics.wording import percent
    from ..models.loading import model_of

    options.import_plugins(plugin or [])
    chosen = options.model_of(model, device or "auto")
    if chosen is not None and not equation:
        equation = model_of(chosen, device or "auto").metadata.equation
    names = [get_equation(equation).name] if equation else list(PUBLISHED)
    beside_published = False
    for name in names:
        grid: dict[str, Any] = {"length": length, "n": n}  # as text, which the library reads
        with options.progress(name) as update:
            result = audits.evaluate(
                name,
                model=chosen,
                prompts=prompts,
                queries=queries,
                seed=seed,
                device=device or "auto",
                on_progress=update,
                horizon=horizon,
                **grid,
            )
        title = f"{name}: {prompts} prompts × {queries} queries"
        table = Table(
            get_equation(name).parameter.name, "Map error", "Prediction error", title=title
        )
        columns = [result.column(column) for column in ("map_error", "prediction_error")]
        rows = [[*column, column.mean()] for column in columns]
        if result.rows[0]["published_map_error"] is not None:
            beside_published = True
            table.add_column("Published map error")
            published, published_mean = PUBLISHED[name]
            rows.append([*published, published_mean])
        for label, *errors in zip([*result.distinct("eta"), "mean"], *rows, strict=True):
            table.add_row(str(label), *(percent(error, 2) for error in errors))
        out.print(table)
    if beside_published:
        out.print(PUBLISHED_CAVEAT)
