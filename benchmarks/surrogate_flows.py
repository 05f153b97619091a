"""Five periodic flows with plain torch solvers, which share no code with tangentscope's."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

LINE, SQUARE = (64,), (24, 24)


@dataclass(frozen=True)
class Flow:
    shape: tuple[int, ...]
    # Takes one state, or any stack of them.
    step: Callable
    # A first state holds the waves up to `band`. Its mean is drawn with the spread `offset`.
    band: int
    amplitude: float
    offset: float = 0.0
    warm_up: int = 0

    def runs(self, count, steps, seed):
        """With the shape (count, steps + 1, *shape)."""
        generator, axes = torch.Generator().manual_seed(seed), axes_of(self.shape)
        noise = torch.randn(count, *self.shape, generator=generator, dtype=torch.float64)
        radius = sum(k**2 for k in wavenumbers(self.shape)).sqrt()
        weight = ((radius > 0) & (radius <= self.band)) / radius.clamp(min=1)
        u = torch.fft.irfftn(torch.fft.rfftn(noise, dim=axes) * weight, dim=axes)
        u = self.amplitude * u / u.std(axes, keepdim=True)
        u += self.offset * torch.randn(count, *[1] * len(axes), generator=generator)
        frames = [u]
        for _ in range(self.warm_up + steps):
            frames.append(self.step(frames[-1]))
        return torch.stack(frames[self.warm_up :], 1)


def axes_of(shape):
    return tuple(range(-len(shape), 0))


def wavenumbers(shape):
    """In cycles over the domain, laid out as `rfftn` lays them out."""
    each = [torch.fft.fftfreq(n, 1 / n, dtype=torch.float64) for n in shape[:-1]]
    last = torch.arange(shape[-1] // 2 + 1, dtype=torch.float64)
    return torch.meshgrid(*each, last, indexing="ij")


def burgers(shape, time):
    """With no viscosity, by Engquist and Osher's flux. A shock is two cells wide."""

    def step(u):
        for _ in range(2):
            for axis in axes_of(shape):
                flux = (u.clamp(min=0) ** 2 + u.roll(-1, axis).clamp(max=0) ** 2) / 2
                u = u - time / 2 * shape[axis] * (flux - flux.roll(1, axis))
        return u

    return step


def spectral(shape, linear, nonlinear, time, substeps):
    """The fourth-order Runge-Kutta method with an integrating factor."""
    h, axes = time / substeps, axes_of(shape)
    half = torch.exp(linear * h / 2)
    kept = torch.stack([k.abs() < shape[0] / 3 for k in wavenumbers(shape)]).all(0) * h

    def step(u):
        v = torch.fft.rfftn(u, dim=axes)
        for _ in range(substeps):
            a = kept * nonlinear(v)
            b = kept * nonlinear(half * (v + a / 2))
            c = kept * nonlinear(half * v + b / 2)
            d = kept * nonlinear(half * (half * v + c))
            v = half * (half * (v + a / 6) + (b + c) / 3) + d / 6
        return torch.fft.irfftn(v, dim=axes)

    return step


def advected(linear, length, time, substeps):
    """u_t + u u_x = L u, where `linear` gives the symbol of L."""
    k = 2 * math.pi / length * wavenumbers(LINE)[0]
    slope = -0.5j * k
    return spectral(
        LINE, linear(k), lambda v: slope * torch.fft.rfft(torch.fft.irfft(v) ** 2), time, substeps
    )


def kolmogorov(viscosity=0.015, drag=0.03, time=0.25):
    """The vorticity of a flow on a square of side 2π, driven by a shear wave of three cycles."""
    kx, ky = wavenumbers(SQUARE)
    squares = kx**2 + ky**2
    inverse = 1 / squares.clamp(min=1)
    factors = 1j * torch.stack([ky * inverse, -kx * inverse, kx, ky])
    y = torch.arange(SQUARE[1], dtype=torch.float64) * 2 * math.pi / SQUARE[1]
    force = torch.fft.rfft2(torch.cos(3 * y).expand(SQUARE))

    def nonlinear(v):
        u_x, u_y, w_x, w_y = torch.fft.irfft2(v.unsqueeze(-3) * factors).unbind(-3)
        return force - torch.fft.rfft2(u_x * w_x + u_y * w_y)

    return spectral(SQUARE, -viscosity * squares - drag, nonlinear, time, 2)


FLOWS = {
    "burgers": Flow(LINE, burgers(LINE, 0.012), 4, 0.5, offset=0.15),
    "ks": Flow(LINE, advected(lambda k: k**2 - k**4, 32, 0.5, 3), 5, 1.0, warm_up=100),
    "kdv": Flow(LINE, advected(lambda k: 1j * k**3, 48, 0.5, 4), 5, 0.5, offset=0.1),
    "burgers_2d": Flow(SQUARE, burgers(SQUARE, 0.02), 2, 0.5, offset=0.15),
    "kolmogorov": Flow(SQUARE, kolmogorov(), 4, 2.0, warm_up=100),
}
