"""The worker's child process: the only place in the service that loads or runs a model."""

import gc
import json
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ..diagnostics.audit import Audit
from ..diagnostics.request import AuditRequest, ResolvedRequest
from ..diagnostics.study_plan import Step
from ..diagnostics.study_step import measure
from ..errors import TangentscopeError
from ..models import catalog
from ..models.device import choose_device
from ..models.loading import subject_of
from ..models.subject import Subject
from ..models.user import subjects_from_specs
from ..plugins import import_plugins
from ..solvers.registry import equations, get_equation
from .child import Answer, Message, answer_calls, limit_memory
from .records import Presence, Work


def set_up(setup: dict[str, Any]) -> tuple[Any, Answer]:
    if setup["threads"]:
        torch.set_num_threads(setup["threads"])
    device = choose_device(setup["device"]).type
    import_plugins(setup["plugins"])
    in_code = subjects_from_specs(setup["models"])
    for subject in in_code.values():
        subject.fingerprint()

    def subject_for(equation: str, name: str) -> Subject:
        return in_code.get(name) or subject_of(
            catalog.find(name, in_code), get_equation(equation), device
        )

    def answer(header: Any, body: bytes) -> Message:
        """Answers with the hash of the weights that it really used."""
        work = Work.model_validate_json(body)
        subject = subject_for(work.equation, work.model)
        return subject.card.sha256, _compute(work, subject)

    with suppress(TangentscopeError):  # one audit takes torch's first-call costs off the user
        name = equations()[0].name
        first = subject_for(name, name)
        Audit(AuditRequest(equation=name).resolve(first.card), first).report()
    gc.freeze()  # torch's many objects would otherwise be rescanned during audits
    limit_memory(setup["job_gib"])
    cards = [subject.card for subject in in_code.values()]
    return Presence(device=device, cards=cards).model_dump(mode="json"), answer


def _compute(work: Work, subject: Subject) -> bytes:
    # Requests are resolved again, in case the checkpoint was replaced by one for another task.
    if work.kind == "step":
        step = Step.model_validate_json(work.payload)
        step.request = step.request.resolve(subject.card)
        return json.dumps(measure(step, subject)).encode()
    audit = Audit(ResolvedRequest.model_validate_json(work.payload).resolve(subject.card), subject)
    if work.kind == "jacobians":
        return np.array(audit.jacobians(), dtype="<f8").tobytes()
    return audit.report().model_dump_json().encode()


if __name__ == "__main__":
    answer_calls(set_up)
