"""The measurements behind the paper's figures and claims, each made once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..api.any_study import study
from ..api.audits import audit
from ..diagnostics.audit.evaluation import evaluated_etas
from ..diagnostics.report import Report
from ..diagnostics.studies.diversity import SLIGHT_NOISE
from ..diagnostics.studies.result import StudyResult
from ..diagnostics.table import Table, mean_and_spread
from ..errors import RequestError
from ..models.loading import model_of
from ..models.model import Model
from ..solvers.equation import Equation
from ..solvers.registry import get_equation

# The part that each bundled model plays, and its equation.
ROLES = {
    "advection": "advection",
    "advection-8modes": "advection",
    "burgers": "burgers",
    "burgers-corrupted": "burgers",
    "allen_cahn": "allen_cahn",
    "elliptic": "elliptic",
}
PROMPTS = 5
QUERIES = 8
# Models of both bandwidths are compared on prompts that both were trained to read.
SHARED_BANDWIDTH = 8


class Experiments:
    """The paper's audits and studies, each run once. `models` replaces bundled models, by role."""

    def __init__(self, models: Mapping[str, Any] | None = None, device: str = "auto") -> None:
        self._device = device
        self._done: dict[str, Any] = {}
        self.models: dict[str, Model] = {}
        for role, model in (models or {}).items():
            if role not in ROLES:
                raise RequestError(f"no figure uses a model {role!r}; roles: {', '.join(ROLES)}")
            self.models[role] = model_of(model, device)
            if (own := self.models[role].metadata.equation) not in (None, ROLES[role]):
                raise RequestError(f"the role {role} needs a model of {ROLES[role]}, not {own}")

    @staticmethod
    def equation(role: str) -> Equation[Any]:
        return get_equation(ROLES[role])

    def model(self, role: str) -> Model:
        if role not in self.models:
            self.models[role] = model_of(role, self._device)
        return self.models[role]

    def audit(self, role: str, **fields: Any) -> Report:
        report: Report = self._once(audit, role, **{"contexts": PROMPTS} | fields)
        return report

    def study(self, name: str, role: str, **fields: Any) -> StudyResult:
        result: StudyResult = self._once(study, role, name, **fields)
        return result

    def bases(self, role: str, **fields: Any) -> dict[str, Report]:
        """An audit at each named state, at the equation's default η."""
        states = self.equation(role).base_states
        return {base: self.audit(role, base=base, **fields) for base in states}

    def gains(self, role: str) -> StudyResult:
        etas = evaluated_etas(self.equation(role))
        return self.study("gains", role, values=etas, contexts=PROMPTS)

    def errors_over_eta(self, role: str, **fields: Any) -> Table:
        """The errors up to past both ends of the trained range, with a random query per prompt."""
        parameter = self.equation(role).parameter
        etas = [float(f"{parameter.at(step / 12):.3g}") for step in range(-3, 16)]
        runs = [
            self.study("eta", role, values=etas, base="random", seed=seed, contexts=1, **fields)
            for seed in range(QUERIES)
        ]
        columns: dict[str, Any] = {"eta": etas}
        for name in ("prediction_error", "map_error"):
            samples = np.array([run.column(name) for run in runs])
            columns[name], columns[f"{name}_std"] = mean_and_spread(samples)
        rows = zip(*columns.values(), strict=True)
        table: Table = Table.of(dict(zip(columns, row, strict=True)) for row in rows)
        return table

    def bandwidth_pair(self) -> tuple[Report, Report]:
        """The 16-mode and the 8-mode advection model on the same prompts."""
        wide, narrow = (
            self.audit(role, bandwidth=SHARED_BANDWIDTH)
            for role in ("advection", "advection-8modes")
        )
        return wide, narrow

    def noisy_demos(self, noise_on: str) -> StudyResult:
        noise = SLIGHT_NOISE | {"noise_on": noise_on}
        counts = [1, 2, 4, 8, 16, 32, 64]
        return self.study("demos", "elliptic", values=counts, contexts=20, **noise)

    def _once(self, run: Any, role: str, *first: str, **fields: Any) -> Any:
        key = repr((role, first, sorted(fields.items())))
        if key not in self._done:
            self._done[key] = run(*first, ROLES[role], model=self.model(role), **fields)
        return self._done[key]


def log_slope(table: Table, x: str, y: str) -> float:
    return float(np.polyfit(np.log(table.column(x)), np.log(table.column(y)), 1)[0])
