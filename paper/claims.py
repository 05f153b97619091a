"""The paper's claims, each turned into a test on measured numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..diagnostics.report import Report
from ..diagnostics.studies.result import StudyResult
from ..diagnostics.table import Table
from ..diagnostics.wording import percent
from .experiments import Experiments


@dataclass(frozen=True)
class Claim:
    statement: str
    test: str
    measured: str
    holds: bool

    @property
    def verdict(self) -> str:
        return "holds" if self.holds else "fails"


def claims(lab: Experiments) -> list[Claim]:
    groups = (_advection, _burgers, _allen_cahn, _outside_the_range, _controls)
    return [claim for group in groups for claim in group(lab)]


def claims_table(found: Iterable[Claim]) -> Table:
    table: Table = Table.of(
        {"claim": c.statement, "test": c.test, "measured": c.measured, "verdict": c.verdict}
        for c in found
    )
    return table


def _advection(lab: Experiments) -> Iterator[Claim]:
    gains = _gains(lab.gains("advection"))
    worst = np.abs(gains[:, :, :16] - 1).max()
    beyond = gains[:, :, 24:].mean()
    yield Claim(
        "Advection has unit gain inside the training bandwidth",
        "Every gain of modes 1–16 is within 10% of 1, at five speeds",
        f"at most {percent(worst)} from 1",
        bool(worst < 0.1),
    )
    yield Claim(
        "Its gains decay beyond the bandwidth",
        "The mean gain of modes 25–40 is under 0.5",
        f"{beyond:.2g}",
        bool(beyond < 0.5),
    )
    metrics = lab.audit("advection").metrics
    errors = _floats([metrics.block_error, metrics.off_block.model])
    yield Claim(
        "The advection map is a sum of rotation blocks",
        "At c = 0.8 the block error and the share outside the blocks are under 5%",
        _listed(errors),
        bool((errors < 0.05).all()),
    )


def _burgers(lab: Experiments) -> Iterator[Claim]:
    steps = np.diff(_sizes(lab.gains("burgers")))
    yield Claim(
        "Burgers' damping is ordered by viscosity",
        "The RMS gain of modes 1–16 falls at each step over five viscosities, at three states",
        f"{(steps < 0).sum()} of {steps.size} steps; {_contrast(lab.gains('burgers'))[1]}",
        bool((steps < 0).all()),
    )
    reports = lab.bases("burgers", modes=14).values()
    model, true = _off_diagonal(reports)
    yield Claim(
        "Sharper states couple modes more",
        "At c = 0.02 the off-diagonal share rises from smooth to steep to near-shock",
        f"{_listed(model)} (true {_listed(true)})",
        bool((np.diff(model) > 0).all()),
    )
    errors = _floats([report.metrics.gain_error for report in reports])
    yield Claim(
        "Sharper states are harder to learn",
        "At c = 0.02 the gain error rises from smooth to steep to near-shock",
        _listed(errors, decimals=2),
        bool((np.diff(errors) > 0).all()),
    )


def _allen_cahn(lab: Experiments) -> Iterator[Claim]:
    near_zero = _gains(lab.gains("allen_cahn"))[0]
    low = near_zero[:, 0].min()
    high = near_zero[:, 15].max()
    yield Claim(
        "Allen–Cahn grows low modes near u = 0 and damps high ones",
        "At the near-zero state and five widths, mode 1 has a gain over 1 and mode 16 under 1",
        f"at least {low:.3g}; at most {high:.3g}",
        bool(low > 1 > high),
    )
    model, true = _off_diagonal(lab.bases("allen_cahn").values())
    yield Claim(
        "The Allen–Cahn map is diagonal-dominant",
        "At eps = 0.05 the off-diagonal share is under 50%, at three states",
        f"{_listed(model)} (true {_listed(true)})",
        bool((model < 0.5).all()),
    )


def _outside_the_range(lab: Experiments) -> Iterator[Claim]:
    for role in ("advection", "burgers", "allen_cahn"):
        equation = lab.equation(role)
        low, high = equation.parameter.trained
        table = lab.errors_over_eta(role)
        eta = table.column("eta")
        errors = table.column("prediction_error")
        inside = errors[(low <= eta) & (eta <= high)].mean()
        yield Claim(
            f"The {equation.title} model fails outside its trained range",
            "A quarter-range past each end, the prediction error is over twice its mean inside",
            f"{percent(errors[0])} below, {percent(inside)} inside, {percent(errors[-1])} above",
            bool(min(errors[0], errors[-1]) > 2 * inside),
        )


def _controls(lab: Experiments) -> Iterator[Claim]:
    kept, text = _contrast(lab.gains("burgers-corrupted"))
    yield Claim(
        "The model trained on corrupted prompts loses the ordering",
        "From the highest viscosity to the lowest its RMS gain rises by under 10% of the true rise",
        text,
        bool(kept < 0.1),
    )
    wide, narrow = (np.abs(_floats(report.phase.error)) for report in lab.bandwidth_pair())
    inside = narrow[:8].mean()
    outside = narrow[8:].mean()
    control = wide[8:].mean()
    yield Claim(
        "The 8-mode model loses the phase beyond mode 8",
        "Its mean phase error on modes 9–16 is over 0.1 rad, and over 5 times both its own on "
        "modes 1–8 and the 16-mode model's",
        f"{outside:.2g} rad, against {inside:.2g} and {control:.2g}",
        bool(outside > max(0.1, 5 * inside, 5 * control)),
    )


def _gains(result: StudyResult, whose: str = "model") -> Array:
    """The model's or the true gains, indexed by base, η, mode, and cos or sin."""
    shape = [len(result.distinct(name)) for name in ("base", "eta", "k")]
    return np.stack([result.column(f"{whose}_{w}").reshape(shape) for w in ("cos", "sin")], -1)


def _sizes(result: StudyResult, whose: str = "model") -> Array:
    """The RMS gain of modes 1 to 16, by base and η."""
    return np.asarray(np.sqrt((_gains(result, whose)[:, :, :16] ** 2).mean(axis=(2, 3))))


def _contrast(result: StudyResult) -> tuple[float, str]:
    """The share that the model keeps of the true effect of η on the gains, and that in words."""
    sizes = [_sizes(result, "model"), _sizes(result, "true")]
    model, true = ((size[:, 0] / size[:, -1]).mean() for size in sizes)
    return (model - 1) / (true - 1), f"{model:.2f}× from end to end (true {true:.2f}×)"


def _off_diagonal(reports: Iterable[Report]) -> Array:
    shares = [report.metrics.off_diagonal for report in reports]
    return _floats([(share.model, share.true) for share in shares]).T


def _floats(values: object) -> Array:
    return np.array(values, dtype=float)


def _listed(shares: Array, decimals: int = 1) -> str:
    return ", ".join(percent(share, decimals) for share in shares)
