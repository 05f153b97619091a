"""One step of a study: a single-prompt audit, and the rows that the study reads off it."""

import numpy as np

from ..models.subject import Subject
from .audit import Audit
from .implied import implied_eta
from .report import Metrics, plain
from .study_plan import Step
from .table import Row


def measure(step: Step, subject: Subject) -> list[Row]:
    audit = Audit(step.request, subject)
    prompt, tangent = next(audit.contexts())
    result = audit.compare(tangent)
    if step.study == "gains":
        curves = {
            f"{side}_{wave}": curve
            for side, waves in result["gains"].items()
            for wave, curve in waves.items()
        }
        return [
            plain({"at": {"k": index + 1}} | {name: curve[index] for name, curve in curves.items()})
            for index in range(step.request.max_mode)
        ]
    sections, _ = audit.own_sections([prompt])
    if step.study == "preconditioners":
        return [
            {
                "at": {"preconditioner": name, "layer": layer},
                "decoder_error": error,
                "total_error": total,
                "encoded_floor": sections["budget"].encoded_floor,
                "contraction": run.contraction,
            }
            for name, run in sections["decoder"].preconditioners.items()
            for layer, (error, total) in enumerate(zip(run.errors, run.totals, strict=True), 1)
        ]
    row: Row = Metrics(**plain(result["metrics"])).flat()
    if sections:
        encoder, budget = sections["encoder"], sections["budget"]
        row |= {"z_error": encoder.z_error, "condition": encoder.condition}
        row |= {"encoder_error": budget.encoder, "decoder_error": budget.decoder}
    if step.study == "corruption":
        row |= _implied(audit, result["map"]["model"])
    return [plain(row)]


def _implied(audit: Audit, model_map: np.ndarray) -> Row:
    request = audit.request
    eta, residual = implied_eta(
        audit.equation, audit.base.values, request.horizon, model_map, request.eta
    )
    if isinstance(eta, tuple):
        named = {f"implied_eta_{index}": value for index, value in enumerate(eta, 1)}
    else:
        named = {"implied_eta": eta}
    return named | {"implied_map_error": residual}
