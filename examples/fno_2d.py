"""Train a 2-D FNO on decaying turbulence, and audit it against exponax, a solver in JAX.

Needs the `fno` extra, and `exponax`.
"""

import argparse

import exponax
import jax
import numpy as np
import torch
from neuralop.models import FNO

import tangentscope as ts

POINTS, HORIZON = 32, 0.25
stepper = exponax.stepper.NavierStokesVorticity(2, 2 * np.pi, POINTS, HORIZON / 8, diffusivity=0.03)


def solver(w):
    return exponax.repeat(stepper, 8)(w[None])[0]


def vorticities(seed, count):
    """Random flows that have run for one step, and so have a flow's own spectrum."""
    draw = exponax.ic.RandomTruncatedFourierSeries(2, cutoff=4, std_one=True)
    keys = jax.random.split(jax.random.key(seed), count)
    return np.array(jax.vmap(lambda key: solver(2 * draw(POINTS, key=key)[0]))(keys))


def train(steps):
    torch.manual_seed(0)
    w = vorticities(0, min(2000, 4 * steps))
    inputs = torch.tensor(w)[:, None]
    targets = torch.tensor(np.array(jax.vmap(solver)(w)))[:, None]
    fno = FNO((16, 16), 1, 1, hidden_channels=16, n_layers=3, positional_embedding=None)
    optimizer = torch.optim.Adam(fno.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (8,))
        optimizer.zero_grad()
        (inputs[batch] + fno(inputs[batch]) - targets[batch]).square().mean().sqrt().backward()
        optimizer.step()
        schedule.step()
    return fno


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--states", type=int, default=8)
    options = parser.parse_args()
    fno = train(options.steps)
    model = ts.FixedOperator(lambda w: w + fno(w[None, None])[0, 0], name="fno")
    setup = {
        "truth": solver,
        "states": vorticities(1, options.states),
        "length": 2 * np.pi,
        "horizon": HORIZON,
    }
    report = ts.audit(model, **setup)
    print(report, report.scalars(), sep="\n")
    print("The truth was differentiated by", report.truth_differentiation.method)
    print(ts.rollout(model, **setup, steps=min(40, options.steps // 10)))
    report.figure().savefig("fno_2d.png", dpi=80)
