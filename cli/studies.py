"""`tangentscope study`, and a command of its own for each study of many steps."""

import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import typer

from ..diagnostics.studies.registry import STUDIES
from ..diagnostics.studies.result import StudyName, StudyResult
from ..errors import RequestError
from ..storage import write_atomically
from . import options
from .gates import FailOver, FailUnder, Gate, enforce, gates
from .options import messages
from .setups import arguments_of

OWN_COMMANDS = {
    "rollout": "Run the model and the truth for --steps steps, each on its own outputs.",
    "lyapunov": "Measure --exponents Lyapunov exponents of both over --steps steps.",
    "adjoint": "Compare gradients through 1 to --steps steps, of --objective MODULE:FUNCTION.",
    "parameter_sensitivity": "Compare ∂u/∂η of the model and the truth.",
}

Models = Annotated[
    list[str] | None, typer.Option(help="As for audit; repeat it in the models study.")
]
Out = Annotated[Path | None, typer.Option("--out", help="Write the table here instead.")]
Json = Annotated[bool, typer.Option("--json", help="Give the whole result, and not its CSV.")]


def study(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=", ".join(STUDIES))],
    equation: options.OptionalEquation = None,
    base: options.Base = None,
    states: options.States = None,
    model: Models = None,
    truth: options.Truth = None,
    endpoint: options.Endpoint = None,
    out_path: Out = None,
    as_json: Json = False,
    html: options.Html = None,
    save: options.Save = None,
    workers: options.Workers = None,
    model_workers: options.ModelWorkers = None,
    fail_over: FailOver = None,
    fail_under: FailUnder = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Run a study and give its table as CSV. Lists are written --values 0.01,0.02."""
    name = name.replace("-", "_")
    if name not in STUDIES:
        raise RequestError(f"unknown study {name[:80]!r}; choose from {', '.join(STUDIES)}")
    gated = STUDIES[name].gated()
    limits = gates(fail_over, gated) + gates(fail_under, gated, "--fail-under")
    one = model[0] if model and len(model) == 1 else None
    given = {"base": base, "states": states, "model": one, "truth": truth, "endpoint": endpoint}
    fields = arguments_of(equation, context.args, **given, device=device, plugin=plugin)
    if model and not one:
        fields["models"] = [options.model_of(each, fields["device"]) for each in model]

    from ..api import any_study

    with options.progress(name) as update:
        result = any_study.study(
            cast(StudyName, name),
            workers=workers,
            model_workers=model_workers,
            on_progress=update,
            **fields,
        )
    if save:
        result.save(save)
    if html:
        from ..plots.documents import study_html

        write_atomically(html, study_html(result).encode())
    text = f"{result.model_dump_json()}\n" if as_json else result.to_csv()
    if out_path:
        write_atomically(out_path, text.encode())
    else:
        print(text, end="")
    for line in [*result.notes, *(f"{key}: {value}" for key, value in result.summary.items())]:
        messages.print(line)
    enforce(limits, lambda gate: _gated_value(result, gate))


def _gated_value(result: StudyResult, gate: Gate) -> float | None:
    """The number that a gate judges: one of the summary, or a column's worst row."""
    if gate.name == "blew_up_at":
        return result.summary[gate.name] or math.inf
    if gate.name in result.summary:
        return result.summary[gate.name]
    if "step" in result.columns and result.column("step").max() < result.settings["steps"]:
        return None  # the run ended early, so its worst rows are missing
    values = result.column(gate.name) if gate.name in result.columns else np.empty(0)
    return float(gate.sign * np.max(gate.sign * values)) if values.size else None


def command_for(name: str) -> Callable[..., None]:
    """`study`, with its first argument filled in."""

    def command(**given: Any) -> None:
        study(name=name, **given)

    signature = inspect.signature(study)
    rest = [parameter for parameter in signature.parameters.values() if parameter.name != "name"]
    command.__signature__ = signature.replace(parameters=rest)  # type: ignore[attr-defined]
    command.__annotations__ = study.__annotations__
    command.__doc__ = OWN_COMMANDS[name]
    return command
