"""Everything that decides a training run, and the named presets."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...errors import RequestError
from ...solvers.equation import Equation


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    architecture: str
    config: dict[str, Any] = {}
    seed: int = Field(0, ge=0)
    steps: int = Field(ge=1)
    minutes: float | None = Field(None, gt=0, description="ends the schedule early if reached")

    optimizer: Literal["muon", "adamw"]
    rate: float = Field(gt=0)
    weight_decay: float
    warmup: int
    decay: Literal["linear", "cosine"]

    batch: int = Field(ge=1, description="prompts in a step")
    demos: int = 5
    queries: int
    short_prompts: float = Field(0, description="share of queries that see fewer demos")
    corruption: float = Field(0, ge=0, le=1, description="share of prompts from another η")
    operators: int = Field(ge=2, description="values of η in the pool")
    pairs: int = Field(20, description="solved pairs for each of them")
    eta_draw: Literal["uniform", "edges"]
    augment: bool

    tangent_weight: float = Field(0, ge=0, description="on the RMS error of the tangents")
    white_share: float = Field(
        0.5, ge=0, le=1, description="the other directions are in the data's band"
    )
    varied_pairs: int = Field(0, ge=0, description="of `pairs`: small, evolved or with a mean")


_GENERIC = ("compact", "narrow", "paper")

PRESETS = {
    "compact": Recipe(
        architecture="compact",
        steps=22_000,
        optimizer="muon",
        rate=3e-3,
        weight_decay=0.02,
        warmup=100,
        decay="linear",
        batch=8,
        queries=12,
        short_prompts=0.25,
        operators=3000,
        eta_draw="edges",
        augment=True,
    ),
    "paper": Recipe(
        architecture="paper",
        steps=200_000,
        optimizer="adamw",
        rate=2e-4,
        weight_decay=1e-4,
        warmup=2000,
        decay="cosine",
        batch=4,
        queries=1,
        operators=2000,
        eta_draw="uniform",
        augment=False,
    ),
    "richardson": Recipe(
        architecture="richardson",
        steps=3000,
        optimizer="adamw",
        rate=1e-2,
        weight_decay=0,
        warmup=50,
        decay="linear",
        batch=8,
        demos=2,
        queries=1,
        operators=2000,
        pairs=3,
        eta_draw="edges",
        augment=False,
    ),
}
# Twice the steps a minute, which pays where an operator moves little across the domain.
PRESETS["narrow"] = PRESETS["compact"].model_copy(
    update={"config": {"width": 64, "hidden": 128, "heads": 2}, "steps": 32_000}
)
# One field in two dimensions holds as many numbers as ten in one, so a step takes fewer.
PRESETS["plane"] = PRESETS["compact"].model_copy(
    update={"steps": 12_000, "batch": 3, "demos": 1, "queries": 4, "operators": 800}
)


def recipe_for(equation: Equation[Any], preset: str | None = None, **changes: Any) -> Recipe:
    """A preset (the equation's own by default) with every change that is not None."""
    suitable = [name for name in PRESETS if name == equation.preset or name in _GENERIC]
    if preset is not None and preset not in suitable:
        raise RequestError(f"no preset {preset!r} for {equation.name}; use {' or '.join(suitable)}")
    chosen = {field: value for field, value in changes.items() if value is not None}
    recipe = PRESETS[preset or equation.preset].model_dump()
    if recipe["architecture"] == "compact" and equation.default_grid.shape[0] % 10:
        recipe["config"]["tokens"] = 8
    return Recipe.model_validate(recipe | chosen)
