"""What the page's lists share: turning pages, and asking before something is deleted."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import parts
from .widgets import Act, Control, button, html

T = TypeVar("T")


class Pager:
    def __init__(self, size: int, redraw: Callable[[], None]) -> None:
        self._size, self._redraw, self.first = size, redraw, 0

    def page(self, items: Sequence[T]) -> Sequence[T]:
        self.first = min(self.first, max(len(items) - 1, 0) // self._size * self._size)
        return items[self.first : self.first + self._size]

    def controls(self, count: int) -> list[Control]:
        def turn(label: str, first: int) -> Control:
            def act(_: Any) -> None:
                self.first = max(first, 0)
                self._redraw()

            return button(label, act, disabled=not 0 <= first < count)

        if count <= self._size:
            return []
        place = f"{self.first + 1:,} to {min(self.first + self._size, count):,} of {count:,}"
        return [
            turn("Previous", self.first - self._size),
            turn("Next", self.first + self._size),
            html(parts.hint(place), "grow"),
        ]


class Deleting:
    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw, self._asked_about = redraw, ""

    def controls(self, key: str, name: str, delete: Act) -> list[Control]:
        """A row's buttons. Keep takes the place of Delete, so that no key pressed twice deletes."""
        is_asking = key == self._asked_about

        def ask(_: Any) -> None:
            self._asked_about = "" if is_asking else key
            self._redraw()

        async def confirm(value: Any) -> None:
            self._asked_about = ""  # the same thing may be added again, under the same key
            await delete(value)

        label = "Keep" if is_asking else "Delete"
        first = button(label, ask, name=f"ask {key}", spoken=f"{label} {name}")
        final = button(
            "Delete for good", confirm, name=f"delete {key}", spoken=f"Delete for good {name}"
        )
        return [first, final] if is_asking else [first]
