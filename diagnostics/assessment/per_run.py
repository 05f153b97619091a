"""Each run's inputs and scores, and what they say about where to trust the model."""

import numpy as np

from ...core.arrays import Array
from ..grades.failures import failing_range
from ..grades.forecast import valid_steps
from ..grades.scale import FAIR, GOOD
from ..table import Row, Table
from ..wording import percent
from .measuring import MapMeasurements, RunMeasurements


def runs_of_a_stepper(found: RunMeasurements) -> tuple[Table, list[str]]:
    """A row for each run, by its worst piece and start, and the columns that hold inputs."""
    forecasts, pieces = found.forecasts, found.pieces
    # With the shape (steps, starts, pieces).
    curves = np.fmax.reduce(forecasts.errors, axis=-1).swapaxes(0, 1)
    errors, valid = curves.max(axis=0), valid_steps(curves, (found.settings.threshold or FAIR))
    frames = forecasts.starts[:, None] + pieces.first_frames
    runs, firsts = np.unique(pieces.runs, return_index=True)
    rows = []
    for run, own in zip(runs, np.split(pieces.cases, firsts[1:]), strict=True):
        worst, ends = np.nan_to_num(errors[:, own]).argmax(), found.blew_up_at[own]
        rows.append(
            {
                "run": run,
                "anomaly_error": errors[:, own].flat[worst],
                "start": frames[:, own].flat[worst],
                "one_step_error": curves[0][:, own].max(),
                "valid_steps": valid[:, own].min(),
                "blew_up_at": min(ends[ends > 0], default=None),
                "ran_alone": int(np.isin(own, found.free.cases if found.free else []).any()),
            }
        )
    return with_inputs(rows, {k: v[firsts] for k, v in pieces.problem.scalar_inputs().items()})


def runs_of_a_map(found: MapMeasurements) -> tuple[Table, list[str]]:
    errors = np.fmax.reduce(found.outputs["error"], axis=-1)
    rows = [{"run": case, "anomaly_error": error} for case, error in enumerate(errors)]
    return with_inputs(rows, found.problem.scalar_inputs())


def with_inputs(rows: list[Row], inputs: dict[str, Array]) -> tuple[Table, list[str]]:
    # An input must not pass for something that was measured.
    named = {f"input_{k}" if k in rows[0] else k: v.tolist() for k, v in inputs.items()}
    joined = [
        {"run": row["run"]} | {name: values[index] for name, values in named.items()} | row
        for index, row in enumerate(rows)
    ]
    return Table.of(joined), [*named]


def where_to_trust(runs: Table, inputs: list[str], noun: str) -> list[str]:
    """The worst run, and the range of an input in which the failures lie if there is one."""
    errors = runs.column("anomaly_error")
    blows_up = np.array([row.get("blew_up_at") is not None for row in runs.rows])
    errors = np.where(blows_up & np.isnan(errors), np.inf, errors)
    if len(errors) < 2 or np.isnan(errors).all():
        return []
    worst = runs.rows[np.nanargmax(errors)]
    varied = [name for name in inputs if np.ptp(runs.column(name))]
    at = ", ".join(f"{name} = {worst[name]:.3g}" for name in varied[:4])
    size = "is not finite"
    if np.isfinite(largest := np.nanmax(errors)):
        size = f"has an error of {percent(largest)}, where the median {noun} has "
        size += percent(np.nanmedian(errors))
    said = [f"The worst is {noun} {worst['run']}{f' ({at})' if at else ''}, which {size}."]
    for fault, failed in (
        (f"over {FAIR:.0%} off", errors >= FAIR),
        ("that blow up", blows_up),
        (f"over {GOOD:.0%} off", errors >= GOOD),
    ):
        if sentence := _range_text(runs, varied, failed, f"{noun}s {fault}"):
            return [*said, sentence]
    return said


def _range_text(runs: Table, inputs: list[str], failed: Array, which: str) -> str | None:
    ranges = {name: failing_range(runs.column(name), failed, len(inputs)) for name in inputs}
    if not (found := {name: each for name, each in ranges.items() if each}):
        return None
    name = min(found, key=lambda each: found[each].chance)
    low, high, is_inside, _ = found[name]
    values, count = runs.column(name), f"{failed.sum():,} of {len(failed):,}"
    where = f"from {low:.3g} to {high:.3g}"
    if not is_inside:
        return f"It works only for {name} {where}: the {which} ({count}) lie outside."
    if low == values.min() or high == values.max():
        where = f"of {high:.3g} or less" if low == values.min() else f"of {low:.3g} or more"
    return f"The {which} ({count}) all have {name} {where}."
