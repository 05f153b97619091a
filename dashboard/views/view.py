"""What every view of the page provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from ...plots.charts import Sheet
from .. import controls
from ..client import Fields
from ..selection import Selection
from ..session import PROMPT_FIELDS, Session
from ..widgets import Control

MAP_LOOKS = frozenset({"magnify", "linear"})
ALL_BUT_THE_SETUP = (
    PROMPT_FIELDS
    | MAP_LOOKS
    | {"eta", "base", "states", "shown", "varied", "channel", "modes", "log_gains"}
)


@dataclass(frozen=True)
class Call:
    """A request to the API; `route` is audit, jvp, jobs or checks."""

    route: str
    fields: Fields


@dataclass(frozen=True)
class Shown:
    """What is on the screen. Exports are made from it, and never from the controls."""

    sheet: Sheet
    calls: Sequence[Call]
    reply: Any
    # For a card's HTML: the name of the data's file, and when the card was made.
    data_name: str = ""
    made: datetime | None = None
    # The Python that repeats it, where `calls` do not say that.
    script: str = ""


class View:
    """One view of the page. It fetches its numbers, and then draws them into `layout`."""

    title: ClassVar[str]
    layout: Any

    def __init__(self, session: Session) -> None:
        self.session = session
        self.shown: Shown | None = None

    def unused(self) -> frozenset[str]:
        """The sidebar's controls that change nothing in this view."""
        return frozenset()

    def implied(self) -> Fields:
        """The values that it runs with where none is chosen, if they are not an audit's own."""
        return {}

    def takes_prompt(self) -> bool:
        return not self.session.metadata or self.session.metadata.uses_prompt

    def sidebar(self) -> list[Control]:
        return controls.sidebar(self.session, self.unused(), self.takes_prompt())

    async def has_news(self) -> bool:
        """Whether the service now has something else to show for the same choice."""
        return False

    def show_controls(self) -> None:
        """Called at once on a change, also when the numbers then fail to come."""

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        """Get the numbers, and return what draws them. On an error, nothing is redrawn."""
        return lambda: None
