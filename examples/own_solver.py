"""Audit your model against your solver over your test set, from inside the training loop.

The tangent error shows beside the loss: `tensorboard --logdir runs`. Needs `tensorboard`.
"""

import argparse

import numpy as np
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

import tangentscope as ts

POINTS = 64


def solver(u):
    """Ten explicit steps of a reaction–diffusion equation, in NumPy."""
    for _ in range(10):
        u = u + 0.2 * (np.roll(u, 1, -1) - 2 * u + np.roll(u, -1, -1)) + 0.02 * (u - u**3)
    return u


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    train_u, test_u = np.split(ts.random_states(0, 520, POINTS, bandwidth=8), [512])
    inputs = torch.tensor(train_u).float()[:, None]
    targets = torch.tensor(solver(train_u)).float()[:, None]
    net = nn.Sequential(
        nn.Conv1d(1, 16, 9, padding=4, padding_mode="circular"),
        nn.Tanh(),
        nn.Conv1d(16, 1, 9, padding=4, padding_mode="circular"),
    )
    model = ts.FixedOperator(lambda u: net(u[None, None]), name="cnn")
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)

    with SummaryWriter("runs") as writer:
        for step in range(1, steps + 1):
            batch = torch.randint(len(inputs), (32,))
            loss = nn.functional.mse_loss(net(inputs[batch]), targets[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            writer.add_scalar("loss", loss.item(), step)
            if step % (steps // 5) == 0:
                report = ts.audit(model, truth=solver, states=test_u)
                for name, value in report.scalars().items():
                    writer.add_scalar(f"audit/{name}", value, step)
        writer.add_figure("audit", report.figure(), steps)
    print(report)
    print(ts.rollout(model, truth=solver, states=test_u, steps=steps // 20))
