"""One audit: each state under each prompt, and the report that sums them up."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...core.operator import STATE, Operator
from ...core.trees import Moments, Tree
from ...errors import RequestError
from ...models.prompts import Prompt
from ..problem.prompting import prompt_of, seeds_of
from ..problem.setup import Setup
from ..report import Report
from ..sections import Metrics, plain
from . import spectral
from .causes import causes
from .comparison import Comparison, TrueSide
from .evidence import Evidence
from .findings import findings
from .mismatch import find_mismatches
from .probes import Probes
from .responses import GOOD, worst_of
from .shown import geometry_of, shown_sections

_NO_SOLVER = "Only a solver gives the true Jacobian; give one as `truth`."


@dataclass
class _StateAudit:
    """One state under every prompt. Only the first prompt's tangents are kept."""

    first: Comparison
    operator: Operator
    results: Moments = field(default_factory=Moments)

    @property
    def badness(self) -> float:
        metrics = self.results.mean["metrics"]
        error = (
            metrics["tangent_error"] if self.first.true.is_known else metrics["compounded_error"]
        )
        return float(
            np.nan_to_num(
                error if np.isfinite(error) else metrics["anomaly_error"] - 1e9, nan=-np.inf
            )
        )


class _Pass:
    """The whole test set, with one argument varying."""

    def __init__(self, setup: Setup, prompts: list[Prompt], evidence: Evidence) -> None:
        self.setup, self.overall, self.per_state = setup, Moments(), list[Tree]()
        self.evidence, chosen, shown = evidence, setup.request.shown, None
        for one in self._audit_states(prompts):
            self.per_state.append(_metrics(one.results.mean, setup.request.has_solver))
            is_worse = chosen is None and shown and one.badness > shown.badness
            if shown is None or one.first.truth.case == chosen or is_worse:
                shown = one
        assert shown
        self.shown, self.means = shown, self.overall.mean
        self.metrics = _metrics(self.means, setup.request.has_solver)
        # One state at which a perturbation grows is enough, so growth is not averaged.
        self.metrics["excess_growth"] = worst_of(
            np.array([row["excess_growth"] for row in self.per_state])
        )

    def _audit_states(self, prompts: list[Prompt]) -> Iterator[_StateAudit]:
        setup, probes = self.setup, Probes(self.setup)
        # A test set reuses each encoded prompt; a single state lets go of it at once.
        operators: Any = map(setup.operator, prompts)
        operators = list(operators) if len(setup.sample) > 1 else operators
        for case in range(len(setup.sample)):
            truth, one = TrueSide.at(setup, case, probes.dense), None
            for operator in operators:
                comparison = Comparison(probes, truth, operator)
                one = one or _StateAudit(comparison, operator)
                measured = _measure(comparison)
                one.results.add(measured)
                self.overall.add(measured)
                self.evidence.add(comparison)
            assert one
            yield one


