"""Following the service's jobs, for the views that start them."""

from contextlib import suppress
from typing import Any, TypeAlias

from ...errors import TangentscopeError
from ..client import Api, ApiError

Job: TypeAlias = dict[str, Any]


def is_going(job: Job) -> bool:
    return job["status"] in ("queued", "running")


async def refresh(api: Api, job: Job) -> bool:
    """Bring a job up to date in place. Returns whether it has changed."""
    before = dict(job)
    try:
        latest = await api.call("GET", f"/jobs/{job['id']}")
        job |= latest | {"partial": latest["partial"] or job["partial"]}
    except ApiError as error:
        job |= {"detail": str(error)} | ({} if error.status == 503 else {"status": "failed"})
    return job != before


async def cancel(api: Api, job: Job) -> None:
    if is_going(job):
        with suppress(TangentscopeError):  # the next refresh says why
            await api.call("DELETE", f"/jobs/{job['id']}")
