"""The worker's child process: the only place in the service that loads or runs a model."""

import gc
import io
import json
import re
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ..core.device import choose_device
from ..diagnostics.audit import derivatives
from ..diagnostics.audit import run as audit
from ..diagnostics.jobs import run_of
from ..diagnostics.problem.request import AuditRequest, ResolvedRequest, check_jacobian_size
from ..diagnostics.problem.setup import Setup
from ..diagnostics.studies.request import Step
from ..diagnostics.studies.run import Run
from ..errors import TangentscopeError
from ..models import catalog
from ..models.external.inspection import weights_digest
from ..models.external.sources import sources_digest
from ..models.loading import model_of
from ..models.offers import models_from_specs, truths_from_specs
from ..plugins import import_plugins
from ..solvers.registry import equations
from .child import Answer, Message, answer_calls, limit_memory
from .records import Offers, Presence, Work, find_truth

# A study's step works this long at a time, and then lets long audits in and shows how far it is.
_SLICE_SECONDS = 0.4
# No plugin has been imported yet.
_BUILT_IN = equations()


class Computer:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.device = str(choose_device(settings["device"]))
        self.models = models_from_specs(settings["models"])
        self.truths = truths_from_specs(settings["truths"])
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the last digits of an output depend on it
        for each in (*self.models.values(), *self.truths.values()):
            each.fingerprint(settings["worker"])
        torch.set_num_threads(threads)
        self.presence = self._presence(settings)
        # A worker takes one study at a time, so one step is all that can be under way.
        self._under_way: tuple[bytes, Run] | None = None
        self._threads = threads

    def _presence(self, settings: dict[str, Any]) -> Presence:
        """An edit to any of the user's files changes the hash of all that is offered as code."""
        targets = [spec.partition("=")[2] for spec in (*settings["models"], *settings["truths"])]
        packages = {re.split("[.:]", each)[0] for each in (*targets, *settings["plugins"])}
        code = sources_digest([*sys.modules], packages)
        for each in (*self.models.values(), *self.truths.values()):
            sha256 = weights_digest([each.metadata.sha256, code])
            each.metadata = each.metadata.model_copy(update={"sha256": sha256})
        return Presence(
            device=self.device,
            cards=[model.metadata for model in self.models.values()],
            truths=[truth.metadata for truth in self.truths.values()],
            equations={each.name: code for each in equations() if each not in _BUILT_IN},
        )

    def _hashes(self, setup: Setup) -> list[str]:
        cards = [model.metadata for model in (setup.model, setup.own_truth) if model]
        return Offers([self.presence]).hashes_of(cards, setup.request.equation)

    def setup(self, request: AuditRequest) -> Setup:
        """Resolved again, in case the checkpoint was replaced by one for another task."""
        name = request.model or request.equation or ""
        model = self.models.get(name) or model_of(catalog.find(name, self.models), self.device)
        truth = find_truth(request.truth, self.truths)
        return Setup(
            request.resolve(model.metadata, truth.metadata if truth else None),
            model,
            truth,
            self.device,
        )

    def answer(self, header: Any, body: bytes) -> Message:
        """The reply's header has the hashes of the weights that were really used."""
        # Threads that wait for each other crawl when the other lane takes one of their cores.
        torch.set_num_threads(max(1, self._threads // 2) if header["shared"] else self._threads)
        work = Work.model_validate_json(body)
        if work.kind == "step":
            return self._advance(Step.model_validate_json(work.payload), body)
        setup = self.setup(ResolvedRequest.model_validate_json(work.payload))
        start = time.perf_counter()
        if work.kind == "jacobians":
            content = _jacobians(setup)
        elif work.kind == "jvp":
            content = derivatives.jvp(setup, work.direction).model_dump_json().encode()
        else:
            content = audit.audit(setup).model_dump_json().encode()
        return {"hashes": self._hashes(setup), "seconds": time.perf_counter() - start}, content

    def _advance(self, step: Step, identity: bytes) -> Message:
        """`ticks` in the header says that the step is unfinished."""
        (known, run), self._under_way = self._under_way or (None, None), None
        if run is None or known != identity:
            run = run_of(step, self.setup(step.request))
        header: dict[str, Any] = {"hashes": self._hashes(run.setup)}
        if not run.advance(_SLICE_SECONDS):
            self._under_way, header["ticks"] = (identity, run), run.ticks
        reading = run.reading() if "ticks" not in header or run.is_worth_showing() else None
        return header, json.dumps(reading).encode()


def _jacobians(setup: Setup) -> bytes:
    """As a .npy file, since only here is a map's shape known."""
    with setup.running():
        check_jacobian_size(setup.as_asked().grid.size, setup.codomain.size)
    np.save(file := io.BytesIO(), derivatives.jacobians(setup))
    return file.getvalue()


def set_up(settings: dict[str, Any]) -> tuple[Any, Answer]:
    if settings["threads"]:
        torch.set_num_threads(settings["threads"])
    import_plugins(settings["plugins"])
    computer = Computer(settings)
    if settings["quick"]:
        with suppress(TangentscopeError):  # one audit takes torch's first-call costs off the user
            audit.audit(computer.setup(AuditRequest(equation=equations()[0].name)))
    gc.freeze()  # torch's many objects would otherwise be rescanned during audits
    limit_memory(settings["job_gib"])
    return computer.presence.model_dump(mode="json"), computer.answer


if __name__ == "__main__":
    answer_calls(set_up)
