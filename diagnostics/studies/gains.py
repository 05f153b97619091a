"""Gain curves for several values of η, at each base state."""

import numpy as np

from ...core.trees import Tree
from ...problems.surrogate import Surrogate
from ..audit.comparison import Comparison
from .study import Scope, Study, Sweep
from .sweeps import each_state, etas


def _sweep(scope: Scope) -> Sweep:
    own = (
        scope.fixed.definition.base is not None
        or scope.fixed.definition.is_test_set
        or not scope.equation
    )
    named = (
        scope.equation.base_states if scope.equation and not own else [scope.fixed.definition.base]
    )
    for base in scope.settings.bases or named:
        label = {"base": base if isinstance(base, str) else "given"}
        for point, fields in etas(scope, np.linspace(0, 1, 5)):
            yield label | point, fields | {"base": base}


def _read(surrogate: Surrogate, comparison: Comparison, sections: Tree) -> Tree:
    curves = {
        f"{side}_{wave}": curve
        for side, waves in comparison.gains().items()
        for wave, curve in waves.items()
    }
    return curves | {"labels": {"k": np.arange(1, comparison.probes.plotted.radius + 1)}}


STUDY = Study("Gains for several η", each_state(_read), _sweep, takes=("values", "bases"))
