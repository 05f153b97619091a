"""The arguments that a study or a card takes besides its problem and its prompt."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from ..problems.checked import Checked
from ..problems.definition import MAX_CONTEXTS
from ..problems.keywords import Bounds

MAX_POINTS = 200
MAX_TIME_STEPS = 100_000
MAX_EXPONENTS = 128
MAX_MEMBERS = 1024
MAX_QUANTITIES = 32

Name = Annotated[str, Field(min_length=1, max_length=60)]
Names = Annotated[list[str], Field(min_length=1, max_length=16)]
Deviation = Annotated[float, Field(ge=0)]


def _by_text(given: object) -> object:
    """A dict by channel, with text for its keys as in JSON. The command line gives it as JSON."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = json.loads(given)
    return {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else given


def _checked_bounds(given: object) -> object:
    """A pair with None for an open end. The command line gives `0,` for a lower bound alone."""
    given = _by_text(given)
    if isinstance(given, dict):
        return {channel: _checked_bounds(pair) for channel, pair in given.items()}
    ends: Any = given.split(",") if isinstance(given, str) else given
    try:
        low, high = (None if end is None or end == "" else float(end) for end in ends)
    except (TypeError, ValueError):
        raise ValueError(
            f"expected (least, largest), with None for an open end, got {given!r:.60}"
        ) from None
    if low is not None and high is not None and low > high:
        raise ValueError(f"the least value comes first, got {low:g} and {high:g}")
    return None if low == -math.inf else low, None if high == math.inf else high


class ForecastSettings(Checked):
    """What a rollout and a card share."""

    steps: int | None = Field(
        None,
        ge=1,
        le=MAX_TIME_STEPS,
        description="For `assess`, `rollout`, `lyapunov` and `adjoint`",
    )
    threshold: float | None = Field(
        None, gt=0, description="For `rollout`: the error at which `valid_steps` ends; 0.3"
    )
    members: int | None = Field(
        None,
        ge=1,
        le=MAX_MEMBERS,
        description="For `rollout`: a random model's runs from each state",
    )

    def given(self) -> dict[str, Any]:
        """Those that are set, as a result records them."""
        return self.model_dump(mode="json", exclude_none=True)


class CardSettings(ForecastSettings):
    """What `assess` takes. `assess.completed` fills in the defaults."""

    free_steps: int | None = Field(
        None, ge=1, le=MAX_TIME_STEPS, description="For `assess`: how long the model runs alone"
    )
    bounds: Annotated[Bounds | dict[str, Bounds], BeforeValidator(_checked_bounds)] | None = Field(
        None,
        description="For `assess`: the least and the largest value allowed, either of which may "
        "be null; or such a pair under each channel's number or name",
    )
    stationary: bool | None = Field(
        None, description="For `assess`: whether the true runs have settled; tested by default"
    )
    noise: Annotated[Deviation | dict[str, Deviation], BeforeValidator(_by_text)] | None = Field(
        None,
        description="For `assess`: the standard deviation of the data's noise, or one under each "
        "channel's number or name; estimated by default",
    )
    # Functions cannot come as JSON, and are not recorded.
    quantities: SkipJsonSchema[dict[Name, Callable[..., Any]] | None] = Field(
        None, exclude=True, max_length=MAX_QUANTITIES
    )


class StudySettings(ForecastSettings):
    """What the studies take. Each study says which of these are its own."""

    values: Annotated[list[float], Field(min_length=1, max_length=MAX_POINTS)] | None = Field(
        None, description="The sweep: values of η, corruption levels, demo counts or K"
    )
    contexts: int | None = Field(
        None, ge=1, le=MAX_CONTEXTS, description="Prompts at each point: 5 in a sweep, else 1"
    )
    bases: Names | None = Field(None, description="For `gains`; every named state by default")
    models: Names | None = Field(None, description="For `models`")
    bandwidths: Annotated[list[int], Field(min_length=1, max_length=16)] | None = Field(
        None, description="For `diversity`"
    )
    exponents: int | None = Field(None, ge=1, le=MAX_EXPONENTS, description="For `lyapunov`")
    spin_up: int | None = Field(
        None, ge=0, le=MAX_TIME_STEPS, description="For `lyapunov`: steps before the averaging"
    )
    tangents: bool | None = Field(
        None, description="For `rollout`: whether perturbations are carried along, which is slow"
    )
    objective: Literal["norm", "misfit"] | None = Field(
        None, description="For `adjoint`: ½‖u‖², or the misfit to a true run"
    )
