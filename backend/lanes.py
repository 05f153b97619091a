"""Which audits are long, and so must not stand before a slider's."""

import hashlib
import math

from ..diagnostics.record import Record
from .broker import Lane
from .records import Records

# An audit that took longer than this sends the next ones of its kind to the long lane.
SLOW_SECONDS = 2.0
_QUICK_VALUES, _QUICK_COMPARISONS, _QUICK_SOLVES = 512, 5, 32
# What sets an audit's cost, and stays as it is while a slider moves.
_COSTLY = {"equation", "model", "truth", "n", "horizon", "length", "demos", "bandwidth", "contexts"}


async def lane_of(request: Record, records: Records) -> Lane:
    is_large = (
        request.grid.size > _QUICK_VALUES
        or request.contexts * request.source.count > _QUICK_COMPARISONS
        or request.contexts * request.demos > _QUICK_SOLVES
    )
    return "long" if is_large or await records.is_slow(kind_of(request)) else "audits"


def kind_of(request: Record) -> str:
    """A hash of what sets an audit's cost. Stiffness depends on η, so its octave counts."""
    octave = math.frexp(request.eta)[1] if isinstance(request.eta, float) else None
    described = request.model_dump_json(include=_COSTLY), request.source, octave
    return hashlib.sha256(str(described).encode()).hexdigest()
