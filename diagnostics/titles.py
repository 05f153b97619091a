"""The settings that a title must state, so that a figure can be told from another."""

from collections.abc import Mapping
from typing import Any

from ..core.grid import as_product
from ..models.architectures import ARCHITECTURES
from ..problems.defaults import DEFAULT_DEMOS
from ..solvers.registry import find_equation

_OF_THE_PROMPT = ("demos", "contexts", "bandwidth")


def unusual_settings(
    fields: Mapping[str, Any], usual: Mapping[str, Any], has_prompt: bool = True
) -> list[str]:
    """Each field that differs from its default. `usual` has those that depend on the grid."""
    known: dict[str, Any] = {"demos": DEFAULT_DEMOS, "seed": 0, "contexts": 1, "basis": "fourier"}
    known |= {
        name: usual[name] for name in ("bandwidth", "modes", "max_mode", "basis") if name in usual
    }
    if fields.get("basis") in ("laplacian", "harmonic", "identity"):  # the space chose it
        known["basis"] = fields["basis"]
    known["base_seed"] = fields.get("seed")
    for architecture in ARCHITECTURES.values():
        known |= dict(architecture.options())
    found = []
    if level := fields.get("corruption"):
        found.append(f"corruption {level:g} ({fields.get('corruption_kind', 'mismatch')})")
    if fields.get("prompt"):
        found.append("given demos")
    for name, default in known.items():
        if fields.get(name) not in (None, default) and (has_prompt or name not in _OF_THE_PROMPT):
            found.append(f"{name.replace('_', ' ')} {fields[name]}")
    if equation := find_equation(fields.get("equation")):
        own = {"horizon": equation.horizon, "length": equation.default_grid.length}
        for name, default in (own | {"n": equation.default_grid.shape}).items():
            if name in fields and as_product(fields[name]) != as_product(default):
                found.append(f"{name} {as_product(fields[name])}")
    return found
