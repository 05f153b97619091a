"""How users describe their own models."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import RequestError
from .card import MAX_DEMOS
from .task import MAX_POINTS, MIN_POINTS


class Declaration(BaseModel):
    """What a user may say of a model. Whatever is left out is found by trial or left open."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str | None = None
    equation: str | None = None
    n: int | None = Field(None, ge=MIN_POINTS, le=MAX_POINTS)
    horizon: float | None = Field(None, ge=0)
    trained_range: tuple[float, float] | None = None
    bandwidth: int | None = Field(None, ge=1)
    max_demos: int = Field(MAX_DEMOS, ge=1, le=MAX_DEMOS)
    dtype: Literal["float64", "float32", "float16", "bfloat16"] | None = None
    arrays: Literal["torch", "numpy"] | None = None


class ContextModel:
    """A callable (demo_u, demo_v, query), with the keywords of `Declaration`."""

    def __init__(self, function: Callable[..., Any], **declared: Any) -> None:
        if not callable(function):
            raise RequestError(f"{type(self).__name__} needs a callable, got {function!r:.80}")
        if declared.get("dtype"):
            declared["dtype"] = str(declared["dtype"]).removeprefix("torch.")
        try:
            self.declared = Declaration(**declared)
        except ValidationError as error:
            raise RequestError.of(error, Declaration.model_fields) from None
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class FixedOperator(ContextModel):
    """A model with no prompt: f(u), or f(u, eta) if it is told the parameter.

    It is told when its second argument has no default or is named `eta`; `takes_eta` overrides.
    """

    def __init__(
        self, function: Callable[..., Any], *, takes_eta: bool | None = None, **declared: Any
    ) -> None:
        super().__init__(function, **declared)
        self.takes_eta = _asks_for_eta(function) if takes_eta is None else takes_eta


def _asks_for_eta(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except (ValueError, TypeError):
        return False
    positional = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return len(positional) > 1 and (
        positional[1].default is inspect.Parameter.empty or positional[1].name == "eta"
    )
