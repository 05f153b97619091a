"""Runs and audits of an FNO, beside the plain torch that a user would write instead.

The FNO is neuraloperator's, with random weights, of width 16 on 64 points and of width 64 on 64 ×
64. The truth is a shift, which costs almost nothing. Each figure is the median of five on both
cores, in turns with the plain torch. The assessment is timed once.
"""

import warnings

import numpy as np
import torch
from neuralop.models import FNO

import tangentscope as ts

from .timing import median_seconds, medians_in_turns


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


def small_audits():
    net, states = fno((64,), 16)

    def plain():
        for state in states:
            torch.linalg.eigvals(pushed(net, state, torch.eye(64))[1])

    return plain, lambda: ts.audit(model=ts.FixedOperator(net), truth=shift, states=states)


def run():
    warnings.filterwarnings("ignore", "There is a performance drop")
    for what, case, target in (
        ("Errors of 16 runs of a small FNO, against a batched loop", errors_of_a_run, 1.5),
        ("A run with 4 tangents on 64², against vmap(jvp)", run_with_tangents, 1.2),
        ("An audit on 64², against vmap(jvp) of 129 directions", large_audit, 1.3),
        ("An audit of 16 small states, against their Jacobians and eigenvalues", small_audits, 2),
    ):
        plain, ours = medians_in_turns(case(), 5)
        ratio = ours / plain
        yield (
            what,
            f"{ours:.2g} s against {plain:.2g} s: {ratio:.1f}×",
            f"{target}×",
            ratio <= target,
        )
    net, states = fno((64,), 16)
    taken = median_seconds(lambda: ts.assess(net, truth=shift, states=states), 1)
    yield "An assessment of that small FNO, on 16 states", f"{taken:.1f} s", "10 s", taken < 10