def audit(setup: Setup) -> Report:
    request, card = setup.request, setup.model.metadata
    if request.varied and setup.varied == STATE:
        raise RequestError("this audit is about the state; `by_input` has each input's metrics")
    with setup.running():
        prompts, evidence = [prompt_of(setup, seed) for seed in seeds_of(setup)], Evidence(card)
        names = setup.inputs.differentiated if request.has_solver else []
        passes = {
            name: _Pass(setup.varying(name), prompts, evidence)
            for name in dict.fromkeys([request.varied or setup.varied, *names])
        }
        by_input = {name: each.metrics for name, each in passes.items() if name != STATE}
        main = passes.get(request.varied or STATE) or max(
            passes.values(), key=lambda each: np.nan_to_num(each.metrics["tangent_error"], nan=-1)
        )
        setup, shown, first = main.setup, main.shown, main.shown.first
        state, true = first.truth.state, first.true.output
        error = main.metrics["tangent_error"]
        mismatches = find_mismatches(setup, shown.operator, state, error) if error >= GOOD else []
        parts = {
            "request": request,
            "model": dict(card),
            "assumptions": setup.assumptions,
            "metrics": main.metrics,
            "causes": main.means["causes"] if request.has_solver else None,
            "by_input": by_input or None,
            "varied": setup.varied or None,
            "by_channel": main.means["by_channel"] if setup.codomain.channels else None,
            "spaces": {
                "input": geometry_of(setup.domain, setup.weighting.basis_name),
                "output": geometry_of(setup.codomain, setup.weighting.output_basis_name),
            },
            "uncertainty": _uncertainty(main),
            "setup_mismatch": asdict(mismatches[0]) if mismatches else None,
            "findings": [],
            "missing": {}
            if request.has_solver
            else dict.fromkeys(_OF_THE_TRUE_JACOBIAN, _NO_SOLVER),
            "differentiation": asdict(first.step.derivation),
            "truth_differentiation": asdict(first.truth.steps[0].derivation)
            if request.truth
            else None,
            "truth_error": evidence.truth_error,
            "prompt": {"u": prompts[0].u, "v": prompts[0].v} if card.uses_prompt else None,
            **shown_sections(first, shown.results.mean),
            **setup.model.report_sections(prompts, setup.options, request.eta, state, true),
        }
        evidence.conclude(setup, main.means["causes"], mismatches)
    if request.is_test_set:
        rows = [Metrics(**plain(metrics)).flat() for metrics in main.per_state]
        parts |= {"per_state": rows, "shown_state": first.truth.case}
    if len(main.per_state) * request.contexts > 1:  # undefined for a model that takes no prompt
        spread = main.overall.deviation
        parts["spread"] = {
            "metrics": spread["metrics"],
            "gains": spread["gains"] | {"k": parts["gains"]["k"]},
        }
    report = Report(**plain(parts))
    return report.model_copy(update={"findings": findings(report, evidence)})


_OF_THE_TRUE_JACOBIAN = (
    "tangent_error",
    "map_error",
    "gain_error",
    "phase_error",
    "trusted_modes",
    "excess_growth",
    "by_input",
)


def comparisons(setup: Setup, prompt: Prompt) -> Iterator[Comparison]:
    """Each state under one prompt."""
    setup = setup.as_asked()
    probes, operator = Probes(setup), setup.operator(prompt)
    for case in range(len(setup.sample)):
        yield Comparison(probes, TrueSide.at(setup, case, probes.dense), operator)


def _measure(comparison: Comparison) -> Tree:
    blocks, mapped, responses = comparison.blocks, comparison.probes.mapped, comparison.responses
    angle, by_channel = blocks.over_shells(mapped, blocks.angle), comparison.by_channel()
    return {
        "metrics": comparison.metrics(by_channel),
        "by_channel": by_channel,
        "gains": comparison.gains(),
        # Errors near +π and −π are close to each other, and must not cancel in a mean.
        "angle": {"sin": np.sin(angle), "cos": np.cos(angle)},
        "block_error": blocks.over_shells(mapped, blocks.error),
        "error_over_tolerance": comparison.error_over_tolerance,
        "causes": causes(comparison),
        "uncertainty": {
            "tangent_error": responses.standard_error,
            "finite_differences": responses.difference_error,
            "excess_growth": comparison.growth_residual,
        },
    }


def _metrics(means: Tree, is_known: bool) -> Tree:
    """The worst channel decides."""
    worst = {name: worst_of(errors) for name, errors in means["by_channel"].items()}
    trusted = spectral.trusted_modes(means["error_over_tolerance"]) if is_known else None
    return dict(means["metrics"], **worst, trusted_modes=trusted)


def _uncertainty(main: _Pass) -> Tree | None:
    """Every state gets the same random directions, so their errors do not average out."""
    unsure, growth = main.means["uncertainty"], main.evidence.growth
    if (
        main.shown.first.probes.dense
        and not unsure["finite_differences"] > 1e-4
        and not growth.is_open
    ):
        return None
    return dict(unsure, excess_growth_range=np.array([growth.lowest, growth.highest]))
