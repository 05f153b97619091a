"""Reports as single HTML files that need no network and run no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..diagnostics.claims import Claim
from ..diagnostics.findings import headline, stability_figures
from ..diagnostics.report import Report
from . import static
from .audit_charts import audit_sheet
from .charts import Sheet

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str

    @classmethod
    def of(cls, sheet: Sheet, png: bytes) -> "Picture":
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return cls(sheet.title, sheet.caption, source)


def audit_html(report: Report) -> str:
    sheet = audit_sheet(report)
    request = report.request.model_dump(mode="json")
    return _render(
        "audit.html",
        title=report.title(),
        report=report,
        figures=headline(report) | stability_figures(report),
        request=request | {"base": report.base_name()},
        charts=[chart for charts in sheet.charts for chart in charts],
        picture=Picture.of(sheet, static.encode(static.draw(sheet), "png")),
    )


def reproduction_html(
    pictures: Sequence[Picture], claims: Sequence[Claim], models: dict[str, str]
) -> str:
    title = "The spectral audit, reproduced"
    return _render(
        "reproduction.html", title=title, pictures=pictures, claims=claims, models=models
    )


def _render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **values)
