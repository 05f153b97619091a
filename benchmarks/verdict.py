"""Which one-step metric ranks varied surrogates as their error after 20 steps does?

`python -m benchmarks.verdict` prints each surrogate too.
"""

from collections import Counter

import numpy as np
import pandas
import torch

import tangentscope as ts

from .surrogate_nets import UNet, fno, mlp, trained

POINTS, STEPS, TARGET = 64, 20, 0.85
# The parameter, the length and the horizon.
SETUPS = {"burgers": (0.01, 1.0, 0.02), "kuramoto_sivashinsky": (1.0, 22.0, 0.5)}
# The family, its training pairs, its steps, and the gain added to modes that the data lacks.
SURROGATES = {
    "FNO, good": (fno, 4000, 2000, 0),
    "FNO, undertrained": (fno, 4000, 120, 0),
    "FNO, overfitted": (fno, 12, 800, 0),
    "FNO, unstable": (fno, 4000, 800, 0.5),
    "U-Net, good": (UNet, 4000, 2000, 0),
    "U-Net, undertrained": (UNet, 4000, 120, 0),
    "U-Net, overfitted": (UNet, 4, 800, 0),
    "U-Net, unstable": (UNet, 4000, 800, 1.0),
    "MLP, good": (mlp, 4000, 4000, 0),
    "MLP, overfitted": (mlp, 100, 1500, 0),
}
METRICS = ("tangent_error", "compounded_error", "prediction_error", "map_error", "gain_error")
METRICS += ("excess_growth",)


def pairs(name, count, seed):
    """From the first 20 steps of runs, in random order."""
    (eta, length, horizon), rng = SETUPS[name], np.random.default_rng(seed)
    equation, grid = ts.get_equation(name), ts.Grid(POINTS, length)
    solver = equation.operator(grid, eta, horizon)
    run = [equation.draw_states(rng, -(-count // STEPS), grid, eta, 8)]
    for _ in range(STEPS):
        run.append(solver(run[-1]))
    order = rng.permutation(STEPS * len(run[0]))[:count]
    return [np.concatenate(part)[order] for part in (run[:-1], run[1:])]


def measure():
    rows = []
    for name, (eta, length, horizon) in SETUPS.items():
        u, v = (torch.tensor(part, dtype=torch.float32) for part in pairs(name, 4000, 0))
        setup = {"eta": eta, "length": length, "horizon": horizon, "endpoint": False}
        setup["states"] = pairs(name, 400, 1)[0][:16]
        for label, (family, count, steps, ripple) in SURROGATES.items():
            net = trained(family, u[:count], v[:count], steps, ripple)
            model = ts.FixedOperator(lambda state, net=net: net(state[None]))
            report = ts.audit(name, model=model, **setup)
            errors = ts.rollout(name, model=model, steps=STEPS, **setup).column("prediction_error")
            rows.append(
                {"equation": name, "surrogate": label}
                | {metric: getattr(report.metrics, metric) for metric in METRICS}
                | {"after_20": errors[-1] if len(errors) == STEPS else np.inf}
                | {"findings": [finding.code for finding in report.findings]}
            )
    return pandas.DataFrame(rows)


def correlations(table):
    for metric in METRICS:
        groups = [table, *(table[table.equation == name] for name in SETUPS)]
        groups.append(stable := table[table.excess_growth <= 0.009])
        every, *each = (part[metric].corr(part.after_20, method="spearman") for part in groups)
        judged = metric in METRICS[:2]
        yield (
            f"Rank correlation of `{metric}` with the error after {STEPS} steps",
            f"{every:.2f} over all {len(table)}; {each[0]:.2f} and {each[1]:.2f} by equation; "
            f"{each[2]:.2f} over the {len(stable)} without false growth",
            f"{TARGET}" if judged else "",
            every >= TARGET if judged else None,
        )


def run():
    yield from correlations(measure())


if __name__ == "__main__":
    measured = measure()
    print(measured.to_csv(index=False, float_format="%.4g"))
    print(*correlations(measured), Counter(measured.findings.sum()), sep="\n")
