"""Several results side by side, and results as interactive plots."""

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..diagnostics.listing import listing_of
from ..diagnostics.saved import Result, summary_of
from ..diagnostics.table import frame
from ..errors import RequestError

if TYPE_CHECKING:
    from pandas import DataFrame


def compare(results: Mapping[str, Result] | str | os.PathLike[str]) -> "DataFrame":
    """Put several models' reports, cards or summaries of a study in one table.

    Args:
        results: Each result under the name that labels its row, or a folder of saved results.

    Returns:
        A DataFrame with the columns of `scalars()` and the verdict or grades, or of `summary`.
        A card that was graded by older rules has `older` in a column `rules`.
        A folder's also has the labels. `to_csv` and `to_latex` write every name as plain text.

    Notes:
        CSV has all digits, and a text that a spreadsheet would run gets an apostrophe before it.
        LaTeX has three digits and escaped text; `to_latex(escape=False)` keeps your own markup. A
        label with the name of one of our columns is listed as `label_…`.

    Example:
        >>> problem = ts.Problem(truth=solver, states=states)
        >>> reports = {"net": ts.audit(net, problem), "solver": ts.audit(solver, problem)}
        >>> table = ts.compare(reports)
        >>> table["map_error"].round(2).tolist()
        [0.01, 0.0]
    """
    if isinstance(results, str | os.PathLike):
        listing = listing_of(Path(results))
        for problem in listing.problems.values():
            warnings.warn(problem, stacklevel=2)
        return listing.table(listing.columns).to_pandas().set_index("model")
    rows = [*map(summary_of, _checked(results, "compare").values())]
    return frame(rows, index=[*results]).rename_axis("model")


def plot(result: Result | Mapping[str, Result], *, log_gains: bool = False) -> Any:
    """Plot a report or a study, or the curves of several on top of each other.

    Args:
        result: One result, or several under the names that label their curves.
        log_gains: Whether gains have a logarithmic axis.

    Returns:
        A HoloViews layout, which shows itself in a notebook.

    Example:
        >>> layout = ts.plot(ts.audit(net, truth=solver, states=states))
    """
    import holoviews as hv

    from ..plots.elements import layout
    from ..plots.sheets import overlaid, sheet_of

    if isinstance(result, Result):
        sheet = sheet_of(result, log_gains=log_gains)
    else:
        sheet = overlaid(_checked(result, "plot"), log_gains=log_gains)
    if (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        hv.extension("bokeh", logo=False)
    return layout(sheet)


def _checked(results: Any, function: str) -> Mapping[str, Result]:
    given = results.values() if isinstance(results, Mapping) and results else [results]
    if not isinstance(results, Mapping) or not all(isinstance(each, Result) for each in given):
        kinds = ", ".join(dict.fromkeys(type(each).__name__ for each in given))
        one = "a report or a study's result, or " * (function == "plot")
        raise RequestError(f"{function} takes {one}a dict from names to results; got {kinds}")
    if len({getattr(each, "study", type(each)) for each in given}) > 1:
        raise RequestError(
            f"{function} takes results of one kind: all reports, all cards, or all of one study"
        )
    return results
