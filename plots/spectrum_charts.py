"""Gains and their errors, mode by mode, for one report or for several."""

from collections.abc import Sequence

from ..diagnostics.report import Report
from .charts import MODEL, NEUTRAL, OTHER, TRUE, Band, Curves, Series, Style, bars, colour, defined
from .map_charts import has_plain_waves

WAVES: dict[str, Style] = {"cos": "solid", "sin": "dashed"}
GAIN_DECADES = 5
_MODE_NAMES = {
    "laplacian": ("eigenvector k", "eigenvectors 1 to k"),
    "harmonic": ("degree l", "degrees 1 to l"),
}


def mode_name(basis: str | None, *, accumulated: bool = False) -> str:
    one, up_to = _MODE_NAMES.get(basis or "", ("mode k", "modes 1 to k"))
    return up_to if accumulated else one


def bandwidth_band(bandwidth: int | None) -> Band | None:
    return Band("trained modes", 0, bandwidth + 0.5) if bandwidth else None


def gains(*reports: Report, log: bool = False) -> Curves:
    first, truth = reports[0], reports[0].gains
    if first.spaces.input.kind == "numbers" and first.request.basis == "identity":
        return _gains_of_numbers(reports)
    true = [
        Series(f"true{label}", truth.k, getattr(truth.true, wave), TRUE, WAVES[wave])
        for wave, label in _waves(first).items()
    ]
    rule = "; the model should lie on the truth" if first.request.has_solver else ""
    return Curves(
        "Gains",
        f"input {mode_name(first.request.basis)}",
        "gain",
        [*(true if first.request.has_solver else []), *_by_wave(reports, "model")],
        f"How much each input wave is amplified{rule}.",
        _shared_band(reports),
        log_y=log,
        decades=GAIN_DECADES,
        y_includes=[0],
    )


def _gains_of_numbers(reports: Sequence[Report]) -> Curves:
    columns = reports[0].columns
    sides = [Series("true", [], columns.gain.true, TRUE)]
    sides += [Series(name, [], r.columns.gain.model, shade) for r, name, shade in named(reports)]
    caption = "How far the output moves with each number of the input."
    return bars(
        "Gains", "input number", "gain", [*map(str, columns.channel)], defined(sides), caption
    )


def data_spectrum(report: Report) -> Curves:
    gains = report.gains
    return Curves(
        "Spectrum of the data",
        mode_name(report.request.basis),
        "amplitude over the largest",
        [Series("data", gains.k, gains.data, NEUTRAL, "marked")] if gains.data else [],
        "Where this is small the data taught the model nothing, so distrust a large gain there.",
        log_y=True,
        decades=8,
    )


def accumulated_error(*reports: Report) -> Curves:
    return Curves(
        "Accumulated gain error",
        mode_name(reports[0].request.basis, accumulated=True),
        "relative error",
        _by_wave(reports, "error"),
        "The error of all gains up to mode k; it climbs where the model stops being reliable.",
        _shared_band(reports),
        y_includes=[0],
    )


def phase_error(*reports: Report, names: Sequence[str] = ()) -> Curves:
    return Curves(
        "Phase error",
        "mode k",
        "model − true (rad)" if has_plain_waves(reports[0]) else "RMS over the shell (rad)",
        _by_mode(reports, names, "error"),
        "How far the model turns each mode past the truth; a gap means the mode has died out.",
        y_includes=[-0.01, 0.01],
    )


def block_error(*reports: Report, names: Sequence[str] = ()) -> Curves:
    return Curves(
        "Block error",
        mode_name(reports[0].request.basis),
        "relative error",
        _by_mode(reports, names, "block_error"),
        "The error of each mode's own block of the map, which counts size and phase together.",
        y_includes=[0],
    )


def named(reports: Sequence[Report]) -> list[tuple[Report, str, str]]:
    if len(reports) == 1:
        return [(reports[0], "model", MODEL)]
    return [(r, r.model.name, shade) for r, shade in zip(reports, (MODEL, OTHER), strict=True)]


def _waves(report: Report) -> dict[str, str]:
    """The gain curves that the basis has, and what tells them apart in a legend."""
    if report.request.basis == "fourier":
        return {wave: f" {wave}" for wave in WAVES}
    return {"sin" if report.request.basis == "sine" else "cos": ""}


def _by_wave(reports: Sequence[Report], side: str) -> list[Series]:
    return [
        Series(
            f"{name}{label}",
            report.gains.k,
            getattr(getattr(report.gains, side), wave),
            shade,
            WAVES[wave],
            getattr(getattr(report.spread.gains, side), wave)
            if report.spread and not report.per_state
            else None,
        )
        for report, name, shade in named(reports)
        for wave, label in _waves(report).items()
    ]


def _by_mode(reports: Sequence[Report], names: Sequence[str], field: str) -> list[Series]:
    labelled = [(reports[index], name, colour(index)) for index, name in enumerate(names)]
    return [
        Series(name, report.phase.k, getattr(report.phase, field), shade, "marked")
        for report, name, shade in labelled or named(reports)
    ]


def _shared_band(reports: Sequence[Report]) -> Band | None:
    """The modes that every model was trained on."""
    return bandwidth_band(min(report.model.bandwidth or 0 for report in reports))
