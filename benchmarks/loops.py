"""Runs and audits of an FNO, beside the plain torch that a user would write instead.

The FNO is neuraloperator's, with random weights, of width 16 or 8 on 64 points and of width 64 on
64 × 64. The truth is a shift, which costs almost nothing, or a short torch solver. Each figure is
a median on both cores, in turns with the plain torch: of 9 rounds, or of 41 for the short ones.
"""

import warnings

import numpy as np
import torch
from neuralop.models import FNO

import tangentscope as ts

from .timing import medians_in_turns


def shift(u):
    return u.roll(3, -1)


def fno(points, width):
    torch.manual_seed(0)
    net = FNO((16,) * len(points), 1, 1, width).eval().requires_grad_(False)
    basis = ts.Basis.on(ts.Grid(points))
    weights = np.random.default_rng(0).standard_normal((16, len(basis))) * (basis.shells <= 6)
    return net, torch.tensor(basis.states(weights)).float()


def pushed(net, state, directions):
    def one(u):
        return net(u[None, None])[0, 0]

    return torch.vmap(lambda d: torch.func.jvp(one, (state,), (d,)))(directions)


def errors_of_a_run():
    net, states = fno((64,), 16)

    def plain():
        own = true = states
        for _ in range(50):
            own, true = net(own[:, None])[:, 0], shift(true)
            ((own - true).norm(dim=1) / true.norm(dim=1)).mean().item()

    return plain, lambda: ts.rollout(
        model=ts.FixedOperator(net), truth=shift, states=states, tangents=False
    )


def run_with_tangents():
    net, states = fno((64, 64), 64)

    def plain():
        state, directions = states[0], states[1:5]
        for _ in range(20):
            state, directions = pushed(net, state, directions)
            state = state[0]

    return plain, lambda: ts.rollout(
        model=ts.FixedOperator(net), truth=shift, base=states[0], steps=20
    )


def large_audit():
    net, states = fno((64, 64), 64)

    def plain():
        for directions in torch.randn(129, 64, 64).split(4):
            pushed(net, states[0], directions)

    return plain, lambda: ts.audit(model=ts.FixedOperator(net), truth=shift, base=states[0])


def burgers(u):
    """A torch solver of ten explicit steps."""
    for _ in range(10):
        left, right = u.roll(1, -1), u.roll(-1, -1)
        u = u - 0.01 * u * (right - left) + 0.2 * (left - 2 * u + right)
    return u


class TinyFNO(torch.nn.Module):
    """Two Fourier layers. neuraloperator's write in place, which `vmap(jacfwd)` refuses."""

    def __init__(self, width=8, modes=12):
        super().__init__()
        self.lift, self.project = torch.nn.Linear(1, width), torch.nn.Linear(width, 1)
        self.mixes = torch.nn.Parameter(torch.randn(2, modes, width, width, 2) / width)

    def forward(self, u):
        x = self.lift(u[..., None])
        for mix in torch.view_as_complex(self.mixes):
            waves = torch.fft.rfft(x, dim=-2)[..., : len(mix), :]
            waves = torch.einsum("...ki,kio->...ko", waves, mix)
            x = torch.nn.functional.gelu(x + torch.fft.irfft(waves, u.shape[-1], dim=-2))
        return u + self.project(x)[..., 0]


def small_audits():
    net, states = TinyFNO().requires_grad_(False), fno((64,), 8)[1]

    def plain():
        for step, stack in ((net, states), (burgers, states.double())):
            torch.linalg.eigvals(torch.vmap(torch.func.jacfwd(step))(stack))

    return plain, lambda: ts.audit(model=ts.FixedOperator(net), truth=burgers, states=states)


def card_from_data():
    net, states = fno((64,), 16)
    runs = torch.stack([states.roll(3 * step, -1) for step in range(51)], dim=1)

    def bounded(u):
        return shift(u) + 0.01 * (net(u) - u)

    def plain():
        own = states[:, None]
        for step in range(1, 51):
            own = bounded(own)
            (own[:, 0] - runs[:, step]).norm(dim=1).mean().item()
        own = states[:, None]
        for _ in range(1000):
            own = bounded(own)
            own.abs().max().item()
        for state in states:
            torch.linalg.eigvals(torch.func.jacfwd(lambda u: bounded(u[None, None])[0, 0])(state))
        for state in states[:8]:
            own = start = state[None, None].clone().requires_grad_()
            for _ in range(10):
                own = bounded(own)
            torch.autograd.grad(own.square().sum(), start)

    return plain, lambda: ts.assess(bounded, data=runs)


def run():
    warnings.filterwarnings("ignore", "There is a performance drop")
    for what, case, rounds, target in (
        ("Errors of 16 runs of a small FNO, against a batched loop", errors_of_a_run, 41, 1.2),
        ("A run with 4 tangents on 64², against vmap(jvp)", run_with_tangents, 9, 1.2),
        ("An audit on 64², against vmap(jvp) of 129 directions", large_audit, 9, 1.3),
        ("An audit of 16 small states, against vmap(jacfwd) and eigenvalues", small_audits, 41, 2),
        ("A card of a small FNO from data, against plain loops", card_from_data, 9, 1.3),
    ):
        plain, ours = medians_in_turns(case(), rounds)
        ratio = ours / plain
        yield (
            what,
            f"{ours:.2g} s against {plain:.2g} s: {ratio:.2f}×",
            f"{target}×",
            ratio <= target,
        )
