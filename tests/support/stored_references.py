"""The set-ups of the references in tests/fixtures/references, and the numbers that each gives.

Each was made by `ts.reference(SETUPS[name].solver, **SETUPS[name].keywords)` in its version.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import tangentscope as ts

FOLDER = Path(__file__).parents[1] / "fixtures" / "references"


def waves(count, points):
    x = 2 * np.pi * np.arange(points) / points
    return np.array([np.sin(x + i) + 0.3 * np.cos((i + 3) * x) + 0.1 * i for i in range(count)])


def step(u, speed=0.5):
    library = torch if torch.is_tensor(u) else np
    return 0.9 * (u + speed * (library.roll(u, 1, -1) - u)) + 0.05 * library.sin(u)


def two_frames(u, speed):
    return step(u[-1], speed) + 0.01 * u[0]


def squared(a, f):
    return np.nan_to_num(np.asarray(a)) ** 2 + np.nan_to_num(np.asarray(f))


def nearly_squared(a, f):
    return 1.1 * a.nan_to_num() ** 2 + f.nan_to_num()


class Setup(NamedTuple):
    solver: Any
    model: Any
    problem: dict
    contents: dict

    @property
    def keywords(self):
        return self.problem | self.contents | {"on_progress": lambda *_: None}


_MASK = np.arange(16) > 2
_STUDIES = {"steps": 2, "tangents": True, "adjoint_steps": 2}
SETUPS = {
    # One state, so its first guess is random, and too large for whole Jacobians.
    "large": Setup(
        step,
        ts.FixedOperator(lambda u: step(u, 0.3)),
        {"states": waves(1, 520), "modes": 1, "max_mode": 1},
        _STUDIES,
    ),
    "history": Setup(
        step,
        ts.FixedOperator(two_frames, history=2),
        {"states": waves(2, 16), "inputs": {"speed": [0.2, 0.7]}},
        _STUDIES | {"history": 2},
    ),
    "map": Setup(
        squared,
        nearly_squared,
        {
            "inputs": {"a": np.where(_MASK, 2 + waves(3, 16), np.nan), "f": waves(3, 16)[::-1]},
            "space": ts.Grid(16, mask=_MASK),
        },
        {},
    ),
}


def numbers_of(setup, **truth):
    """All that needs the truth's derivatives."""
    is_stepper = "states" in setup.problem
    card = ts.assess(setup.model, **truth, **({"steps": 2, "free_steps": 2} if is_stepper else {}))
    found = {"gradient_error": card.scores.gradient_error} | card.audit.metrics.flat()
    if is_stepper:
        own = {"model": setup.model, "steps": 2, **truth}
        found["carried"] = ts.rollout(tangents=True, **own).column("tangent_error")[-1]
        for objective in ("norm", "misfit"):
            found[objective] = ts.adjoint(objective=objective, **own).column("error")[-1]
    return {name: float(value) for name, value in found.items() if value is not None}
