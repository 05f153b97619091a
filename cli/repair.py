"""`tangentscope repair`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import RequestError
from ..models import catalog
from ..storage import claimed, write_atomically
from . import options
from .options import messages, out
from .setups import arguments_of


def repair(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL]", help="A checkpoint's name or path; with --model, an equation."
        ),
    ] = None,
    model: options.Model = None,
    truth: options.Truth = None,
    states: options.States = None,
    name: Annotated[str | None, typer.Option(help="The repaired model's name in /models.")] = None,
    out_path: Annotated[
        Path | None, typer.Option("--out", help="Write to this file instead.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(help="The before-and-after report; beside the checkpoint by default."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="For the whole run; 2 by default.")] = None,
    steps: int | None = None,
    control: Annotated[
        bool, typer.Option("--control", help="Also train on outputs alone for as long, to compare.")
    ] = False,
    weight: Annotated[
        float | None, typer.Option(help="On the tangents; 0 trains on outputs.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="Peak learning rate.")] = None,
    seed: int = 0,
    white_share: Annotated[
        float, typer.Option(help="Of the directions; the others lie in the data's band.")
    ] = 0.5,
    run_share: Annotated[
        float, typer.Option(help="Of each batch, the states from the model's own runs.")
    ] = 0.5,
    free_steps: Annotated[
        int | None, typer.Option(help="How long the model runs alone for a card.")
    ] = None,
    varied_states: Annotated[
        bool, typer.Option("--varied-states", help="Also small and evolved states, and means.")
    ] = False,
    constrained: Annotated[
        bool, typer.Option("--constrained", help="Keep zero and the mean where the solver does.")
    ] = False,
    compiled: Annotated[bool, typer.Option("--compile/--no-compile")] = False,
    half: Annotated[bool, typer.Option("--half", help="Store the weights as float16.")] = False,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
    plugin: options.Plugins = None,
) -> None:
    """Train a copy of a model on a solver's tangents, or on the runs in --data alone."""
    if not model and (not source or source.startswith("-")):
        raise RequestError("name the model to repair, as in `tangentscope repair burgers`")
    equation, model = (source, model) if model else (None, source)
    fields = arguments_of(
        equation,
        context.args,
        model=model,
        truth=truth,
        states=states,
        device=device,
        plugin=plugin,
    )

    import torch

    from ..api import repairs
    from ..models.external.model import ExternalModel

    if isinstance(fields["model"], ExternalModel):
        if not out_path:
            raise RequestError("a model in code needs --out FILE for its repaired state dict")
        fields["model"] = fields["model"].wrapper
    if not (out_path or name):
        name = catalog.default_name(f"{Path(str(model)).stem}-repaired")
    path = context.with_resource(claimed(out_path or catalog.user_path(name or ""), force))
    report = context.with_resource(claimed(html or path.with_suffix(".html"), force=True))
    if threads:
        torch.set_num_threads(threads)
    result = repairs.repair(
        minutes=minutes,
        steps=steps,
        control=control,
        weight=weight,
        rate=rate,
        seed=seed,
        white_share=white_share,
        run_share=run_share,
        free_steps=free_steps,
        varied_states=varied_states,
        constrained=constrained,
        compiled=compiled,
        **fields,
    )
    result.save(path, half=half)
    write_atomically(report, result.to_html().encode())
    out.print(repr(result), soft_wrap=True)
    messages.print(f"Wrote {path} and {report}")
    if result.rejected:
        rejected = path.with_name(f"{path.stem}-rejected{path.suffix}")
        if rejected.exists() and not force:
            messages.print(f"{rejected} exists, so the rejected weights were not written")
        else:
            result.rejected.save(rejected, half=half)
            messages.print(f"Wrote the rejected weights to {rejected}")
