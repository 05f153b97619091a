"""What a study is asked about, before it is cut into steps."""

from dataclasses import dataclass
from typing import Any

from ...models.metadata import ModelMetadata
from ...solvers.equation import Equation
from ..problem.request import AuditRequest
from .request import StudyRequest


@dataclass(frozen=True)
class Scope:
    request: StudyRequest
    # The audit fields that hold for every step.
    fixed: AuditRequest
    equation: Equation[Any] | None
    cards: list[ModelMetadata]
    truth: ModelMetadata | None
    contexts: int
