"""What the tangent loss adds to a training step, once the true tangents are kept."""

import torch

import tangentscope as ts

from .surrogate_nets import Stepper, fno
from .timing import median_seconds


def run():
    model, loss = Stepper(fno(64)), ts.TangentLoss("burgers", horizon=0.02)
    u = torch.tensor(ts.random_states(0, 64, 64)).float()

    def plain():
        model(u).square().mean().backward()

    def with_tangents():
        (model(u).square().mean() + loss(model, u)).backward()

    for _ in range(3):
        with_tangents()
    ratio = median_seconds(with_tangents, 40) / median_seconds(plain, 40)
    yield "An FNO's step with `TangentLoss`, against a plain one", f"{ratio:.1f}×", "3×", ratio <= 3
