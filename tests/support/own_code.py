"""A user's solver and model with two channels on a plane, for commands and services to import."""

import torch

import tangentscope

OPTIONS = ("--truth", "waves=own_code:solver", "--model", "lossy=own_code:make")


def solver(u):
    return torch.stack([u[0].roll(1, 0) + 0.1 * u[1], u[1].roll(2, 1)])


def make():
    return tangentscope.FixedOperator(lambda u: 0.98 * solver(u), n=(8, 12), channels=2)


def total(u):
    return u.sum()


def trainable():
    torch.manual_seed(0)
    return tangentscope.FixedOperator(torch.nn.Linear(16, 16), n=16)


def halve(u):
    return u / 2


def short_lived():
    """Exact for `halve`, until the state has decayed. Then it gives NaN."""
    return tangentscope.FixedOperator(lambda u: u / 2 + 0 * (u.std() - 0.01).sqrt())
