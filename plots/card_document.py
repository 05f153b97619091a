"""A card as HTML that stands alone: in a file of its own, or in a notebook."""

from datetime import UTC, datetime

from markupsafe import Markup

from ..diagnostics.assessment.card import Assessment
from . import static
from .assessment_charts import curves_of, fields_of
from .card_summary import full_title, settings_of
from .charts import Chart, Sheet, in_rows
from .documents import Embedded
from .markup import card_markup, card_style, render
from .measures import measure_of, written

_DOTS_PER_INCH = 110


def card_page(card: Assessment, *, data: str = "", made: datetime | None = None) -> str:
    """The card as a whole HTML file.

    `data` names the data's file, and `made` says when the card was made, where those are known.
    """
    document = Markup(card_fragment(card, data=data, made=made, unfolded=True))
    return render("assessment.html", title=full_title(card), document=document)


def card_fragment(
    card: Assessment, *, data: str = "", made: datetime | None = None, unfolded: bool = False
) -> str:
    """The card as a piece of HTML with its own styles, for a notebook."""
    charts: list[Chart] = [chart for own in curves_of(card).values() for chart in own]
    hashes = {f"SHA-256 of {name}": sha256 for name, sha256 in card.models.items()}
    return render(
        "card_document.html",
        style=card_style(),
        title=full_title(card),
        facts=_facts(card, data, made),
        grades=card_markup(card),
        fields=[_picture(row, _caption_of(row)) for row in fields_of(card).values() if row],
        curves=_picture(charts, "The plots behind the grades") if charts else None,
        charts=charts,
        numbers=[(measure_of(name), written(name, v)) for name, v in card.scalars().items()],
        settings=settings_of(card) | hashes,
        notes=card.notes,
        unfolded=unfolded,
    )


def _facts(card: Assessment, data: str, made: datetime | None) -> dict[str, str]:
    facts = {
        "Model": ", ".join(card.models),
        "Data": ". ".join(filter(None, [data or card.data_file, card.read])),
    }
    when = (made or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%d, %H:%M UTC")
    facts["Tested" if made else "Written"] = when
    return {label: text for label, text in facts.items() if text}


def _caption_of(charts: list[Chart]) -> str:
    return " ".join(f"{chart.title}: {chart.caption}" for chart in charts)


def _picture(charts: list[Chart], caption: str) -> Embedded:
    figure = static.draw(Sheet("", in_rows(charts)))
    titles = ", ".join(chart.title for chart in charts)
    return Embedded.of(Sheet(titles, [], caption), static.encode(figure, "png", _DOTS_PER_INCH))
