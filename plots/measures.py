"""What each reported number is called, what it means, and how it is written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..diagnostics.wording import percent


def plain_number(value: float) -> str:
    """A count stays whole, and any other number has three digits."""
    if value == round(value) and abs(value) < 1e12:
        return f"{round(value):,}"
    return f"{value:#.3g}".rstrip(".")


def _growth(value: float) -> str:
    return f"+{percent(value)}" if value >= 5e-4 else "none"


@dataclass(frozen=True)
class Measure:
    """A number of a card or of an audit."""

    label: str
    meaning: str = ""
    write: Callable[[Any], str] = percent


MEASURES = {
    "anomaly_error": Measure(
        "Anomaly error",
        "The error of the prediction, over how much the true fields vary. For a forecast, the "
        "largest along it, in the mean over the runs.",
    ),
    "one_step_error": Measure("One-step error", "The anomaly error after a single step."),
    "vrmse": Measure(
        "VRMSE",
        "The RMS error over the true field's standard deviation, as in The Well.",
        plain_number,
    ),
    "crps": Measure(
        "CRPS",
        "For one run, the mean absolute error over the data's standard deviation.",
        plain_number,
    ),
    "spread_ratio": Measure(
        "Spread over error", "An ensemble's spread over its error. 1 is ideal.", plain_number
    ),
    "valid_steps": Measure(
        "Valid steps", "The steps before the mean error passes its threshold.", plain_number
    ),
    "persistence_steps": Measure(
        "Valid steps of doing nothing", "The same for repeating the first state.", plain_number
    ),
    "blew_up_at": Measure(
        "Blow-up at step", "When a run first went far outside the data's range.", plain_number
    ),
    "bounded_steps": Measure(
        "Bounded steps", "How long the model ran alone without a blow-up.", plain_number
    ),
    "statistics_error": Measure(
        "Statistics error", "The largest error among the statistics of a long run."
    ),
    "spectrum_error": Measure("Spectrum error", "Of the energy at each scale."),
    "variance_error": Measure("Variance error", "Of how much each point varies in time."),
    "mean_error": Measure("Time-mean error", "Of each point's mean over time."),
    "level_error": Measure("Level error", "Of each run's distance from the other runs."),
    "quantile_error": Measure("Quantile error", "Of the distribution of the values."),
    "change_error": Measure("Change error", "Of how much a state changes in one step."),
    "physics_error": Measure(
        "Physics error", "The largest violation of a mean, sign or bound that the data keeps."
    ),
    "quantity_error": Measure(
        "Quantity error", "Of the worst of your quantities, over its spread between the cases."
    ),
    "gradient_error": Measure(
        "Gradient error", "How far a gradient through the model is from the solver's."
    ),
    "unseen_share": Measure(
        "Unseen share", "The part of the model's gradient that lies where the data has no energy."
    ),
    "tangent_error": Measure(
        "Tangent error", "The error of the Jacobian, for changes that look like the data."
    ),
    "map_error": Measure("Map error", "The error of the Jacobian, with all waves weighted alike."),
    "compounded_error": Measure(
        "Compounded error", "A linear estimate of the error after 20 steps, for ranking models."
    ),
    "trusted_modes": Measure(
        "Trusted modes", "The response is reliable up to this wave.", plain_number
    ),
    "excess_growth": Measure(
        "Excess growth", "How much faster than the truth it amplifies a change.", _growth
    ),
    "prediction_error": Measure(
        "Relative L2 error", "The error of the prediction, over the whole norm of the true field."
    ),
    "gain_error": Measure("Gain error", "Of the size of each response, all waves weighted alike."),
    "block_error": Measure("Block error", "Of each wave's own response, in size and phase."),
    "phase_error": Measure("Phase error", "In radians, all waves weighted alike.", plain_number),
    "tangent_error_along_data": Measure(
        "Tangent error along the data", "For differences between the given states."
    ),
    "off_diagonal_model": Measure("Model's share off the diagonal"),
    "off_diagonal_true": Measure("True share off the diagonal"),
    "off_block_model": Measure("Model's coupling"),
    "off_block_true": Measure("True coupling"),
}


def measure_of(name: str) -> Measure:
    """The measure of that name. A name that is not known, such as a label's, is spelled out."""
    if name in MEASURES:
        return MEASURES[name]
    if (stem := name.removesuffix("_std")) in MEASURES:
        write = percent if stem == "excess_growth" else MEASURES[stem].write
        return Measure(f"{MEASURES[stem].label}, std", write=write)
    label = name.replace("_", " ")
    write = percent if "_error" in name else plain_number
    return Measure(label[:1].upper() + label[1:] if len(label) > 3 else label, write=write)


def written(name: str, value: float | None) -> str:
    """A measure's value as text."""
    if value is None:
        return "never" if name == "blew_up_at" else "undefined"
    return measure_of(name).write(value)
