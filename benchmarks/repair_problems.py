"""Small FNOs that were trained on outputs alone, each with its solver and its states."""

import numpy as np
import torch
from scipy import fft
from scipy.linalg import solveh_banded
from torch import nn

from .surrogate_flows import FLOWS
from .surrogate_nets import FourierLayer, Recipe, Stepper, cached, convolution, fno, runs_of, train

CELLS = 12


def darcy(m):
    """−∇·(exp(m) ∇p) = 1 with p = 0 on the walls, by finite volumes: a black box in NumPy."""
    resistance = np.zeros((CELLS + 2, CELLS + 2))
    resistance[1:-1, 1:-1] = np.exp(-np.asarray(m, float))
    across = 2 / (resistance[1:-1, 1:] + resistance[1:-1, :-1])
    down = 2 / (resistance[1:, 1:-1] + resistance[:-1, 1:-1])
    bands = np.zeros((CELLS + 1, CELLS, CELLS))
    bands[0] = across[:, 1:] + across[:, :-1] + down[1:] + down[:-1]
    bands[1, :, :-1], bands[CELLS, :-1] = -across[:, 1:-1], -down[1:-1]
    source = np.full(CELLS**2, 1 / CELLS**2)
    return solveh_banded(bands.reshape(CELLS + 1, -1), source, lower=True).reshape(CELLS, CELLS)


def log_permeabilities(count, phases):
    """A smooth random field. Or two phases: a permeability of 2 where it is positive, else 1/2."""
    squares = (np.pi * np.arange(CELLS)) ** 2
    modes = np.random.default_rng(0).standard_normal((count, CELLS, CELLS))
    modes /= squares[:, None] + squares + 9
    modes[:, 0, 0] = 0
    field = fft.idctn(modes, axes=(1, 2), norm="ortho")
    return np.log(2) * np.sign(field) if phases else 0.5 * field / field.std()


def fourier_layer(shape, width, modes):
    layer = FourierLayer(shape, width)
    kept = (modes,) if len(shape) == 1 else (2 * modes - 1, modes)
    layer.modes = modes
    layer.weights = nn.Parameter(torch.randn(*kept, width, width, 2) / (4 * width))
    return layer


class Fno(nn.Module):
    """It predicts the next state itself, and not its change."""

    def __init__(self, shape, width, layers, modes, inputs=1):
        super().__init__()
        body = [
            part for _ in range(layers) for part in (fourier_layer(shape, width, modes), nn.GELU())
        ]
        ends = convolution(shape, inputs, width), convolution(shape, width, 1)
        self.body = nn.Sequential(ends[0], *body, ends[1])

    def forward(self, u):
        return self.body(u[:, None])[:, 0]


class DarcyFno(Fno):
    """The domain is padded, since it is not periodic."""

    def __init__(self):
        super().__init__((CELLS + 2,) * 2, width=10, layers=3, modes=CELLS // 2 + 1, inputs=2)

    def forward(self, m):
        padded = nn.functional.pad(torch.stack([2 * m, torch.ones_like(m)], 1), (0, 2, 0, 2))
        return 0.04 + 0.025 * self.body(padded)[:, 0, :CELLS, :CELLS]


def train_on_darcy(net, inputs, updates=1200):
    a, p = (torch.tensor(each).float() for each in (inputs, np.array([*map(darcy, inputs)])))
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=updates)
    for _ in range(updates):
        batch = torch.randint(len(a), (8,))
        optimizer.zero_grad()
        ((net(a[batch]) - p[batch]) / p.std()).square().mean().sqrt().backward()
        optimizer.step()
        schedule.step()
    return net.state_dict()


def problem(name, seed):
    """The model, and the other arguments of `repair`."""
    torch.manual_seed(seed)
    if name.startswith("darcy"):
        inputs = log_permeabilities(300, phases=name == "darcy-phases")
        net, fields = DarcyFno(), {"truth": darcy, "inputs": inputs}
        weights = cached(f"repair-{name}-{seed}", lambda: train_on_darcy(net, inputs))
    else:
        runs, flow = runs_of(name, "training"), FLOWS[name]
        # Burgers is repaired on first frames alone, which have no shocks yet.
        states = runs[:, ::25].flatten(0, 1) if name == "ks" else runs[:, 0]
        net = Fno(flow.shape, 16, 2, 22) if name == "ks" else Stepper(fno(flow.shape))
        fields = {"truth": flow.step, "states": states.numpy()}
        weights = cached(f"repair-{name}-{seed}", lambda: train(net, name, Recipe(2000, 256)))
    net.load_state_dict(weights)
    return net.eval(), fields
