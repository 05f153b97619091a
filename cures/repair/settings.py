"""The arguments that say how a repair trains."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from ...errors import RequestError

# The factor on a tangent term, for states of size 1.
USUAL_WEIGHT = 0.5


@dataclass(frozen=True)
class RepairSettings:
    """The arguments of `repair` that are not those of its problem. That function explains each."""

    steps: int | None = None
    minutes: float | None = None
    control: bool = False
    weight: float | None = None
    rate: float | None = None
    seed: int = 0
    white_share: float = 0.5
    run_share: float = 0.5
    varied_states: bool = False
    constrained: bool = False
    compiled: bool = False

    def __post_init__(self) -> None:
        for name in ("minutes", "steps", "rate"):
            value = getattr(self, name)
            if value is not None and not (_is_number(value) and value > 0):
                raise RequestError(f"{name} must be positive, got {value!r:.60}")
        if self.weight is not None and not (_is_number(self.weight) and self.weight >= 0):
            raise RequestError(f"weight must be 0 or more, got {self.weight!r:.60}")
        for name in ("white_share", "run_share"):
            value = getattr(self, name)
            if not (_is_number(value) and 0 <= value <= 1):
                raise RequestError(f"{name} must be from 0 to 1, got {value!r:.60}")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise RequestError(f"seed must be a whole number, 0 or more, got {self.seed!r:.60}")
        if not isinstance(self.control, bool | np.bool_):
            raise RequestError(f"control must be True or False, got {self.control!r:.60}")
        if self.control and self.weight == 0:
            raise RequestError("with weight=0 the repair is its own control; leave one of them out")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
