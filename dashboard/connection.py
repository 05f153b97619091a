"""How far a browser tab has got with its Bokeh session."""

from typing import Any

import panel as pn


class Connection:
    def __init__(self) -> None:
        self._document = pn.state.curdoc
        # The browser has the document, and has shown it.
        self.is_ready = False

    @property
    def is_loading(self) -> bool:
        """The browser may have fetched the document, and Panel sends it no changes yet."""
        return not self.is_ready and self._sockets > 0

    @property
    def is_closed(self) -> bool:
        """The tab has gone, and Bokeh empties its figures."""
        return self._context is None or (self.is_ready and not self._sockets)

    @property
    def _context(self) -> Any:
        context = self._document.session_context if self._document else None
        return None if context is None or context.destroyed else context

    @property
    def _sockets(self) -> int:
        return self._context.session.connection_count if self._context else 0
