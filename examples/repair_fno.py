"""Repair an FNO for Burgers' equation, beside a control that gets the same time on outputs alone.

Needs the `fno` extra.
"""

import argparse
import sys

import numpy as np
import pandas
import torch
from neuralop.models import FNO

import tangentscope as ts

SETUP = {"c": 0.01, "horizon": 0.05}
POINTS = 64


def train(states, steps, seed):
    torch.manual_seed(seed)
    solved = ts.get_equation("burgers").solve(states, SETUP["c"], SETUP["horizon"]).states
    inputs = torch.tensor(states).float()[:, None]
    targets = torch.tensor(solved).float()[:, None]
    fno = FNO((32,), 1, 1, hidden_channels=16, n_layers=3, positional_embedding=None)
    optimizer = torch.optim.Adam(fno.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (32,))
        optimizer.zero_grad()
        (fno(inputs[batch]) - targets[batch]).square().mean(-1).sqrt().mean().backward()
        optimizer.step()
        schedule.step()
    return fno


def scores(fno, states, steps):
    model = ts.FixedOperator(lambda u: fno(u[None, None]))
    learned, true = ts.jacobians(model, "burgers", base=states[0], **SETUP)
    metrics = ts.audit(model, "burgers", states=states, **SETUP).metrics
    run = ts.rollout(model, "burgers", states=states, steps=steps, **SETUP)
    return {
        "prediction": metrics.prediction_error,
        "map": metrics.map_error,
        "whole Jacobian": np.linalg.norm(learned - true) / np.linalg.norm(true),
        "valid_steps": run.summary["valid_steps"],
        **ts.adjoint(model, "burgers", states=states, steps=steps, **SETUP).summary,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument(
        "--minutes", type=float, default=0.5, help="for the repair, and for its control"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--run", type=int, default=30, help="steps of a rollout or an adjoint")
    options = parser.parse_args()
    test_u = ts.random_states(100, 2, POINTS, bandwidth=8)
    rows = {}
    for seed in range(options.seeds):
        train_u = ts.random_states(seed, min(1000, options.steps), POINTS, bandwidth=8)
        fno = train(train_u, options.steps, seed)
        rows["plain", seed] = scores(fno, test_u, options.run)
        fields = {"states": train_u, "minutes": 2 * options.minutes, "seed": seed}
        better = ts.repair(fno, "burgers", control=True, free_steps=100, **fields, **SETUP)
        print(better, file=sys.stderr)
        for name, tuned in {"control": better.control, "repaired": better}.items():
            rows[name, seed] = scores(tuned.model, test_u, options.run)
    print(pandas.DataFrame(rows).T.sort_index().to_string(float_format="%.4f"))
