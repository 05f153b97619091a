"""Equations by name."""

import re
from typing import Any

from ..errors import NotFoundError, RequestError
from .advection import Advection
from .allen_cahn import AllenCahn
from .burgers import Burgers
from .cahn_hilliard import CahnHilliard
from .elliptic import Elliptic
from .equation import Equation
from .kdv import KortewegDeVries

_EQUATIONS: dict[str, Equation[Any]] = {}


def register_equation(equation: Equation[Any]) -> None:
    """Make an equation known to every audit, study and training run of this process."""
    missing = [
        part
        for part in ("name", "parameter", "horizon", "base_states")
        if not hasattr(equation, part)
    ]
    if missing:
        raise RequestError(f"{type(equation).__name__} must define {', '.join(missing)}")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", equation.name):
        raise RequestError(f"an equation's name is lower case with _, got {equation.name!r}")
    _EQUATIONS[equation.name] = equation


def equations() -> list[Equation[Any]]:
    return list(_EQUATIONS.values())


def get_equation(name: str) -> Equation[Any]:
    try:
        return _EQUATIONS[name.replace("-", "_")]
    except KeyError:
        raise NotFoundError(
            f"unknown equation {name[:80]!r}; choose from {', '.join(_EQUATIONS)}"
        ) from None


register_equation(Advection())
register_equation(Burgers())
register_equation(AllenCahn())
register_equation(Elliptic())
register_equation(KortewegDeVries())
register_equation(CahnHilliard())
