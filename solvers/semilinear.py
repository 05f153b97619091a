"""Equations u_t = L u + M f(u): give the parts, and the solver finds its own resolution."""

from abc import ABC, abstractmethod

import numpy as np

from ..core.arrays import Array, Spectrum, States
from ..core.grid import Grid
from .equation import Equation
from .solver import ACCURACY, Solver
from .spectral_solver import Parts, Resolution, SpectralSolver


class SemilinearEquation(Equation[float], ABC):
    """An equation u_t = L u + M f(u), on a periodic domain of any length.

    L and M are Fourier multipliers, given as functions of q = 2πk / length. f acts point by
    point. A subclass also sets `name`, `parameter`, `horizon` and `base_states`.

    Notes:
        M is 1 unless you define `outer`. f must be smooth. Its slope is taken numerically and
        checked, unless you define `nonlinear_slope`.

    Example:
        >>> class Fisher(ts.SemilinearEquation):
        ...     name = "fisher"
        ...     def linear(self, q, eta):
        ...         return 1 - eta * q**2
        ...     def nonlinear(self, u, eta):
        ...         return -u * u
        >>> Fisher().solve(np.full((1, 4), 0.5), eta=0.01, horizon=1.0).states.round(3)
        array([[0.731, 0.731, 0.731, 0.731]])
    """

    @abstractmethod
    def linear(self, q: Array, eta: float) -> Spectrum:
        """The symbol of L, in which ∂x is `1j * q`."""

    @abstractmethod
    def nonlinear(self, u: Array, eta: float) -> Array:
        """f(u), a smooth function of each value."""

    def outer(self, q: Array, eta: float) -> Spectrum:
        """The symbol of M, which is applied to f(u)."""
        return np.ones_like(q)

    def nonlinear_slope(self, u: Array, eta: float) -> Array:
        """f′(u). If this is not defined beside f, the solver finds it numerically and checks it."""
        raise NotImplementedError

    def solver(self, grid: Grid, eta: float, horizon: float, accuracy: float) -> Solver:
        return SpectralSolver(grid, self._parts(eta), horizon, accuracy)

    def advance(
        self,
        rows: States,
        eta: float,
        horizon: float,
        resolution: Resolution,
        *,
        tangents: bool = False,
    ) -> States:
        """One run at a fixed resolution. With `tangents`, later rows perturb the first."""
        grid = Grid(rows.shape[-1], self.default_grid.length)
        solver = SpectralSolver(grid, self._parts(eta), horizon, ACCURACY)
        return solver.run(rows[None] if tangents else rows[:, None], resolution).reshape(rows.shape)

    def _parts(self, eta: float) -> Parts:
        # A slope that was inherited from above a new f would be the old f's.
        owner = next(
            vars(kind)
            for kind in type(self).__mro__
            if {"nonlinear", "nonlinear_slope"} & set(vars(kind))
        )
        return Parts(
            self.name,
            lambda q: self.linear(q, eta),
            lambda q: self.outer(q, eta),
            lambda u: self.nonlinear(u, eta),
            (lambda u: self.nonlinear_slope(u, eta)) if "nonlinear_slope" in owner else None,
        )
