"""A child process that answers calls one at a time, and can be killed and started again.

A message is two lengths, a JSON header and a body of bytes.
"""

import asyncio
import json
import math
import os
import queue
import re
import signal
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from ..core.memory import causes
from .failures import Failure

Message: TypeAlias = tuple[Any, bytes]
Answer: TypeAlias = Callable[[Any, bytes], Message]

_LENGTHS = struct.Struct("<QQ")
_ENVIRONMENT = {
    # The audit's matrices are small: threaded BLAS would only fight torch for the cores.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each temporary array back to the system, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    # JAX would take 75% of the GPU's memory at once, in each of a worker's two children.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_START_SECONDS = 600
# Added to the parent's. At the lowest priority, a child would starve on a busy machine.
_POLITE_NICENESS = 4
# An abandoned call gets this long to end, since a restart would cost the warm models.
_GRACE_SECONDS = 1.0


class ChildDied(Failure):
    def __init__(self, code: int) -> None:
        if code == -getattr(signal, "SIGKILL", 9):
            cause = "was killed, most likely for running out of memory"
        else:
            cause = f"crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})"
        super().__init__(500, f"the job's process {cause}")


class Child:
    """Runs `python -m module`, whose first call is `setup` and answers with `greeting`.

    A `polite` child gives way to the others for the processor.
    """

    def __init__(self, module: str, setup: Any = None, *, polite: bool = False) -> None:
        self._module, self._setup, self._polite = module, setup, polite
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._working_until = 0.0
        self.greeting: Any = None

    @property
    def is_working(self) -> bool:
        """Whether it is in a call, or between two that follow each other closely."""
        return time.monotonic() < self._working_until

    async def start(self) -> None:
        async with self._turn:
            await self._ensure_running()

    async def call(self, header: Any, body: bytes = b"", *, seconds: float) -> Message:
        async with self._turn:
            await self._ensure_running()
            exchange = asyncio.create_task(self._exchange(header, body))
            exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
            try:
                await asyncio.wait([exchange], timeout=seconds)
            except asyncio.CancelledError:
                await asyncio.wait([exchange], timeout=_GRACE_SECONDS)
                raise
            finally:
                if late := not exchange.done():
                    exchange.cancel()
                    await self.stop()
            if late:
                raise Failure(504, f"the job ran out of time: it was stopped after {seconds:g} s")
            return exchange.result()

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _ensure_running(self) -> None:
        if self._process and self._process.returncode is None:
            return
        environment = _ENVIRONMENT | dict(os.environ)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment,
            limit=2**22,
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is the parent's to handle
        )
        try:
            if self._polite and os.name == "posix":
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _POLITE_NICENESS
                with suppress(OSError):  # a sandbox may forbid it, and the child works without
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
            self.greeting, _ = await asyncio.wait_for(self._exchange(self._setup), _START_SECONDS)
        except BaseException:
            await self.stop()
            raise

    async def _exchange(self, header: Any, body: bytes = b"") -> Message:
        process = self._process
        assert process
        assert process.stdin
        assert process.stdout
        self._working_until = math.inf
        try:
            process.stdin.write(_packed(header, body))
            await process.stdin.drain()
            lengths = _LENGTHS.unpack(await process.stdout.readexactly(_LENGTHS.size))
            text, body = [await process.stdout.readexactly(length) for length in lengths]
        except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            raise ChildDied(await process.wait()) from None
        finally:
            self._working_until = time.monotonic() + 0.2
        reply = json.loads(text)
        if reply.get("spent"):
            await self.stop()
        if "failure" in reply:
            raise Failure(**reply["failure"])
        return reply["answer"], body


def answer_calls(set_up: Callable[[Any], tuple[Any, Answer]]) -> None:
    """The child's loop. `set_up` returns the greeting and what answers every later call."""
    # What a user's model prints or reads must stay out of the messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(OSError):  # short of memory, Linux should kill this process and not its parent
        Path("/proc/self/oom_score_adj").write_text("1000")
    calls: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def listen() -> None:
        while lengths := incoming.read(_LENGTHS.size):
            text, body = map(incoming.read, _LENGTHS.unpack(lengths))
            calls.put((json.loads(text), body))
        os._exit(0)  # the parent is gone, so a job in hand is of no use

    threading.Thread(target=listen, daemon=True).start()
    answer: Answer | None = None
    while True:
        header, body = calls.get()
        try:
            if answer:
                result, body = answer(header, body)
            else:
                result, answer = set_up(header)
            outgoing.write(_packed({"answer": result}, body))
        except Exception as error:
            if (failure := Failure.of(error)).status >= 500:
                traceback.print_exc()
            outgoing.write(_packed({"failure": failure.to_dict(), "spent": _is_fatal(error)}, b""))
        outgoing.flush()


def _is_fatal(error: Exception) -> bool:
    """Whether a kernel has failed, after which every CUDA call of the process fails too."""
    return any(re.search(r"CUDA error|CU(BLAS|DNN)_STATUS", str(cause)) for cause in causes(error))


def limit_memory(gibibytes: float | None) -> None:
    if gibibytes and sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(gibibytes * 2**30),) * 2)


def _packed(header: Any, body: bytes) -> bytes:
    text = json.dumps(header).encode()
    return _LENGTHS.pack(len(text), len(body)) + text + body
