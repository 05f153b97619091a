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
from .kuramoto_sivashinsky import KuramotoSivashinsky
from .navier_stokes import NavierStokes

_EQUATIONS: dict[str, Equation[Any]] = {}


def register_equation(equation: Equation[Any]) -> None:
    """Make an equation known to every audit, study and training run of this process.

    Args:
        equation: An instance of a subclass of `Equation` or `SemilinearEquation`.

    Returns:
        Nothing. Its name now works wherever that of a built-in equation does.

    Example:
        >>> class LongerBurgers(type(ts.get_equation("burgers"))):
        ...     name = "longer_burgers"
        ...     horizon = 0.5
        >>> ts.register_equation(LongerBurgers())
        >>> ts.get_equation("longer_burgers").horizon
        0.5
    """
    missing = [
        part
        for part in ("name", "parameter", "horizon", "base_states")
        if not hasattr(equation, part)
    ]
    if type(equation).solver is Equation.solver:
        written = ("solve", "linearize")
        missing += [m for m in written if getattr(type(equation), m) is getattr(Equation, m)]
    if missing:
        raise RequestError(f"{type(equation).__name__} must define {', '.join(missing)}")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", equation.name):
        raise RequestError(f"an equation's name is lower case with _, got {equation.name!r}")
    _EQUATIONS[equation.name] = equation


def equations() -> list[Equation[Any]]:
    return list(_EQUATIONS.values())


def find_equation(name: str | None) -> Equation[Any] | None:
    """The equation of that name, or None: a saved result may name one from a plugin."""
    return _EQUATIONS.get(name or "")


def get_equation(name: str) -> Equation[Any]:
    """Look up a built-in or registered equation.

    Args:
        name: Its name, in which a hyphen may stand for an underscore.

    Returns:
        The equation, whose `solve` makes training data.

    Example:
        >>> u = ts.random_states(0, 3, 64, bandwidth=4)
        >>> ts.get_equation("burgers").solve(u, eta=0.02, horizon=0.25).states.shape
        (3, 64)
    """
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
register_equation(KuramotoSivashinsky())
register_equation(NavierStokes())
