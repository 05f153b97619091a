"""Reports as single HTML files that need no network and run no script."""

import base64
from dataclasses import dataclass
from typing import Any

from ..core.space import Space
from ..diagnostics.report import Report
from ..diagnostics.studies.result import StudyResult
from ..problems.field_types import ARRAY_FIELDS
from . import static
from .audit_charts import audit_sheet
from .audit_summary import main_figures, other_figures, verdict_sentence
from .charts import Sheet
from .markup import render as render
from .study_charts import study_sheet


@dataclass(frozen=True)
class Embedded:
    """A picture whose PNG is inside its address."""

    title: str
    caption: str
    source: str

    @classmethod
    def of(cls, sheet: Sheet, png: bytes) -> "Embedded":
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return cls(sheet.title, sheet.caption, source)


def audit_html(report: Report) -> str:
    return _result_html(
        "audit.html",
        audit_sheet(report),
        dict(report.request),
        report=report,
        verdict=verdict_sentence(report),
        figures=main_figures(report),
        further=other_figures(report),
        models={report.model.name: report.model.sha256},
    )


def study_html(result: StudyResult) -> str:
    request = result.settings | result.fixed
    return _result_html(
        "study.html", study_sheet(result), request, result=result, models=result.models
    )


def _result_html(template: str, sheet: Sheet, request: dict[str, Any], **values: Any) -> str:
    shown = {name: value for name, value in request.items() if value not in (None, (), [])}
    shown |= {name: _in_words(shown[name]) for name in shown.keys() & ARRAY_FIELDS}
    return render(
        template,
        title=sheet.title,
        request=shown,
        charts=[chart for charts in sheet.charts for chart in charts],
        picture=Embedded.of(sheet, static.encode(static.draw(sheet), "png")),
        **values,
    )


def _in_words(given: Any) -> Any:
    """An array or a space of a request, which would fill the page if it were written out."""
    if isinstance(given, dict) and isinstance(given.get("kind"), str):
        return given["kind"]
    if isinstance(given, dict) and "shape" not in given:
        return ", ".join(f"{name}: {_in_words(each)}" for name, each in given.items())
    return given if isinstance(given, str | int | Space) else "given values"
