"""The page of `tangentscope view`, whose service has saved results and nothing else."""

from typing import Any

from .client import Api
from .page import Page
from .selection import Look, Selection
from .session import Session


class _ResultsSession(Session):
    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.go_to({})

    async def read_catalog(self) -> bool:
        return False

    def go_to(self, values: dict[str, Any]) -> None:
        own = {name: value for name, value in values.items() if name in Look.model_fields}
        super().go_to(own | {"view": "results"})

    def complain(self, notice: str) -> None:
        """End a change. Nothing is audited here, so the address names no equation."""
        self.selection = Selection({}, self.selection.look)
        super().complain(notice)


class ResultsPage(Page):
    _places = ("results",)
    _session_kind = _ResultsSession
    _news_seconds = 1.5
