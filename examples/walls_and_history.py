"""Audit a model with two channels and two past frames, in a box with walls.

The fields are an activator and an inhibitor (FitzHugh–Nagumo), in very different units. Nothing
flows through the walls, so the basis is `cosine`.
"""

import argparse

import torch
from torch import nn

import tangentscope as ts

SHAPE = (24, 16)
UNITS = torch.tensor([1.0, 1000.0])[:, None, None]
DIFFUSION = torch.tensor([0.05, 0.2])[:, None, None]


def solver(state):
    """Works on one state of shape (2, 24, 16), or on a batch."""
    fields = state / UNITS
    for _ in range(5):
        padded = nn.functional.pad(fields, (1, 1, 1, 1), mode="replicate")
        around = padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1]
        around = around + padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]
        u, v = fields.unbind(-3)
        reaction = torch.stack([u - u**3 - v, 0.5 * (u - v)], -3)
        fields = fields + DIFFUSION * (around - 4 * fields) + 0.05 * reaction
    return fields * UNITS


class Stepper(nn.Module):
    """Takes frames of shape (batch, 2 frames, 2 channels, 24, 16)."""

    def __init__(self):
        super().__init__()
        sizes = [(4, 24), (24, 24), (24, 2)]
        layers = [nn.Conv2d(a, b, 3, padding=1, padding_mode="replicate") for a, b in sizes]
        self.body = nn.Sequential(layers[0], nn.GELU(), layers[1], nn.GELU(), layers[2])

    def forward(self, frames):
        return frames[:, -1] + self.body((frames / UNITS).flatten(1, 2)) * UNITS


def random_states(count):
    coarse = 0.6 * torch.randn(count, 2, 6, 4)
    return nn.functional.interpolate(coarse, SHAPE, mode="bicubic") * UNITS


def train(steps):
    model = Stepper()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(steps):
        first = random_states(8)
        second = solver(first)
        error = (model(torch.stack([first, second], 1)) - solver(second)) / UNITS
        optimizer.zero_grad()
        error.square().mean().sqrt().backward()
        optimizer.step()
        schedule.step()
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--states", type=int, default=8)
    options = parser.parse_args()
    torch.manual_seed(0)
    net = train(options.steps)
    model = ts.FixedOperator(lambda frames: net(frames[None]), history=2, name="cnn")
    setup = {
        "truth": solver,
        "states": random_states(options.states),
        "channels": 2,
        "basis": "cosine",
    }
    report = ts.audit(model, **setup)
    print(report, report.scalars(), sep="\n")
    print("Error from channel to channel:", report.channels.error)
    print(ts.rollout(model, **setup, steps=min(100, options.steps // 10)))
    report.figure().savefig("walls_and_history.png", dpi=80)
