"""The arguments that say how a model is called: its prompt, its seed and its own options."""

from typing import Any, Self

from pydantic import ConfigDict, Field

from ..errors import RequestError
from ..models.architectures import MAX_DEMOS
from ..models.metadata import ModelMetadata
from ..models.prompts import CorruptionKind
from .arrays import UserArray
from .checked import Checked
from .defaults import DEFAULT_DEMOS
from .definition import MAX_CONTEXTS, CompleteDefinition, Seed
from .field_types import Demos
from .spaces import declared_for


class Prompting(Checked):
    """How an in-context model is prompted. Any further field is one of the model's own options."""

    model_config = ConfigDict(extra="allow")

    prompt: Demos | None = Field(None, description="Your own demos: [inputs, outputs]")
    demos: int | None = Field(None, ge=1, le=MAX_DEMOS, description="Pairs in the prompt")
    seed: Seed = Field(0, description="Which prompt")
    contexts: int = Field(
        1, ge=1, le=MAX_CONTEXTS, description="Prompts to repeat over: seed, seed + 1, …"
    )
    corruption: float = Field(0.0, ge=0, le=1, description="0 is the clean prompt")
    corruption_kind: CorruptionKind = Field("mismatch", description="How the prompt is corrupted")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def seeds(self, model: ModelMetadata, count: int) -> range:
        """`count` seeds from this one on, or only this one if they would all give one prompt."""
        has_drawn_corruption = self.corruption > 0 and self.corruption_kind != "mismatch"
        differ = model.uses_prompt and (not self.prompt or has_drawn_corruption)
        return range(self.seed, self.seed + (count if differ else 1))

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"seed": seed})

    def completed(
        self, definition: CompleteDefinition, model: ModelMetadata, solver: ModelMetadata | None
    ) -> Self:
        """With the number of demos filled in. A prompt that this model cannot get is refused."""
        demos = self.demos or min(DEFAULT_DEMOS, model.max_demos)
        if self.prompt:
            given = _count_of_demos(self.prompt, definition, model)
            demos = self.demos or given
            if demos > given:
                raise RequestError(f"the prompt has {given} demos, and demos is {demos}")
        if solver:
            can_solve = solver.takes_eta and bool(model.trained_range or definition.equation)
        else:
            can_solve = not definition.gives("data", "outputs")
        misleads = self.corruption and self.corruption_kind != "noise" and model.uses_prompt
        if misleads and not can_solve:
            raise RequestError(
                "this corruption solves the demos at another η, so it needs a truth f(u, eta) and "
                "the model's trained_range; use corruption_kind noise"
            )
        if demos > model.max_demos:
            raise RequestError(f"{model.name} holds up to {model.max_demos} demos, got {demos}")
        return self.model_copy(update={"demos": demos})


def _count_of_demos(prompt: Any, definition: CompleteDefinition, model: ModelMetadata) -> int:
    """How many demos the user's prompt holds, if they suit the model and the problem."""
    if not model.uses_prompt:
        raise RequestError(f"{model.name} is a FixedOperator, which takes no prompt")
    shapes: list[Any] = [
        each.values.shape if isinstance(each, UserArray) else () for each in prompt
    ]
    inputs, outputs = shapes
    shape = definition.grid.state_shape
    if inputs != outputs or inputs[1:] != shape:
        raise RequestError(
            f"expected a prompt of two stacks of shape (demos, {str(shape)[1:]}, got {inputs} and "
            f"{outputs}; give the demos on the model's grid"
        )
    space = declared_for(definition.space, definition.main_argument)
    for each in prompt:
        each.check_finite("prompt", space.mask if space else None)
    return int(inputs[0])
