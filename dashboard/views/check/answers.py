"""Answers of the service that the view does not wait for."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ...client import ApiError
from ...session import Session

T = TypeVar("T")


class Answer(Generic[T]):
    """The answer to the latest question. The page is drawn again when it comes.

    `value` and `error` are both None until then.
    """

    def __init__(self, session: Session, parse: Callable[[Any], T]) -> None:
        self._session, self._parse = session, parse
        self._asked: Any = None
        self._task: asyncio.Task[None] | None = None
        self.value: T | None = None
        self.error: ApiError | None = None

    @property
    def is_awaited(self) -> bool:
        return self._asked is not None and self.value is None and self.error is None

    def ask(self, method: str, path: str, **request: Any) -> None:
        """Ask, unless that is what was asked last."""
        if (method, path, request) != self._asked:
            self.forget()
            self._asked = method, path, request
            self._task = asyncio.create_task(self._receive(method, path, request))

    def forget(self) -> None:
        if self._task:
            self._task.cancel()
        self._asked = self._task = self.value = self.error = None

    async def _receive(self, method: str, path: str, request: dict[str, Any]) -> None:
        try:
            self.value = self._parse(await self._session.api.call(method, path, **request))
        except ApiError as error:
            self.error = error
        self._session.announce()
