"""Pieces of HTML that the page, the documents and notebooks share. All text is escaped."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from .. import __version__
from ..diagnostics.assessment.card import USES, Assessment
from .card_summary import caveats, tiles

_FOLDER = Path(__file__).parent / "templates"


def prose(text: str) -> Markup:
    """Text in which what stands in backticks is set as code."""
    pieces = re.split("`([^`]+)`", text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(each) if at % 2 else each for at, each in enumerate(pieces))


def _next_step(text: str) -> Markup:
    """A card's advice is either a sentence or a call to paste."""
    is_call = "`" not in text and "ts." in text
    return Markup("<code>{}</code>").format(text) if is_call else prose(text)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"prose": prose, "next_step": _next_step}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **values)


@cache
def card_style() -> str:
    return (_FOLDER / "card.css").read_text("utf-8")


def card_markup(card: Assessment, reword: Callable[[str], str] = str) -> Markup:
    """A card's tiles, and for each use what was measured, the cause and the next step."""
    values = {"card": card, "tiles": tiles(card), "caveats": caveats(card), "reword": reword}
    return Markup(render("card.html", **values))


def cards_side_by_side(
    cards: Mapping[str, Assessment], reword: Callable[[str], str] = str
) -> Markup:
    """A table with a column for each card, and a row for each use."""
    by_use = {name: {tile.name: tile for tile in tiles(card)} for name, card in cards.items()}
    uses = [use for use in USES if any(use in card.uses for card in cards.values())]
    return Markup(render("cards.html", cards=cards, tiles=by_use, uses=uses, reword=reword))
