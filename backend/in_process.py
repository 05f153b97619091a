"""The objects that `ts.explore` was given. They stay in their process, in a thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..rest.checks import CheckTask, Script
from .child import Message
from .records import Work


class InProcess:
    """In place of a `Child`. It has no limits of time or memory, since the code is the user's."""

    def __init__(self, script: Script, checker: Any) -> None:
        self.script, self._checker = script, checker
        self._thread = ThreadPoolExecutor(1, "tangentscope-explore")

    async def answer(self, work: Work) -> Message:
        task = CheckTask.model_validate_json(work.payload)
        return await asyncio.wrap_future(self._thread.submit(self._checker.answer, task))

    def abandon(self) -> None:
        self._thread.submit(self._checker.abandon)

    def stop(self) -> None:
        """Wait for the call in hand, so that the model is the user's alone afterwards."""
        self.abandon()
        self._thread.shutdown()
