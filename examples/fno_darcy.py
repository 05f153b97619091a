"""Train an FNO on Darcy flow, and audit it against a sparse solver.

The map takes a permeability a to the pressure p, where −∇·(a ∇p) = 1 and p = 0 on the walls. It
is no step in time, so the test set is given as `inputs`. Needs the `fno` extra.
"""

import argparse

import numpy as np
import torch
from neuralop.models import FNO
from scipy import fft, sparse
from scipy.sparse.linalg import spsolve

import tangentscope as ts

POINTS = 32
# From the cells to their faces, along one axis and then along both.
JUMP = sparse.eye(POINTS + 1, POINTS) - sparse.eye(POINTS + 1, POINTS, k=-1)
JUMPS = sparse.vstack(
    [sparse.kron(JUMP, np.eye(POINTS)), sparse.kron(np.eye(POINTS), JUMP)]
).tocsr()
JUMPS.eliminate_zeros()


def darcy(a):
    """Finite volumes. A face has the resistance of the half cells on either side of it."""
    conductance = 2 / (abs(JUMPS) @ (1 / np.asarray(a, float).ravel()))
    matrix = JUMPS.T @ sparse.diags(conductance) @ JUMPS
    return spsolve(matrix.tocsc(), np.full(POINTS**2, 1 / POINTS**2)).reshape(POINTS, POINTS)


def permeabilities(seed, count):
    """12 where a smooth random field is positive, and 3 elsewhere, as in the usual benchmark."""
    squares = (np.pi * np.arange(POINTS)) ** 2
    modes = np.random.default_rng(seed).standard_normal((count, POINTS, POINTS))
    modes /= squares[:, None] + squares + 9
    modes[:, 0, 0] = 0
    return np.where(fft.idctn(modes, axes=(1, 2), norm="ortho") > 0, 12.0, 3.0)


def train(steps):
    torch.manual_seed(0)
    a = permeabilities(0, min(1000, 4 * steps))
    pressures = np.array([darcy(field) for field in a])
    inputs = torch.tensor(a).float()[:, None]
    targets = torch.tensor(pressures).float()[:, None]
    centre, scale = targets.mean(), targets.std()
    fno = FNO((12, 12), 1, 1, hidden_channels=16, n_layers=3)

    def predict(a):
        return centre + scale * fno((a - 7.5) / 4.5)

    optimizer = torch.optim.Adam(fno.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (8,))
        optimizer.zero_grad()
        ((predict(inputs[batch]) - targets[batch]) / scale).square().mean().sqrt().backward()
        optimizer.step()
        schedule.step()
    return predict


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--inputs", type=int, default=8)
    options = parser.parse_args()
    predict = train(options.steps)
    model = ts.FixedOperator(lambda a: predict(a[None, None])[0, 0], name="fno")
    report = ts.audit(model, truth=darcy, inputs=permeabilities(1, options.inputs), basis="cosine")
    print(report, report.scalars(), sep="\n")
    report.figure().savefig("fno_darcy.png", dpi=80)
