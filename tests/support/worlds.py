"""Small worlds whose true step is known, and ways to spoil that step."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

import tangentscope as ts

X = np.arange(32) / 32
LAT, LON = np.linspace(-78.75, 78.75, 8), np.arange(16) * 22.5


def waves(rng, *shape):
    """Smooth periodic lines with a zero mean, along the last axis."""
    x = np.arange(shape[-1]) * 2 * np.pi / shape[-1]
    sizes, phases = rng.normal(size=(4, *shape[:-1], 1)), rng.uniform(0, 7, (4, *shape[:-1], 1))
    return sum(sizes[k] * np.cos((k + 1) * x + phases[k]) / (k + 1) for k in range(4))


def moved(u, cells=1.0):
    """Along the last axis, by any number of cells."""
    n = u.shape[-1]
    k = torch.arange(n // 2 + 1, dtype=torch.float64) % (n // 2)
    turn = torch.exp(-2j * np.pi * k * cells / n)
    return torch.fft.irfft(torch.fft.rfft(u.double()) * turn, n)


def follow(step, first, steps, **series):
    frames = [torch.as_tensor(first)]
    for t in range(steps):
        frames.append(step(frames[-1], **{k: torch.as_tensor(v[:, t]) for k, v in series.items()}))
    return torch.stack(frames, 1).numpy()


@dataclass
class World:
    """`step(u, speed=1)` is the truth. A speed of −1 moves its waves backwards."""

    step: Callable
    first: np.ndarray
    steps: int = 60
    forcing: np.ndarray | None = None
    # The noise of the observations, and further arguments of `assess`.
    noise: float = 0.0
    given: dict = field(default_factory=dict)
    conserves_means: bool = True
    # Each point's values are as unrelated from step to step as noise is.
    is_white: bool = False

    def runs(self, rng):
        torch.manual_seed(int(rng.integers(2**31)))
        series = {} if self.forcing is None else {"f": self.forcing}
        runs = follow(self.step, self.first, self.steps, **series)
        return runs + self.noise * rng.normal(size=runs.shape)


def _about(pattern, gain=1.0):
    """Waves that travel on top of a fixed pattern."""
    pattern = torch.as_tensor(pattern)
    return lambda u, speed=1: pattern + gain * moved(u - pattern, speed)


def climate(rng):
    pattern = 288 + 20 * np.cos(2 * np.pi * X)
    return World(_about(pattern), pattern + waves(rng, 16, 32))


def levels(rng):
    return World(_about(0.0), np.linspace(10, 100, 16)[:, None] + waves(rng, 16, 32))


def sizes(rng):
    return World(_about(0.0), np.geomspace(0.1, 10, 16)[:, None] * waves(rng, 16, 32))


def decay(rng):
    return World(_about(0.0, 0.97), waves(rng, 16, 32))


def slow_decay(rng):
    return World(_about(0.0, 0.998), waves(rng, 16, 32))


def growth(rng):
    return World(_about(0.0, 1.03), waves(rng, 16, 32))


def warming(rng):
    step = _about(0.0)
    return World(
        lambda u, speed=1: step(u, speed) + 0.03,
        280 + waves(rng, 16, 32),
        conserves_means=False,
    )


def forcing(rng):
    times = np.arange(150)[:, None] + rng.uniform(0, 60, (8, 1, 1))
    push = np.cos(0.2 * times) * np.sin(2 * np.pi * X)
    step = _about(0.0, 0.98)
    return World(lambda u, f, speed=1: step(u, speed) + 0.1 * f, waves(rng, 8, 32), forcing=push)


def random(rng):
    def step(u, speed=1):
        return 0.95 * moved(u, 5 * speed) + 0.0975**0.5 * torch.randn(u.shape).double()

    return World(step, rng.normal(size=(16, 32)), conserves_means=False, is_white=True)


def observed(rng):
    return World(_about(0.0), waves(rng, 16, 32), noise=0.03, conserves_means=False)


def shocks(rng):
    def step(u, speed=1):
        flux = speed * u**2 / 2
        return (
            (u.roll(1, -1) + u.roll(-1, -1)) / 4
            + u / 2
            - (flux.roll(-1, -1) - flux.roll(1, -1)) / 4
        )

    return World(step, 1 + 0.15 * waves(rng, 16, 32))


def walls(rng):
    inside = torch.as_tensor((np.arange(32) > 0) & (np.arange(32) < 31))

    def step(u, speed=1):
        change = 0.2 * (u.roll(1, -1) + u.roll(-1, -1) - 2 * u)
        return u + inside * (change - 0.2 * speed * (u.roll(-1, -1) - u.roll(1, -1)))

    first = 300 + 2 * X + waves(rng, 16, 32) * np.sin(np.pi * X * 32 / 31)
    return World(step, first, given={"basis": "cosine"}, conserves_means=False)


def one_record(rng):
    return World(_about(0.0), waves(rng, 1, 32), steps=799)


def short_runs(rng):
    return World(_about(0.0), waves(rng, 16, 32), steps=3)


def channels(rng):
    pattern, units = np.array([[1e5], [0.0]]), np.array([[1e3], [1e-3]])
    return World(_about(pattern), pattern + units * waves(rng, 8, 2, 32), given={"channels": 2})


def plane(rng):
    pattern = 10 * np.linspace(0, 1, 8)[:, None]
    return World(_about(pattern), pattern + waves(rng, 8, 8, 16))


def sphere(rng):
    cos = np.cos(np.radians(LAT))[:, None]
    pattern = 250 + 50 * cos**2
    first = pattern + cos * waves(rng, 8, 8, 16)
    return World(_about(pattern), first, given={"space": ts.Sphere(LAT, LON)})


def masked(rng):
    ocean = np.ones((2, 8, 16), dtype=bool)
    ocean[0, :1], ocean[1, :3] = False, False
    first = np.where(ocean, 10 + waves(rng, 8, 2, 8, 16), np.nan)
    return World(_about(10.0), first, given={"space": ts.Sphere(LAT, LON, mask=ocean)})


def mesh(rng):
    """Three rings of 16 nodes, around which the waves travel."""
    radii, angles = np.repeat([1, 1.3, 2], 16), np.tile(np.arange(16) * np.pi / 8, 3)
    inner = np.arange(32)
    beside = inner - inner % 16 + (inner + 1) % 16
    cells = np.r_[np.c_[inner, beside, inner + 16], np.c_[beside, beside + 16, inner + 16]]
    space = ts.Mesh(np.c_[radii * np.cos(angles), radii * np.sin(angles)], cells)

    def step(u, speed=1):
        return moved(u.reshape(*u.shape[:-1], 3, 16), speed).reshape(u.shape)

    return World(step, 5 * radii + waves(rng, 8, 3, 16).reshape(8, 48), given={"space": space})


WORLDS = [
    *(climate, levels, sizes, decay, slow_decay, growth, warming, forcing, random, observed),
    *(shocks, walls, one_record, short_runs, channels, plane, sphere, masked, mesh),
]


def models_of(world, runs):
    """The truth and its spoiled versions. Each is told its run's number, and any forcing."""
    mean_map = torch.as_tensor(runs.mean(axis=(0, 1)))
    motion = torch.as_tensor(runs.std(axis=1).mean(axis=(0, -1))[..., None])
    step = world.step

    def but_one_run(u, run, **f):
        is_frozen = (torch.as_tensor(run) == len(runs) // 2).reshape(-1, *[1] * mean_map.ndim)
        return torch.where(is_frozen, u, step(u, **f)).reshape(u.shape)

    def but_one_channel(u, run, **f):
        is_frozen = (torch.arange(2) == 1).reshape(2, *[1] * (mean_map.ndim - 1))
        return torch.where(is_frozen, u, step(u, **f))

    models = {
        "exact": lambda u, run, **f: step(u, **f),
        "frozen": lambda u, run, **f: u + 0,
        "mean map": lambda u, run, **f: mean_map + 0 * u,
        "noise": lambda u, run, **f: mean_map + motion * torch.randn(u.shape) + 0 * u,
        "backwards": lambda u, run, **f: step(u, speed=-1, **f),
        "too slow": lambda u, run, **f: step(u, speed=0.5, **f),
        "damped": lambda u, run, **f: mean_map + 0.7 * (step(u, **f) - mean_map),
        "drifting": lambda u, run, **f: step(u, **f) + 0.5 * motion,
        "one run": but_one_run,
    }
    return models | ({"one channel": but_one_channel} if runs.shape[2] == 2 else {})


def card_of(world, runs, model, *, solver=False, free_steps=200):
    inputs = {"run": np.arange(len(runs))}
    if world.forcing is not None:
        inputs["f"] = world.forcing
    truth = {"data": runs}
    if solver:
        truth = {"truth": lambda u, run: world.step(u), "states": world.first}
    return ts.assess(model, inputs=inputs, free_steps=free_steps, **truth, **world.given)


def right_grades(world, name, *, solver=False):
    """For each use, the grades that are beyond dispute. A use that is left out may have any."""
    unblamed, bad = {"good", None}, {"fair", "poor"}
    if name == "exact":
        is_sure = not world.noise
        every = dict.fromkeys(("stability", "statistics", "physics", "gradients"), unblamed)
        sure = ["forecast"] * is_sure + ["gradients"] * solver
        return {"forecast": unblamed} | every | {use: {"good"} for use in sure}
    right = {"forecast": bad if name == "one run" else {"poor"}}
    if name in ("frozen", "mean map", "one channel"):
        right |= {"statistics": {"poor"}, "stability": unblamed}
    if name not in ("drifting", "one run"):
        right["gradients"] = bad if solver else {None}
    if name == "noise" and not world.is_white:
        right["statistics"] = bad
    if name == "drifting" and world.conserves_means:
        right["physics"] = {"poor"}
    if name in ("frozen", "backwards", "too slow") and world.conserves_means:
        right["physics"] = unblamed
    return right
