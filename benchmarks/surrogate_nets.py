"""A zoo of 76 small time-steppers. Each takes a batch of periodic states.

`python -m benchmarks.surrogate_nets` trains those that the cache does not hold yet.
"""

import itertools
import os
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from .surrogate_flows import FLOWS, axes_of

CACHE = Path(os.environ.get("TANGENTSCOPE_ZOO", Path.home() / ".cache" / "tangentscope-zoo"))


class ByProduct:
    """A periodic convolution as one matrix product, which is quicker at these sizes."""

    def forward(self, u):
        axes, size, stride = range(2, u.ndim), self.kernel_size[0], self.stride[0]
        for axis in axes if size > 1 else ():
            ends = u.narrow(axis, -(size // 2), size // 2), u.narrow(axis, 0, size // 2)
            u = torch.cat([ends[0], u, ends[1]], axis)
        for axis in axes:
            u = u.unfold(axis, size, stride)
        shape = u.shape[2 : 2 + len(axes)]
        windows = u.movedim([*axes], [*range(-len(axes), 0)])
        weights = self.weight.flatten(1).expand(len(u), -1, -1)
        products = torch.baddbmm(
            self.bias[:, None], weights, windows.reshape(len(u), -1, shape.numel())
        )
        return products.unflatten(2, shape)


class Conv1d(ByProduct, nn.Conv1d):
    pass


class Conv2d(ByProduct, nn.Conv2d):
    pass


def convolution(shape, before, after, size=1, **options):
    return (Conv1d if len(shape) == 1 else Conv2d)(before, after, size, **options)


class FourierLayer(nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        self.axes, self.modes = axes_of(shape), 16 if len(shape) == 1 else 6
        kept = (self.modes,) if len(shape) == 1 else (2 * self.modes - 1, self.modes)
        self.weights = nn.Parameter(torch.randn(*kept, width, width, 2) / (4 * width))
        self.local = convolution(shape, width, width)

    def forward(self, u):
        spectrum, modes = torch.fft.rfftn(u, dim=self.axes), self.modes
        if is_square := len(self.axes) == 2:
            spectrum = spectrum.roll(modes - 1, -2)[..., : 2 * modes - 1, :]
        low = spectrum[..., :modes].movedim((0, 1), (-2, -1))
        low = (low @ torch.view_as_complex(self.weights)).movedim((-2, -1), (0, 1))
        if is_square:
            low = nn.functional.pad(low, (0, 0, 0, u.shape[-2] - low.shape[-2])).roll(1 - modes, -2)
        return self.local(u) + torch.fft.irfftn(low, u.shape[2:], dim=self.axes)


def fno(shape):
    width = 12 if len(shape) == 1 else 8
    layers = [layer for _ in range(2) for layer in (FourierLayer(shape, width), nn.GELU())]
    return nn.Sequential(convolution(shape, 1, width), *layers, convolution(shape, width, 1))


def convnet(shape):
    width, size = (16, 7) if len(shape) == 1 else (10, 5)
    return nn.Sequential(
        convolution(shape, 1, width, size),
        nn.GELU(),
        convolution(shape, width, width, size - 2),
        nn.GELU(),
        convolution(shape, width, 1, size - 2),
    )


class UNet(nn.Module):
    def __init__(self, shape, width=10):
        super().__init__()

        def layer(before, after, stride=1):
            return nn.Sequential(convolution(shape, before, after, 5, stride=stride), nn.GELU())

        self.first, self.down = layer(1, width), layer(width, 2 * width, 2)
        self.up = nn.ConvTranspose1d(2 * width, width, 2, 2)
        self.last = nn.Sequential(layer(2 * width, width), convolution(shape, width, 1))

    def forward(self, u):
        fine = self.first(u)
        return self.last(torch.cat([fine, self.up(self.down(fine))], 1))


def mlp(shape, width=160):
    layers = [nn.Linear(shape[0], width), nn.GELU(), nn.Linear(width, width), nn.GELU()]
    return nn.Sequential(*layers, nn.Linear(width, shape[0]))


class Stepper(nn.Module):
    """Predicts the change of the state."""

    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, u):
        return u + 0.3 * self.body(u[:, None])[:, 0]


class Recipe(NamedTuple):
    updates: int
    runs: int
    # The noise on the input, as a share of the data's spread.
    noise: float = 0.0
    # Of each run. Shocks and solitons form only after the first few.
    steps: int = 50


FAMILIES = {"fno": fno, "convnet": convnet, "unet": UNet, "mlp": mlp}
RECIPES = {
    "long": Recipe(3000, 256),
    "brief": Recipe(200, 256),
    "scarce": Recipe(900, 3),
    "noisy": Recipe(1400, 256, noise=0.02),
    "early": Recipe(1000, 256, steps=4),
}


class Surrogate(NamedTuple):
    flow: str
    family: str
    recipe: str
    # "design" or "held out". Nothing in tangentscope was tuned on the second.
    half: str
    seed: int

    @property
    def name(self):
        return f"{self.flow}-{self.family}-{self.recipe}"

    def load(self):
        torch.manual_seed(self.seed)
        net = Stepper(FAMILIES[self.family](FLOWS[self.flow].shape))
        weights = cached(self.name, lambda: train(net, self.flow, RECIPES[self.recipe]))
        net.load_state_dict(weights)
        return net.eval().requires_grad_(False)


def zoo():
    """The halves lie like the squares of a chessboard, so each has every kind of model."""
    every = itertools.product(*map(enumerate, (FLOWS, FAMILIES, RECIPES)))
    return [
        Surrogate(
            flow, family, recipe, "held out" if (i + j + k) % 2 else "design", 16 * i + 4 * j + k
        )
        for (i, flow), (j, family), (k, recipe) in every
        if len(FLOWS[flow].shape) == 1 or (family in ("fno", "convnet") and recipe != "noisy")
    ]


def cached(name, make):
    if not (path := CACHE / f"{name}.pt").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(make(), path)
    return torch.load(path, weights_only=True)


@cache
def runs_of(flow, use):
    """True runs for `training`, for `judging` by tangentscope, and for the `outcomes`."""
    count, steps, seed = {"training": (256, 50, 0), "judging": (16, 50, 1)}.get(use, (16, 50, 2))
    return cached(f"{flow}-{use}", lambda: FLOWS[flow].runs(count, steps, seed))


def train(net, flow, recipe):
    runs = runs_of(flow, "training")[: recipe.runs, : recipe.steps + 1].float()
    batch, spread = 24 if runs.ndim == 3 else 6, runs.std()
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=recipe.updates)
    for _ in range(recipe.updates):
        run, frame = torch.randint(len(runs), (batch,)), torch.randint(runs.shape[1] - 1, (batch,))
        u = runs[run, frame]
        error = net(u + recipe.noise * spread * torch.randn_like(u)) - runs[run, frame + 1]
        optimizer.zero_grad()
        error.flatten(1).norm(dim=1).mean().backward()
        optimizer.step()
        schedule.step()
    return net.state_dict()


if __name__ == "__main__":
    for surrogate in sorted(zoo(), key=lambda each: each.half):
        start = time.process_time()
        surrogate.load()
        print(f"{surrogate.name}: {time.process_time() - start:.1f} s", flush=True)
