"""The command's entry point."""

import io
import sys
import traceback
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from .. import __version__
from ..errors import RequestError, TangentscopeError
from .assess import assess
from .audit import audit
from .evaluate import evaluate
from .help import CommandWithFields
from .models import models
from .options import messages
from .reference import reference
from .repair import repair
from .reproduce import reproduce
from .serve import serve, view, worker
from .stabilize import stabilize
from .studies import OWN_COMMANDS, command_for, study
from .table import table
from .train import train

BAD_INPUT = 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (serve, view, table, worker, train, evaluate, reproduce):
    app.command()(command)
_WITH_FIELDS: dict[str, Any] = {
    "assess": assess,
    "audit": audit,
    "reference": reference,
    "repair": repair,
    "stabilize": stabilize,
    "study": study,
} | {name: command_for(name) for name in OWN_COMMANDS}
for name, with_fields in _WITH_FIELDS.items():
    for spelling in dict.fromkeys([name.replace("_", "-"), name]):
        app.command(
            spelling,
            cls=CommandWithFields,
            hidden="_" in spelling,
            context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
        )(with_fields)
app.add_typer(models, name="models")


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Audit the tangent operator of a neural PDE solver. With no command, serve."""
    if version:
        print(__version__)
        raise typer.Exit


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    first = arguments[0] if arguments else "-"
    if first.startswith("-") and first not in ("--help", "--version"):  # no command is named
        arguments = ["serve", *arguments]
    for stream in (sys.stdout, sys.stderr):  # a console's code page may lack η
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="tangentscope")
    except SystemExit as ended:
        return ended.code if isinstance(ended.code, int) else 0
    except ValidationError as error:
        messages.print(f"Error: {RequestError.of(error)}")
    except (TangentscopeError, OSError) as error:
        messages.print(f"Error: {error}")
    except Exception:  # Python's own exit code would read as a failed gate
        traceback.print_exc()
    return BAD_INPUT
