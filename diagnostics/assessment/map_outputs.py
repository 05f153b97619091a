"""A steady map's outputs beside the true ones, case by case."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, State
from ...errors import NotFiniteError
from ...problems.surrogate import Surrogate
from ..grades.forecast import vrmse
from ..grades.motion import LEAST_CASES, anomaly_errors, parts_of
from ..grades.physics import Violation, held_errors, kept_by, violations
from ..grades.stability import Extent, extent_of
from ..grades.summary import Summing
from ..variation import variation_of
from .quantities import Quantities


class MapOutputs:
    """The scores of each case, and the outputs of the worst."""

    def __init__(self, surrogate: Surrogate, bounds: Array | None) -> None:
        self._surrogate, self._problem = surrogate, surrogate.problem
        problem, space = self._problem, self._problem.codomain
        self.variation = variation_of(problem)
        # The cases stand in for the frames of one run, to show what never changes.
        summing, is_first = Summing(space), True
        for outputs in problem.true_outputs():
            for output in outputs:
                (summing.begin if is_first else summing.add)(output[None])
                is_first = False
        self.summary = summing.summary()
        self.kept = kept_by(space, self.summary, bounds)
        if len(problem.cases) < LEAST_CASES:  # so few outputs may agree by chance
            self.kept = self.kept._replace(
                held=self.kept.held & False, means=self.kept.means & False
            )
        self._found: dict[str, list[Array]] = {}
        # The worst case so far: its error, and the model's and the true output.
        self.worst: tuple[float, State, State] | None = None

    def follow(self, quantities: Quantities) -> Iterator[float]:
        """Call the model on every case, and yield the share that is done."""
        problem, space = self._problem, self._problem.codomain
        for cases, true in zip(problem.cases.batches(), problem.true_outputs(), strict=True):
            outputs = self._surrogate.step(cases)(problem.cases.stack(cases))
            if not np.isfinite(space.filled(outputs)).all():
                raise NotFiniteError("the model returned NaN or infinity for one of the inputs")
            quantities.add_outputs(space, problem.cases.subset(cases), outputs, true)
            parts, yardsticks = parts_of(space, outputs - true), self.variation.yardsticks(true)
            found = extent_of(space, outputs)._asdict() | {
                "error": anomaly_errors(parts, yardsticks),
                "held": held_errors(space, self.kept, outputs - true) / yardsticks[..., 1],
                "mean": parts[..., 1] / yardsticks[..., 1],
                "vrmse": vrmse(space, outputs, true),
                "absolute": (space.means(abs(outputs - true)) / space.scale)[:, space.scored],
            }
            for name, values in found.items():
                self._found.setdefault(name, []).append(values)
            errors = np.nan_to_num(found["error"]).max(axis=1)
            if not self.worst or errors.max() > self.worst[0]:
                self.worst = errors.max(), outputs[errors.argmax()], true[errors.argmax()]
            yield (cases[-1] + 1) / len(problem.cases)

    def __getitem__(self, name: str) -> Array:
        """A score, with a first axis that counts the cases."""
        return np.concatenate(self._found[name])

    def violations(self) -> list[Violation]:
        extent = Extent(*(self[name] for name in Extent._fields))
        space = self._problem.codomain
        return violations(space, self.kept, self.summary, extent, self["held"], self["mean"])
