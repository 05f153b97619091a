"""One audit: each state under each prompt, and the report that sums them up."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import Matrix, State, ratio
from ...core.operator import Operator, Tangent, check_dense
from ...core.scaling import ScaledTangent
from ...core.trees import Moments, Tree
from ...models.prompts import Prompt
from ..problem.setup import Setup
from ..report import Report
from ..sections import Metrics, Response, plain
from . import spectral
from .comparison import Comparison, Probes, TrueSide
from .findings import Evidence, findings
from .mismatch import find_mismatches
from .stability import response, stability
from .verdict import GOOD


@dataclass
class _StateAudit:
    """One state under every prompt. Only the first prompt's tangents are kept."""

    index: int
    first: Comparison
    operator: Operator
    results: Moments = field(default_factory=Moments)


def audit(setup: Setup) -> Report:
    with setup.running():
        request, card = setup.request, setup.model.card
        prompts = [setup.prompt(seed) for seed in setup.seeds]
        overall, evidence, per_state = Moments(), Evidence(card, setup.spectrum.bandwidth()), []
        shown = None
        for one in _audit_states(setup, prompts, overall, evidence):
            per_state.append(_metrics(one.results.mean))
            if shown is None or one.index == request.shown or _is_worse(one, shown, request.shown):
                shown = one
        assert shown
        means, first = overall.mean, shown.first
        evidence.causes = means["causes"]
        state, true = first.truth.state, first.true.output
        error = means["metrics"]["tangent_error"]
        mismatches = find_mismatches(setup, shown.operator, state, error) if error >= GOOD else []
        parts = {
            "request": request,
            "model": dict(card),
            "assumptions": setup.assumptions,
            "metrics": _metrics(means),
            # Every state gets the same random directions, so their errors do not average out.
            "uncertainty": None if first.probes.dense else means["uncertainty"],
            "setup_mismatch": asdict(mismatches[0]) if mismatches else None,
            "findings": [],
            "differentiation": asdict(first.step.derivation),
            "truth_differentiation": asdict(first.truth.step.derivation) if request.truth else None,
            "truth_error": evidence.truth_error,
            "prompt": {"u": prompts[0].u, "v": prompts[0].v} if card.uses_prompt else None,
            **_shown_state(setup, shown),
            **setup.model.report_sections(prompts, setup.options, request.eta, state, true),
        }
    if request.states is not None:
        rows = [Metrics(**plain(metrics)).flat() for metrics in per_state]
        parts |= {"per_state": rows, "shown_state": shown.index}
    if len(per_state) * request.contexts > 1:  # undefined for a model that takes no prompt
        spread = overall.deviation
        parts["spread"] = {
            "metrics": spread["metrics"],
            "gains": spread["gains"] | {"k": parts["gains"]["k"]},
        }
    report = Report(**plain(parts))
    evidence.mismatches, evidence.notes = mismatches, setup.sample.notes
    return report.model_copy(update={"findings": findings(report, evidence)})


def comparisons(setup: Setup, prompt: Prompt) -> Iterator[Comparison]:
    """Each state under one prompt."""
    probes, operator = Probes(setup), setup.operator(prompt)
    for state in setup.states():
        yield Comparison(probes, TrueSide.at(setup, state, probes.dense), operator)


def tangents(setup: Setup) -> tuple[Tangent, Tangent]:
    """The model's and the true one, for the first prompt, at the shown state or else the first."""
    lead = setup.lead(setup.sample[setup.request.shown or 0] / setup.unit)
    model = setup.operator(setup.prompt(setup.request.seed)).linearize(lead.to_model.output)
    return lead.followed_by(model, setup.truth.linearize(lead.to_truth.output))


def jacobians(setup: Setup) -> tuple[Matrix, Matrix]:
    check_dense(setup.grid.size)
    with setup.running():
        sides = tangents(setup)
        model, true = (
            ScaledTangent(s, 1 / setup.unit) if setup.grid.channels else s for s in sides
        )
        return model.dense().copy(), true.dense().copy()


def jvp(setup: Setup, direction: State) -> Response:
    with setup.running():
        return Response(**plain(response(*tangents(setup), direction / setup.unit, setup.unit)))


def _audit_states(
    setup: Setup, prompts: list[Prompt], overall: Moments, evidence: Evidence
) -> Iterator[_StateAudit]:
    probes = Probes(setup)
    # A test set reuses each encoded prompt; a single state lets go of it at once.
    operators: Any = map(setup.operator, prompts)
    operators = list(operators) if len(setup.sample) > 1 else operators
    for index, state in enumerate(setup.states()):
        truth, one = TrueSide.at(setup, state, probes.dense), None
        for operator in operators:
            comparison = Comparison(probes, truth, operator)
            one = one or _StateAudit(index, comparison, operator)
            measured = _measure(comparison)
            one.results.add(measured)
            overall.add(measured)
            evidence.add(comparison.step.derivation, truth.step.derivation)
        assert one
        yield one


def _measure(comparison: Comparison) -> Tree:
    blocks, mapped = comparison.blocks, comparison.probes.mapped
    angle = blocks.over_shells(mapped, blocks.angle)
    return {
        "metrics": comparison.metrics(),
        "gains": comparison.gains(),
        # Errors near +π and −π are close to each other, and must not cancel in a mean.
        "angle": {"sin": np.sin(angle), "cos": np.cos(angle)},
        "block_error": blocks.over_shells(mapped, blocks.error),
        "distrust": comparison.distrust,
        "causes": comparison.causes(),
        "uncertainty": {
            "tangent_error": comparison.tangent_error[1],
            "excess_growth": comparison.excess_growth[1],
        },
    }


def _metrics(means: Tree) -> Tree:
    return dict(means["metrics"], trusted_modes=spectral.trusted_modes(means["distrust"]))


def _is_worse(one: _StateAudit, other: _StateAudit, chosen: int | None) -> bool:
    own, others = (each.results.mean["metrics"]["tangent_error"] for each in (one, other))
    return chosen is None and (own > others or np.isnan(others) > np.isnan(own))


def _shown_state(setup: Setup, shown: _StateAudit) -> Tree:
    first, means, unit, grid = shown.first, shown.results.mean, setup.unit, setup.grid
    mapped, (model, true) = first.probes.mapped, first.maps
    sections = {
        "x": setup.axes[0],
        "axes": [axis.tolist() for axis in setup.axes],
        "base": first.truth.state * unit,
        "prediction": {"model": first.model.output * unit, "true": first.true.output * unit},
        "gains": means["gains"] | {"k": np.arange(1, first.probes.plotted.radius + 1)},
        "map": {
            "model": model,
            "true": true,
            "error": ratio(abs(model - true), np.linalg.norm(true)),
        },
        "phase": {
            "k": np.arange(1, mapped.radius + 1),
            "error": np.arctan2(means["angle"]["sin"], means["angle"]["cos"]),
            "block_error": means["block_error"],
        },
        "columns": {
            "wave": mapped.waves,
            "channel": mapped.channel,
            "is_sine": mapped.is_sine,
            "gain": {side: first.sizes[side][mapped.indices] for side in ("model", "true")},
            "error": first.sizes["error"][mapped.indices],
            "phase_error": np.repeat(first.blocks.angle, mapped.block),
            "weight": first.probes.weights[mapped.indices],
        },
        "stability": stability(first, unit),
    }
    if grid.channels and setup.request.basis != "pod":
        sections["channels"] = spectral.channel_blocks(mapped, first.maps) | {"rms": unit.ravel()}
    return sections
