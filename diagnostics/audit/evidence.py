"""What findings rest on that the report does not hold."""

from dataclasses import dataclass, field

import numpy as np

from ...core.growth import Radius
from ...core.trees import Tree
from ...models.metadata import ModelMetadata
from ...problems.problem import Problem
from .caveats import Doubts
from .comparison import FALSE_GROWTH, Comparison
from .mismatch import Mismatch


@dataclass
class WorstGrowth:
    """The excess growth over all the states. With no true tangent, it is the growth over 1."""

    value: float = np.nan
    lowest: float = np.nan
    highest: float = np.nan
    case: int = 0
    radii: tuple[float, float] = (np.nan, np.nan)

    def add(self, comparison: Comparison) -> None:
        model, true = comparison.radii
        excess = comparison.excess_growth
        if comparison.true is None:
            excess = Radius(*(each - 1 for each in model))
        if not (excess.value <= self.value or np.isnan(excess.value)):
            self.value, self.case = excess.value, comparison.truth.case
            self.radii = model.value, true.value
        self.lowest = float(np.fmax(self.lowest, excess.lowest))
        self.highest = float(np.fmax(self.highest, excess.highest))

    @property
    def is_shown(self) -> bool:
        return self.lowest > FALSE_GROWTH

    @property
    def is_open(self) -> bool:
        return self.lowest <= FALSE_GROWTH < self.highest


@dataclass
class Evidence:
    metadata: ModelMetadata
    model: Doubts = field(default_factory=Doubts)
    truth: Doubts = field(default_factory=Doubts)
    growth: WorstGrowth = field(default_factory=WorstGrowth)
    truth_error: float | None = None
    unscored_error: float = 0.0
    data_bandwidth: int = 0
    causes: Tree = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    def add(self, comparison: Comparison) -> None:
        self.model.add(comparison.step.derivation)
        self.growth.add(comparison)
        self.unscored_error = max(self.unscored_error, comparison.unscored_error)
        for made in (step.derivation for step in comparison.truth.steps):
            self.truth.add(made)
            if made.solver_error is not None:
                self.truth_error = max(self.truth_error or 0.0, made.solver_error)

    def conclude(self, problem: Problem, causes: Tree, mismatches: list[Mismatch]) -> None:
        self.causes, self.mismatches = causes, mismatches
        self.data_bandwidth, self.notes = problem.spectrum.bandwidth(), problem.cases.notes
