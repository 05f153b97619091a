"""What is mainly wrong with a model's Jacobian, from which a sentence and the advice are made."""

from dataclasses import dataclass

from ..report import Report
from ..wording import percent

_CAUSES = {
    "gain": "in how much it damps or amplifies each wave",
    "phase": "in how far it moves each wave",
    "coupling": "in how it mixes waves",
    "mean": "because it does not conserve the mean",
}


@dataclass(frozen=True)
class JacobianFault:
    """The tangent error and its main cause.

    The cause is one of `_CAUSES`, or None if none of them makes half of the error. It is `offset`
    if the outputs are far more wrong than the Jacobian is.
    """

    error: float
    cause: str | None

    @classmethod
    def of(cls, audit: Report | None) -> "JacobianFault | None":
        if not (audit and audit.causes and audit.metrics.tangent_error):
            return None
        error = audit.metrics.tangent_error
        if error < (audit.metrics.anomaly_error or 0) / 3:
            return cls(error, "offset")
        name, size = max(audit.causes, key=lambda cause: cause[1] or 0)
        return cls(error, name if size > error / 2 else None)

    @property
    def text(self) -> str:
        if self.cause == "offset":
            size = percent(self.error)
            return f"Its Jacobian is only {size} off, so that error is mostly an offset."
        mostly = f", mostly {_CAUSES[self.cause]}" if self.cause else ""
        return f"Its Jacobian is {percent(self.error)} off{mostly}."
