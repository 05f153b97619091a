"""Gain curves for several values of η, at each base state."""

from typing import TYPE_CHECKING

import numpy as np

from ...core.trees import Tree
from ..audit.comparison import Comparison
from ..problem.setup import Setup
from .study import Points, Study
from .sweeps import each_state, etas

if TYPE_CHECKING:
    from .plan import Plan


def _points(plan: "Plan") -> Points:
    own = plan.fixed.base is not None or plan.fixed.states is not None or not plan.equation
    named = plan.equation.base_states if plan.equation and not own else [plan.fixed.base]
    for base in plan.request.bases or named:
        label = {"base": base if isinstance(base, str) else "given"}
        for point, fields in etas(plan, np.linspace(0, 1, 5)):
            yield label | point, fields | {"base": base}


def _read(setup: Setup, comparison: Comparison, sections: Tree) -> Tree:
    curves = {
        f"{side}_{wave}": curve
        for side, waves in comparison.gains().items()
        for wave, curve in waves.items()
    }
    return curves | {"at": {"k": np.arange(1, comparison.probes.plotted.radius + 1)}}


STUDY = Study("Gains for several η", each_state(_read), _points, takes=("values", "bases"))
