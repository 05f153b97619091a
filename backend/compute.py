"""The worker's child process: the only place in the service that loads or runs a model."""

import gc
import io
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
from ..diagnostics.record import Record
from ..errors import TangentscopeError
from ..models import catalog
from ..models.external.inspection import weights_digest
from ..models.external.sources import sources_digest
from ..models.loading import model_of
from ..models.model import Model
from ..models.offers import models_from_specs, truths_from_specs
from ..plugins import import_plugins
from ..problems.definition import CompleteDefinition
from ..problems.given import Given
from ..problems.predictions import SAVED, NoModel
from ..problems.problem import Problem
from ..problems.specification import Focus, Specification
from ..problems.surrogate import Surrogate
from ..rest.checks import CheckTask
from ..rest.jobs import Step
from ..rest.requests import AuditRequest, check_jacobian_size, specification_of
from ..solvers.registry import equations
from .child import Answer, Message, answer_calls, limit_memory
from .records import Offers, Presence, Work, find_truth
from .slices import StepUnderWay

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
        self._under_way: tuple[bytes, StepUnderWay] | None = None
        self._threads = threads
        self._checker: Any = None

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
            models=[model.metadata for model in self.models.values()],
            truths=[truth.metadata for truth in self.truths.values()],
            equations={each.name: code for each in equations() if each not in _BUILT_IN},
        )

    def _hashes(self, surrogate: Surrogate) -> list[str]:
        problem = surrogate.problem
        used = [each.metadata for each in (surrogate.model, problem.given.solver) if each]
        return Offers([self.presence]).hashes_of(used, problem.definition.equation)

    def _model(self, name: str) -> Model:
        return self.models.get(name) or model_of(catalog.find(name, self.models), self.device)

    def _check(self, work: Work) -> Message:
        from .checks.checker import Checker  # the sliders' process never needs it

        start = time.perf_counter()
        self._checker = self._checker or Checker(self._model, self.device)
        header, content = self._checker.answer(CheckTask.model_validate_json(work.payload))
        used = [self._model(work.model).metadata] if work.model else []
        hashes = Offers([self.presence]).hashes_of(used, None)
        return header | {"hashes": hashes, "seconds": time.perf_counter() - start}, content

    def surrogate(
        self, request: AuditRequest | Record, *, keeps: bool = False
    ) -> tuple[Surrogate, Specification[CompleteDefinition]]:
        """What a request is about. It is checked again, as its checkpoint may be another now."""
        name = request.model or request.equation or ""
        model = NoModel() if name == SAVED.name else self._model(name)
        given = Given(
            {"truth": find_truth(request.truth, self.truths), "device": self.device},
            reads_files=False,
        )
        asked = specification_of(request).completed(model.metadata, given.solver_metadata)
        problem = Problem.of(given, asked.definition, model, keeps=keeps)
        return Surrogate(model, problem, asked.prompting), asked

    def answer(self, header: Any, body: bytes) -> Message:
        """The result of some work, with the hashes of the weights that were really used."""
        # Threads that wait for each other crawl when the other lane takes one of their cores.
        torch.set_num_threads(max(1, self._threads // 2) if header["shared"] else self._threads)
        work = Work.model_validate_json(body)
        if work.kind == "check":
            return self._check(work)
        if work.kind == "step":
            return self._advance(Step.model_validate_json(work.payload), body)
        surrogate, asked = self.surrogate(Record.model_validate_json(work.payload))
        start = time.perf_counter()
        if work.kind == "jacobians":
            content = _jacobians(surrogate, asked.focus)
        elif work.kind == "jvp":
            content = (
                derivatives.jvp(surrogate, asked.focus, work.direction).model_dump_json().encode()
            )
        else:
            content = audit.audit(surrogate, asked.focus).model_dump_json().encode()
        return {"hashes": self._hashes(surrogate), "seconds": time.perf_counter() - start}, content

    def _advance(self, step: Step, identity: bytes) -> Message:
        """One slice of a step. `units` in the header says that it is unfinished."""
        known, run = self._under_way or (None, None)
        self._under_way = None
        if run is None or known != identity:
            surrogate, asked = self.surrogate(step.request, keeps=step.study == "assess")
            cases = [self.surrogate(case)[0] for case in step.cases]
            run = StepUnderWay(step, surrogate, asked, cases)
        header = {"hashes": self._hashes(run.surrogate)}
        if (result := run.advance(_SLICE_SECONDS)) is not None:
            return header, result
        self._under_way = identity, run
        return header | {"units": run.units}, run.so_far()


def _jacobians(surrogate: Surrogate, focus: Focus) -> bytes:
    """Both Jacobians as a .npy file, since only here is a map's shape known."""
    with surrogate.running():
        problem = surrogate.varying(focus.varied).problem
        check_jacobian_size(problem.cases.space.size, problem.codomain.size)
    np.save(file := io.BytesIO(), derivatives.jacobians(surrogate, focus))
    return file.getvalue()


def set_up(settings: dict[str, Any]) -> tuple[Any, Answer]:
    if settings["threads"]:
        torch.set_num_threads(settings["threads"])
    import_plugins(settings["plugins"])
    computer = Computer(settings)
    if settings["quick"]:
        with suppress(TangentscopeError):  # one audit takes torch's first-call costs off the user
            audit.audit(computer.surrogate(AuditRequest(equation=equations()[0].name))[0], Focus())
    gc.freeze()  # torch's many objects would otherwise be rescanned during audits
    limit_memory(settings["job_gib"])
    return computer.presence.model_dump(mode="json"), computer.answer


if __name__ == "__main__":
    answer_calls(set_up)
