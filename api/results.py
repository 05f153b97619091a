"""Several results side by side, and results as interactive plots."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.report import Report
from ..diagnostics.studies.request import StudyResult
from ..errors import RequestError

if TYPE_CHECKING:
    from pandas import DataFrame

Result = Report | StudyResult | Assessment


def compare(results: Mapping[str, Result]) -> "DataFrame":
    """Put several models' reports, cards or summaries of a study in one table.

    Args:
        results: Each result under the name that labels its row.

    Returns:
        A DataFrame with the columns of `scalars()` and the verdict or grades, or of `summary`.

    Example:
        >>> compare({"fno": fno_report, "unet": unet_report}).sort_values("tangent_error")
    """
    from pandas import DataFrame

    rows = [*map(_row, _checked(results, "compare").values())]
    return DataFrame(rows, index=[*results]).rename_axis("model")


def _row(result: Result) -> dict[str, Any]:
    if isinstance(result, Assessment):
        return {**result.grades, **result.scalars()}
    if isinstance(result, Report):
        return {**result.scalars(), "verdict": result.findings[0].code}
    return result.summary


def plot(result: Result | Mapping[str, Result], *, log_gains: bool = False) -> Any:
    """Plot a report or a study, or the curves of several on top of each other.

    Args:
        result: One result, or several under the names that label their curves.
        log_gains: Whether gains have a logarithmic axis.

    Returns:
        A HoloViews layout, which shows itself in a notebook.

    Example:
        >>> plot({"fno": fno_report, "unet": unet_report})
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
