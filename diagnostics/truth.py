"""The true linearization, remembered so that a new prompt or model does not solve it again."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..solvers.arrays import Eta, State
from ..solvers.equation import Equation, Linearization


def true_linearization(
    equation: Equation[Any], state: State, eta: Eta, horizon: float
) -> Linearization:
    return _remembered(equation, np.asarray(state, dtype=float).tobytes(), eta, horizon)


@lru_cache(maxsize=16)
def _remembered(equation: Equation[Any], state: bytes, eta: Eta, horizon: float) -> Linearization:
    return equation.linearize(np.frombuffer(state), eta, horizon)
