"""Repairing one of our own checkpoints, which draws its own states."""

from typing import Any

from ..errors import RequestError
from ..models.loading import model_of
from ..models.networks.model import NetworkModel
from ..models.training.fine_tuning import RepairSettings, Trained
from ..models.training.loop import OnProgress
from ..models.training.repairing import repair_network
from .repair_modules import AUDITED_STATES

_CHOOSING_SEED = 1009


class CheckpointProblem:
    def __init__(self, model: Any, given: dict[str, Any]) -> None:
        if given["truth"] is not None or not isinstance(
            own := model_of(model, given["device"]), NetworkModel
        ):
            raise RequestError(
                "a checkpoint of ours is repaired against its own equation; leave truth out"
            )
        self.given = own
        self._fields: dict[str, Any] = given | {"model": own}
        self._fields["equation"] = given["equation"] or own.metadata.equation
        self._most = AUDITED_STATES if own.network.n <= 512 else 2

    def reported(self, count: int | None = None) -> dict[str, Any]:
        """The user's own states are all reported."""
        is_open = self._fields["states"] is None and "base" not in self._fields
        return self._fields | ({"states": count or self._most} if is_open else {})

    def choosing(self, count: int) -> dict[str, Any]:
        seed = (self._fields.get("base_seed") or 0) + _CHOOSING_SEED
        return self._fields | {"states": count, "base": None, "shown": None, "base_seed": seed}

    def train(self, settings: RepairSettings, on_progress: OnProgress) -> Trained:
        own = self.given
        return repair_network(
            own.network, own.metadata, settings, self._fields["device"], on_progress
        )
