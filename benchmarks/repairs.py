"""Repairs of small FNOs against their controls, and the bundled models against their repairs.

`python -m benchmarks.repairs ks darcy` runs only those FNOs. A bundled model's control is a model
called EQUATION-control, from `tangentscope repair EQUATION --weight 0`.
"""

import sys
import time
from unittest import mock

import numpy as np
import torch

import tangentscope
from tangentscope.diagnostics.audit.evaluation import evaluated_etas
from tangentscope.models import catalog

from .repair_problems import problem

MINUTES = {"ks": 1.3, "darcy": 1.3, "burgers": 0.8, "darcy-phases": 1.3}
SEEDS = range(3)
EQUATIONS = ("advection", "burgers", "allen_cahn", "kuramoto_sivashinsky")


def measure(equation, model):
    """The mean errors of the prediction, the map and the whole Jacobian, and a line of text."""
    size = {"prompts": 4, "queries": 5} if equation == "kuramoto_sivashinsky" else {}
    table = tangentscope.evaluate(equation, model=model, **size)
    pairs = (
        tangentscope.jacobians(equation, model=model, eta=eta, base="random", seed=seed)
        for seed, eta in enumerate(2 * [*evaluated_etas(tangentscope.get_equation(equation))])
    )
    whole = np.mean([np.linalg.norm(own - true) / np.linalg.norm(true) for own, true in pairs])
    errors = np.array(
        [*(table.column(f"{name}_error").mean() for name in ("prediction", "map")), whole]
    )
    run = tangentscope.rollout(equation, model=model, steps=200)
    useful = tangentscope.adjoint(equation, model=model, steps=50).summary["useful_steps"]
    text = "prediction {:.3%}, map {:.2%}, whole {:.1%}".format(*errors)
    text += f", step 50 {run.rows[49]['prediction_error']:.1%}"
    return errors, f"{text}, valid {run.summary['valid_steps']}, useful {useful}"


def repaired(name, seed):
    """Its minutes are those of one thread's CPU time, so that no other process can take any."""
    model, fields = problem(name, seed)
    fields |= {"minutes": MINUTES[name], "seed": seed, "on_progress": lambda *_: None}
    with mock.patch("time.perf_counter", time.process_time):
        start = time.process_time()
        return tangentscope.repair(model, control=True, **fields), time.process_time() - start


def against_controls(names):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for name in names:
        for seed in SEEDS:
            result, seconds = repaired(name, seed)
            print(result, file=sys.stderr, flush=True)
            before, own, control = (
                result.cards[key].scores for key in ("before", "repaired", "control")
            )
            text = "gradient error {:.1%}, {:.1%}, {:.1%}".format(
                *(each.gradient_error for each in (before, own, control))
            )
            text += f"; {seconds:.0f} of {60 * MINUTES[name]:.0f} s"
            is_bounded = not own.blew_up_at or bool(before.blew_up_at)
            met = own.gradient_error <= control.gradient_error / 2 and is_bounded
            target = ("", None) if name == "burgers" else ("half the control, no new blow-up", met)
            yield f"FNO for {name}, seed {seed}: before, repaired, control", text, *target
    torch.set_num_threads(threads)


def run():
    yield from against_controls(MINUTES)
    for equation in EQUATIONS:
        plain, text = measure(equation, equation)
        yield f"`{equation}`", text, "", None
        if f"{equation}-control" in catalog.paths():
            yield "Its control", measure(equation, f"{equation}-control")[1], "", None
        errors, text = measure(equation, f"{equation}-repaired")
        met = (errors < [1.5 * plain[0], 0.8 * plain[1], 0.06]).all()
        yield f"`{equation}-repaired`", text, "1.5×, 0.8×, 6%", met


if __name__ == "__main__":
    for row in against_controls(sys.argv[1:] or MINUTES):
        print(*row, sep=" | ", flush=True)
