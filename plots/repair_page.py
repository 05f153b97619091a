"""The report of a repair: its cards side by side, and its audits before and after."""

from collections.abc import Mapping

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.report import Report
from ..diagnostics.wording import headline
from .audit_charts import titled
from .charts import Sheet, drawable, in_rows
from .documents import _result_html
from .map_charts import maps
from .sheets import overlaid

_OF_THE_CARDS = ("Forecast", "Stability", "Statistics", "Gradients")


def repair_page(
    before: Report,
    after: Report,
    cards: Mapping[str, Assessment],
    verdict: str | None,
    notes: list[str],
) -> str:
    sides = {"before": before, "after": after}
    rows = [
        drawable(titled(row, side)) for side, row in zip(sides, maps(before, after), strict=True)
    ]
    of_cards = [c for row in overlaid(cards).charts for c in row if c.title in _OF_THE_CARDS]
    charts = [*in_rows(of_cards, 2), *rows, *overlaid(sides).charts]
    return _result_html(
        "repair.html",
        Sheet(f"Repair of {before.model.name}", charts),
        dict(before.request),
        verdict=verdict,
        cards=cards,
        notes=[note for note in notes if note != verdict],
        figures=[headline(before), headline(after)],
        models={f"the model {side}": report.model.sha256 for side, report in sides.items()},
        **sides,
    )
