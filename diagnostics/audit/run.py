"""One audit: each state under each prompt, and the report that sums them up."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain

import numpy as np

from ...core.trees import Moments, Tree
from ...errors import RequestError
from ...problems.specification import Focus
from ...problems.surrogate import Surrogate
from ..record import Record
from ..report import Report
from ..sections import Metrics, plain
from ..work import as_part, finished, reported
from . import spectral
from .causes import causes
from .comparison import Comparison, TrueCall
from .evidence import Evidence
from .findings import findings
from .mismatch import find_mismatches
from .probes import Probes
from .responses import GOOD, worst_of
from .shown import geometry_of, shown_sections

# The Jacobians that are formed together hold this many values.
_JACOBIAN_VALUES = 2**19
_NO_SOLVER = "Only a solver gives the true Jacobian; give one as `truth`."
_OF_THE_TRUE_JACOBIAN = (
    "tangent_error",
    "map_error",
    "gain_error",
    "phase_error",
    "trusted_modes",
    "excess_growth",
    "by_input",
)


def audit(surrogate: Surrogate, focus: Focus) -> Report:
    """The report, with no word of progress."""
    return finished(reported(auditing(surrogate, focus)), surrogate)


def auditing(
    surrogate: Surrogate, focus: Focus, most_columns: int | None = None
) -> Generator[float, None, Report]:
    """Compare the model's tangent with the true one, at every case and under every prompt.

    It yields the share that is done. `most_columns` makes it sparing, as `Probes` describes.
    """
    metadata = surrogate.model.metadata
    if metadata.hidden:  # only at the start of a run is an empty memory the right one
        starts = surrogate.problem.from_the_start().first(len(surrogate.problem.cases))
        surrogate = surrogate.on(starts)
        if (focus.shown or 0) >= len(starts.cases):
            raise RequestError(
                f"shown must be from 0 to {len(starts.cases) - 1}, got {focus.shown}"
            )
    problem = surrogate.problem
    if focus.varied and problem.cases.varied is None:
        raise RequestError("this audit is about the state; `by_input` has each input's metrics")
    prompted, evidence = list(surrogate.under_each_prompt()), Evidence(metadata)
    names = [focus.varied or problem.cases.varied]
    if problem.has_tangents:
        names += problem.cases.inputs.differentiated
    passes = {name: _Pass(prompted, name, evidence) for name in dict.fromkeys(names)}
    for index, each in enumerate(passes.values()):
        yield from as_part(each.follow(focus.shown, most_columns), index, len(passes))
    main = passes.get(focus.varied) or max(
        passes.values(), key=lambda each: np.nan_to_num(each.metrics["tangent_error"], nan=-1)
    )
    first = main.shown.first
    state, error = first.truth.state, main.metrics["tangent_error"]
    case = first.truth.case
    mismatches = find_mismatches(main.surrogate, case, error) if error >= GOOD else []
    evidence.conclude(main.surrogate.problem, main.means["causes"], mismatches)
    prompts = [each.prompt for each in prompted]
    parts = _sections(main) | surrogate.model.report_sections(
        prompts, surrogate.options, problem.definition.eta, state, first.truth.outputs[-1]
    )
    parts |= {
        "request": Record.of_surrogate(surrogate, focus),
        "model": dict(metadata),
        "assumptions": surrogate.assumptions,
        "by_input": {name: each.metrics for name, each in passes.items() if name} or None,
        "setup_mismatch": asdict(mismatches[0]) if mismatches else None,
        "prompt": {"u": prompts[0].u, "v": prompts[0].v} if metadata.uses_prompt else None,
    }
    report = Report(**plain(parts), findings=[])
    return report.model_copy(update={"findings": findings(report, evidence)})


def comparisons(surrogate: Surrogate, probes: Probes | None = None) -> Iterator[Comparison]:
    """The comparison at each case, under the surrogate's own prompt."""
    problem = surrogate.problem
    probes = probes or Probes(problem, surrogate.framing.window)
    for cases in problem.cases.batches(_JACOBIAN_VALUES // problem.codomain.size):
        own = true = None
        if probes.dense and len(cases) > 1 and not surrogate.framing.has_window:
            states = problem.cases.stack(cases)
            if problem.has_tangents:
                true = problem.solver(cases).jacobians_together(states)
            own = surrogate.step(cases).jacobians_together(states)
        for index, case in enumerate(cases.tolist()):
            truth = TrueCall.at(surrogate, case, probes.dense, true[index] if true else None)
            yield Comparison(probes, truth, surrogate, own[index] if own else None)


@dataclass
class _StateAudit:
    """One state under every prompt. Only the first prompt's tangents are kept."""

    first: Comparison
    results: Moments = field(default_factory=Moments)

    @property
    def badness(self) -> float:
        """Higher for a worse state. One with no error of its tangent ranks under all others."""
        metrics = self.results.mean["metrics"]
        error = metrics["tangent_error" if self.first.true else "compounded_error"]
        if not np.isfinite(error):
            error = metrics["anomaly_error"] - 1e9
        return float(np.nan_to_num(error, nan=-np.inf))


class _Pass:
    """The whole test set, with the argument `varied` varying."""

    def __init__(self, prompted: list[Surrogate], varied: str | None, evidence: Evidence) -> None:
        self.surrogate, self.evidence = prompted[0].varying(varied), evidence
        self._other_prompts = prompted[1:]
        self.overall = Moments()
        self.per_state: list[Tree] = []

    def follow(self, chosen: int | None, most_columns: int | None) -> Generator[float, None, None]:
        """Audit each state, and yield the share that is done. `chosen` is the one to show."""
        problem, shown = self.surrogate.problem, None
        probes = Probes(problem, self.surrogate.framing.window, most_columns=most_columns)
        others: Iterable[Surrogate] = (each.with_problem(problem) for each in self._other_prompts)
        # A test set reuses each encoded prompt, and a single state lets go of it at once.
        if len(problem.cases) > 1:
            others = list(others)
        done, total = 0, len(problem.cases) * (1 + len(self._other_prompts))
        for first in comparisons(self.surrogate, probes):
            one = _StateAudit(first)
            further = (Comparison(probes, first.truth, surrogate) for surrogate in others)
            for comparison in chain([first], further):
                measured = _measure(comparison)
                one.results.add(measured)
                self.overall.add(measured)
                self.evidence.add(comparison)
                done += 1
                yield done / total
            self.per_state.append(_metrics(one.results.mean, problem.has_tangents))
            is_worse = chosen is None and shown and one.badness > shown.badness
            if shown is None or first.truth.case == chosen or is_worse:
                shown = one
        assert shown
        self.shown, self.means = shown, self.overall.mean
        self.metrics = _metrics(self.means, problem.has_tangents)
        # One state at which a perturbation grows is enough, so growth is not averaged.
        growths = [row["excess_growth"] for row in self.per_state]
        self.metrics["excess_growth"] = worst_of(np.array(growths))


def _sections(main: _Pass) -> Tree:
    """The sections of the report that are about its main argument."""
    problem, first = main.surrogate.problem, main.shown.first
    weighting, definition = problem.weighting, problem.definition
    parts: Tree = shown_sections(first, main.shown.results.mean) | {
        "metrics": main.metrics,
        "varied": problem.cases.varied,
        "by_channel": main.means["by_channel"] if problem.codomain.channels else None,
        "spaces": {
            "input": geometry_of(problem.domain, weighting.basis_name),
            "output": geometry_of(problem.codomain, weighting.output_basis_name),
        },
        "uncertainty": _uncertainty(main),
        "differentiation": asdict(first.step.derivation),
        "truth_error": main.evidence.truth_error,
    }
    if problem.has_tangents:
        parts["causes"] = main.means["causes"]
    else:
        parts["missing"] = dict.fromkeys(_OF_THE_TRUE_JACOBIAN, _NO_SOLVER)
    if definition.truth:
        parts["truth_differentiation"] = asdict(first.truth.steps[0].derivation)
    if definition.is_test_set:
        parts["per_state"] = [Metrics(**plain(metrics)).flat() for metrics in main.per_state]
        parts["shown_state"] = first.truth.case
    if len(main.per_state) * main.surrogate.prompting.contexts > 1:
        spread = main.overall.deviation  # undefined for one state and a model with no prompt
        gains = spread["gains"] | {"k": parts["gains"]["k"]}
        parts["spread"] = {"metrics": spread["metrics"], "gains": gains}
    return parts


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


def _metrics(means: Tree, has_tangents: bool) -> Tree:
    """The metrics from their means, where the worst channel decides."""
    worst = {name: worst_of(errors) for name, errors in means["by_channel"].items()}
    trusted = spectral.trusted_modes(means["error_over_tolerance"]) if has_tangents else None
    return dict(means["metrics"], **worst, trusted_modes=trusted)


def _uncertainty(main: _Pass) -> Tree | None:
    """The mean uncertainty: every state gets the same random directions, so it does not shrink."""
    unsure, growth = main.means["uncertainty"], main.evidence.growth
    if (
        main.shown.first.probes.dense
        and not unsure["finite_differences"] > 1e-4
        and not growth.is_open
    ):
        return None
    return dict(unsure, excess_growth_range=np.array([growth.lowest, growth.highest]))
