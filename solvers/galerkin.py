"""The vorticity equation at one resolution, in real cosines and sines along each axis.

At these sizes a matrix product is faster than an FFT, and it takes the derivatives and cuts the
modes on the way. The advection is −(∂x∂y (v² − u²) + (∂xx − ∂yy)(u v)), after Basdevant (1983),
which needs four transforms where the plain form needs five.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Matrix, State, States
from ..core.device import to_array
from ..core.grid import Grid
from .integrators import etdrk4

# The values of one batch, which then stays in a processor's cache.
_BATCH_VALUES = {"cpu": 2**16, "cuda": 2**23}


class Resolution(NamedTuple):
    # The last mode along the longer axis.
    modes: int
    steps: int


class _Axis:
    """The matrices of one axis. Coefficients are ordered 1, cos 1, sin 1, cos 2, …"""

    def __init__(self, n: int, length: float, modes: int, like: Tensor) -> None:
        k = (np.arange(2 * modes + 1) + 1) // 2
        self.q = 2 * np.pi * k / length
        # Products get few extra points. What aliases shows in the check against more modes.
        self.points = points = 8 * math.ceil(len(k) / 7.2)

        def waves(count: int, derivative: int = 0) -> Matrix:
            is_sine = (np.arange(len(k)) % 2 == 0) & (k > 0)
            angles = 2 * np.pi * np.outer(np.arange(count) / count, k)
            return np.asarray(
                self.q**derivative * np.cos(angles + np.pi / 2 * (derivative - is_sine))
            )

        def tensor(matrix: Matrix) -> Tensor:
            return torch.tensor(np.ascontiguousarray(matrix)).to(like)

        weight = np.where(k > 0, 2, 1)[:, None]
        # The last mode of an even grid is a lone cosine, which the usual weight counts twice.
        held = np.where(2 * k < n, 1, np.where(2 * k == n, 0.5, 0))[:, None]
        self.from_grid = tensor(held * weight * waves(n).T / n)
        self.to_grid = tensor(waves(n))
        self.values = tensor(waves(points))
        self.slopes = tensor(waves(points, 1))
        self.project = tensor(weight * waves(points).T / points)
        self.project_slopes = tensor(-weight * waves(points, 1).T / points)


class Galerkin:
    """The scheme. Coefficients are held as (x, batch, y), so a transform is one large product."""

    def __init__(
        self, grid: Grid, viscosity: float, horizon: float, resolution: Resolution, like: Tensor
    ) -> None:
        share = resolution.modes / max(grid.shape)
        x, y = [
            _Axis(n, length, math.ceil(share * n - 1e-9), like)
            for n, length in zip(grid.shape, grid.length, strict=True)
        ]
        self._x, self._y = x, y
        self._like = like
        self.batch = max(1, _BATCH_VALUES.get(like.device.type, 2**20) // (x.points * y.points))
        squares = x.q[:, None] ** 2 + y.q**2
        self._inverse = self._field(1 / np.where(squares > 0, squares, np.inf))
        self._shear = self._field(x.q[:, None] ** 2 - y.q**2)
        self._integrate = etdrk4(
            -viscosity * squares, np.ones(1), horizon, resolution.steps, False, self._field
        )

    def solve(self, states: States) -> States:
        def rate(w: Tensor) -> Tensor:
            u, v = self.velocity(w)
            return self.advection(u * u - v * v, u * v)

        parts = self.tensor(states).split(self.batch)
        return to_array(torch.cat([self.advance(part, rate) for part in parts]))

    def about(self, state: State) -> "Linearised":
        return Linearised(self, state)

    def top_speed(self, states: States) -> float:
        return float(torch.hypot(*self.velocity(self._coefficients(self.tensor(states)))).max())

    def advance(self, states: Tensor, rate: Callable[[Tensor], Tensor]) -> Tensor:
        end = self._integrate(self._coefficients(states), rate)
        return _transform(self._x.to_grid, end, self._y.to_grid).transpose(0, 1)

    def velocity(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """The components u and −v of the velocity."""
        x, y = self._x, self._y
        stream = w * self._inverse
        return _transform(x.values, stream, y.slopes), _transform(x.slopes, stream, y.values)

    def advection(self, difference: Tensor, product: Tensor) -> Tensor:
        """The rate of change of w, from u² − v² and −u v."""
        x, y = self._x, self._y
        strained = _transform(x.project_slopes, difference, y.project_slopes)
        return strained.addcmul_(self._shear, _transform(x.project, product, y.project), value=-1)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values)).to(self._like)

    def _coefficients(self, states: Tensor) -> Tensor:
        return _transform(self._x.from_grid, states.transpose(0, 1), self._y.from_grid)

    def _field(self, values: np.ndarray) -> Tensor:
        return self.tensor(values.real)[..., None, :]


class Linearised:
    """One run, with the velocity of each stage kept for the tangents."""

    def __init__(self, scheme: Galerkin, state: State) -> None:
        self._scheme = scheme
        self._stages: list[tuple[Tensor, ...]] = []

        def rate(w: Tensor) -> Tensor:
            u, v = scheme.velocity(w)
            self._stages.append((u, v, 2 * u))
            return scheme.advection(u * u - v * v, u * v)

        self.output: State = to_array(scheme.advance(scheme.tensor(state[None]), rate))[0]

    def __call__(self, directions: States) -> States:
        return to_array(torch.cat([self._push(part) for part in self._batches(directions)]))

    def transposed(self, directions: States) -> States:
        """The transposed tangent, which is the backward pass of the linear push."""
        pulled: list[Tensor] = []
        for part in self._batches(directions):
            source = torch.zeros_like(part, requires_grad=True)
            pulled += torch.autograd.grad(self._push(source), source, part)
        return to_array(torch.cat(pulled))

    def _batches(self, directions: States) -> tuple[Tensor, ...]:
        return self._scheme.tensor(directions).split(self._scheme.batch)

    def _push(self, directions: Tensor) -> Tensor:
        stages = iter(self._stages)

        def rate(w: Tensor) -> Tensor:
            u, v, twice_u = next(stages)
            du, dv = self._scheme.velocity(w)
            difference = (twice_u * du).addcmul_(v, dv, value=-2)
            return self._scheme.advection(difference, du.mul_(v).addcmul_(u, dv))

        return self._scheme.advance(directions, rate)


def _transform(along_x: Tensor, fields: Tensor, along_y: Tensor) -> Tensor:
    halfway = (along_x @ fields.flatten(1)).unflatten(1, fields.shape[1:])
    return halfway @ along_y.T
