"""One audit: prompts, the model's and the true Jacobian, then the report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..models.prompts import Prompt
from ..models.subject import Subject, Tangent
from ..solvers import fourier
from ..solvers.arrays import Matrix
from ..solvers.registry import get_equation
from . import spectral
from .budget import budget_sections
from .findings import findings
from .report import Finding, Report, plain
from .request import ResolvedRequest
from .spectral import Tree, combine
from .stability import stability
from .truth import true_linearization

# Report sections that an architecture brings with it.
_OWN_SECTIONS = {"richardson": budget_sections}


@dataclass
class Audit:
    request: ResolvedRequest
    subject: Subject

    def __post_init__(self) -> None:
        request, card = self.request, self.subject.card
        self.options = card.options.model_validate(request.model_extra)
        self.base = request.base_state(card)
        self.equation = get_equation(request.equation)
        self.truth = true_linearization(
            self.equation, self.base.values, request.eta, request.horizon
        )

    def contexts(self) -> Iterator[tuple[Prompt, Tangent]]:
        request = self.request
        maker = request.prompt_maker(self.subject.card)
        for seed in range(request.seed, request.seed + request.contexts):
            if self.subject.card.uses_prompt:
                prompt = maker.prompt(
                    request.eta,
                    request.demos,
                    seed,
                    level=request.corruption,
                    kind=request.corruption_kind,
                    noise_on_inputs=getattr(self.options, "noise_on", None) == "source",
                )
            else:
                prompt = Prompt(*np.empty((4, 0, request.n)))
            yield prompt, self.subject.prompted(prompt, self.options, request.eta)(self.base.values)

    def jacobians(self) -> tuple[Matrix, Matrix]:
        """The model's, for the first prompt, and the true one."""
        return next(self.contexts())[1].jacobian, self.truth.jacobian

    def compare(self, tangent: Tangent) -> Tree:
        request, truth = self.request, self.truth
        result = spectral.compare(tangent.jacobian, truth.jacobian, request.modes, request.max_mode)
        error = spectral.relative_error(tangent.prediction, truth.state)
        result["metrics"]["prediction_error"] = error
        return result

    def own_sections(self, prompts: list[Prompt]) -> tuple[dict[str, Any], list[Finding]]:
        if not (build := _OWN_SECTIONS.get(self.subject.card.architecture)):
            return {}, []
        eta, state = self.request.eta, self.base.values
        return build(self.subject, self.options, prompts, eta, state, self.truth.state)

    def report(self) -> Report:
        request, card = self.request, self.subject.card
        prompts: list[Prompt] = []
        tangents: list[Tangent] = []
        results: list[Tree] = []
        for prompt, tangent in self.contexts():
            results.append(self.compare(tangent))
            if prompts:  # only the first matrices are reported, so memory stays flat
                tangent, results[-1]["map"] = replace(tangent, jacobian=np.empty(0)), None
            prompts.append(prompt)
            tangents.append(tangent)
        first = tangents[0]
        sections, own_findings = self.own_sections(prompts)
        own_findings += [
            Finding(code="state_resampled", severity="info", text=note) for note in self.base.notes
        ]
        parts = {
            "request": request,
            "model": dict(card),
            "x": fourier.grid(request.n),
            "base": self.base.values,
            "prediction": {"model": first.prediction, "true": self.truth.state},
            "findings": [],
            "stability": stability(first.jacobian, self.truth.jacobian, request.modes),
            "differentiation": vars(first) | {"jacobian": None, "prediction": None},
            "truth_error": self.truth.error,
            "prompt": {"u": prompts[0].u, "v": prompts[0].v} if card.uses_prompt else None,
        }
        report = Report(**plain(parts | _over_prompts(results, request) | sections))
        return report.model_copy(
            update={"findings": findings(report, card, tangents, own_findings)}
        )


def _over_prompts(results: list[Tree], request: ResolvedRequest) -> Tree:
    def reduced(part: str, reduce: Any = spectral.mean) -> Any:
        return combine([result[part] for result in results], reduce)

    gain_modes = {"k": np.arange(1, request.max_mode + 1)}
    angles = np.array([result["phase"]["error"] for result in results])
    phase = {"k": np.arange(1, request.modes + 1), "error": spectral.mean_angle(angles)}
    summary = {
        "map": results[0]["map"],
        "gains": reduced("gains") | gain_modes,
        "phase": reduced("phase") | phase,
        "metrics": reduced("metrics")
        | {"trusted_modes": spectral.trusted_modes(reduced("distrust"))},
    }
    if len(results) > 1:
        summary["spread"] = {
            "metrics": reduced("metrics", spectral.deviation),
            "gains": reduced("gains", spectral.deviation) | gain_modes,
        }
    return summary
