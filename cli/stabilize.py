"""`tangentscope stabilize`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import ModelError, RequestError
from ..storage import claimed
from . import options
from .options import messages, out
from .setups import arguments_of


def stabilize(
    context: typer.Context,
    out_path: Annotated[
        Path,
        typer.Option(
            "--out", help="An .onnx or .pt2 file, which runs by itself, or a .safetensors file."
        ),
    ],
    equation: options.OptionalEquation = None,
    model: options.Model = None,
    truth: options.Truth = None,
    states: options.States = None,
    ceiling: Annotated[
        bool | None,
        typer.Option(
            "--ceiling/--no-ceiling",
            help="Bound the growth of each band of waves; by default only if a filter fails.",
        ),
    ] = None,
    model_workers: options.ModelWorkers = None,
    device: options.Device = None,
    force: options.Force = False,
    plugin: options.Plugins = None,
) -> None:
    """Cure a model's blow-ups from the runs in --data or from a solver, and save it."""
    if not model:
        raise RequestError("name the model to stabilize, as in `--model model.onnx`")
    given = {"states": states, "model": model, "truth": truth, "device": device, "plugin": plugin}
    fields = arguments_of(equation, context.args, **given)

    from ..api import stabilizing
    from ..cures.stabilize.result import check_format

    plain = stabilizing.as_callable(fields.pop("model"))
    check_format(out_path, plain)
    if out_path.exists() and not force:
        raise RequestError(f"{out_path} exists; choose another --out, or replace it with --force")
    context.with_resource(claimed(out_path, force))
    with options.progress("stabilize") as update:
        result = stabilizing.stabilize(
            plain,
            ceiling=ceiling,
            quiet=True,
            model_workers=model_workers,
            on_progress=update,
            **fields,
        )
    out.print(repr(result), soft_wrap=True)
    try:
        result.save(out_path)
    except ModelError as error:
        # Not every model can be exported, and that must not cost the cure.
        spare = out_path.with_name(f"{out_path.name}.safetensors")
        result.save(context.with_resource(claimed(spare, force)))
        raise ModelError(f"{error}. That was done: the cure is in {spare}") from None
    messages.print(f"Wrote {out_path}")
