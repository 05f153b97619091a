"""Train a Fourier neural operator on Burgers at one viscosity, and audit it beside the ICON.

Needs the `fno` extra.
"""

import argparse

import torch
from neuralop.models import FNO

import tangentscope as ts

VISCOSITY, POINTS, BATCH = 0.02, 100, 32


def train(steps):
    torch.manual_seed(0)
    burgers = ts.get_equation("burgers")
    count = min(4000, 4 * steps)
    u = ts.random_states(0, count, POINTS, bandwidth=16, amplitude=0.7)
    v = burgers.solve(u, VISCOSITY, burgers.horizon).states
    inputs = torch.tensor(u).float()[:, None]
    targets = torch.tensor(v).float()[:, None]

    fno = FNO((32,), in_channels=1, out_channels=1, hidden_channels=32, positional_embedding=None)
    optimizer = torch.optim.Adam(fno.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(count, (BATCH,))
        optimizer.zero_grad()
        (fno(inputs[batch]) - targets[batch]).square().mean(-1).sqrt().mean().backward()
        optimizer.step()
        schedule.step()
    return fno


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    fno = train(parser.parse_args().steps)
    operator = ts.FixedOperator(lambda u: fno(u[None, None]), name="fno", bandwidth=16)

    print("model    base        map error  prediction error  trusted modes")
    for model in (operator, "burgers"):  # the second is the bundled ICON
        for base in ("smooth", "near_shock"):
            report = ts.audit(model, "burgers", c=VISCOSITY, base=base)
            metrics = report.metrics
            print(
                f"{report.model.name:8} {base:10} {metrics.map_error:10.2%} "
                f"{metrics.prediction_error:17.2%} {metrics.trusted_modes:14}"
            )
    report = ts.audit(operator, "burgers", c=VISCOSITY)
    print(report, f"Differentiated by {report.differentiation.method}", sep="\n")
