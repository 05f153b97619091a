"""`tangentscope table`."""

from pathlib import Path
from typing import Annotated

import typer

from ..diagnostics.listing import listing_of
from ..storage import write_atomically
from .options import messages


def table(
    folder: Annotated[Path, typer.Argument(help="It holds saved results, also in sub-folders.")],
    latex: Annotated[bool, typer.Option("--latex", help="LaTeX in place of CSV.")] = False,
    columns: Annotated[
        str, typer.Option(help="With commas between. All for CSV, and the main ones for LaTeX.")
    ] = "",
    find: Annotated[str, typer.Option(help="Keep the rows whose texts hold these words.")] = "",
    latest: Annotated[bool, typer.Option("--latest", help="Keep each run's last epoch.")] = False,
    sort: Annotated[str, typer.Option(metavar="COLUMN", help="By model and epoch if none.")] = "",
    descending: Annotated[bool, typer.Option("--descending", help="The largest first.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write it here; a .tex file is LaTeX.")] = None,
) -> None:
    """Print the grades and numbers of a folder of saved results, as CSV or LaTeX."""
    listing = listing_of(folder).narrowed(find, latest, sort, descending)
    for problem in listing.problems.values():
        messages.print(f"Left out: {problem}")
    is_latex = latex or (out is not None and out.suffix == ".tex")
    chosen = [name.strip() for name in columns.split(",") if name.strip()]
    text = listing.exported("latex" if is_latex else "csv", chosen)
    if out:
        write_atomically(out, text.encode())
    else:
        print(text, end="")
