"""What the tangent loss adds to a training step, once the true tangents are kept.

Each figure is the median of 40 forward and backward passes on 64 states.
"""

import torch
from neuralop.models import FNO

import tangentscope as ts

from .surrogate_nets import Stepper
from .timing import median_seconds


def run():
    fno = FNO((24,), 1, 1, hidden_channels=16, n_layers=3, positional_embedding=None)
    model, loss = Stepper(fno), ts.TangentLoss("burgers", horizon=0.02)
    u = torch.tensor(ts.random_states(0, 64, 64)).float()

    def plain():
        model(u).square().mean().backward()

    def with_tangents():
        (model(u).square().mean() + loss(model, u)).backward()

    for _ in range(16):  # until each state has its whole Jacobian
        with_tangents()
    ratio = median_seconds(with_tangents, 40) / median_seconds(plain, 40)
    yield "An FNO's step with `TangentLoss`, against a plain one", f"{ratio:.1f}×", "3×", ratio <= 3
