"""Repairs of the zoo's surrogates, judged by plain loops from states that they never saw.

`python -m benchmarks.repair_zoo [data | solver] [design] [some]` prints a row for each model of the
held-out half, or of the design half, and then the totals. With `some` it takes every second model.
The rows are kept beside the zoo, so a run can be resumed; delete them to measure again.
"""

import math
import sys
import time
from functools import partial
from types import SimpleNamespace
from unittest import mock

import torch

import tangentscope as ts

from .surrogate_flows import FLOWS
from .surrogate_nets import cached, runs_of, zoo
from .surrogate_outcomes import FREE_STEPS, gradient_error, run_outcomes

STEPS, RUNS = 400, 40
# With a solver, only every so many of the models on a line are repaired.
EVERY = 5
SCORES = {
    "forecast": "anomaly_error",
    "statistics": "statistics_error",
    "physics": "physics_error",
    "gradients": "gradient_error",
}


def repair(*arguments, **keywords):
    """A control gets as many seconds of the CPU, so that no other process can take any."""
    with mock.patch("time.perf_counter", time.process_time):
        return ts.repair(*arguments, steps=STEPS, on_progress=lambda *_: None, **keywords)


def blows_up(outcome):
    return outcome["blew_up_at"] <= FREE_STEPS


def is_sound(outcome):
    return not blows_up(outcome) and outcome["error_20"] < 0.3


def follow(line, control, **names):
    """Run a card's line as it stands, but for a fixed number of steps."""
    names["ts"] = SimpleNamespace(repair=partial(repair, control=control))
    exec(line, names)
    return names["better"]


def lines_of(card):
    steps = {use: each.next_step or "" for use, each in card.uses.items()}
    return {use: line for use, line in steps.items() if "ts.repair(" in line}


def number_of(use, net, flow):
    """Less is better. A forecast that is lost by its end is judged by how long it lasts."""
    if use == "gradients":
        return (gradient_error(net, flow),)
    outcome = run_outcomes(net, flow, FREE_STEPS if use == "stability" else 50)
    if use == "stability":
        return -outcome["blew_up_at"], outcome["last_size"]
    if use == "forecast":
        return -outcome["valid_steps"], outcome["error_50"]
    error = getattr(ts.assess(net, data=runs_of(flow, "outcomes")).scores, SCORES[use])
    return (math.inf if error is None else error,)


def improved_uses(lines, net, better, flow):
    return {use: number_of(use, better.model, flow) < number_of(use, net, flow) for use in lines}


def from_data(surrogate):
    net, flow = surrogate.load(), surrogate.flow
    runs = runs_of(flow, "training")[:RUNS]
    row = {"before": run_outcomes(net, flow, FREE_STEPS), "improved": {}}
    has_control = blows_up(row["before"])
    # Only a model that is not sound can have a line for its forecast or its stability.
    lines = {} if is_sound(row["before"]) else lines_of(ts.assess(net, data=runs))
    if lines:
        better = follow(next(iter(lines.values())), has_control, model=net, runs=runs)
        row["improved"] = improved_uses(lines, net, better, flow)
    elif has_control or is_sound(row["before"]):
        better = repair(net, data=runs, control=has_control)
    else:
        return row
    print(better, file=sys.stderr, flush=True)
    for name, result in {"after": better, "control": better.control}.items():
        if result:
            changed = result.changed
            row[name] = run_outcomes(result.model, flow, FREE_STEPS) if changed else row["before"]
    return row


def with_a_solver(surrogate):
    net, flow = surrogate.load(), surrogate.flow
    solver, states = FLOWS[flow].step, runs_of(flow, "training")[:20, ::12].flatten(0, 1)
    row = {"before": run_outcomes(net, flow, FREE_STEPS), "improved": {}}
    if lines := lines_of(ts.assess(net, truth=solver, states=runs_of(flow, "judging")[:8, 0])):
        better = follow(next(iter(lines.values())), False, model=net, solver=solver, train_u=states)
        print(better, file=sys.stderr, flush=True)
        row["improved"] = improved_uses(lines, net, better, flow)
        row["after"] = run_outcomes(better.model, flow, FREE_STEPS)
    return row


def rows_of(kind, half, stride):
    models = [each for each in zoo() if each.half == half]
    if kind == "solver":
        models = [each for each in models if len(FLOWS[each.flow].shape) == 1][::EVERY]
    for surrogate in models[::stride]:
        measure = partial(from_data if kind == "data" else with_a_solver, surrogate)
        row = cached(f"repair-{kind}-{surrogate.name}", measure)
        print(surrogate.name, row, file=sys.stderr, flush=True)
        yield row | {"is_plane": len(FLOWS[surrogate.flow].shape) == 2}


def totals(rows, label):
    unstable = [row for row in rows if "control" in row]
    if unstable:
        own, control = (
            sum(not blows_up(row[name]) for row in unstable) for name in ("after", "control")
        )
        text = f"{own} of {len(unstable)}, and its control {control}"
        met = 3 * own >= len(unstable) and own > control
        yield f"Blow-ups that repair ends, {label}", text, "a third, more than the control", met
    sound = [row for row in rows if is_sound(row["before"]) and "after" in row]
    if sound:
        rise = max(row["after"]["error_20"] / row["before"]["error_20"] for row in sound)
        broken = sum(blows_up(row["after"]) for row in sound)
        text = f"{rise:.2f} among {len(sound)}, of which {broken} now blow up"
        yield f"Worst rise of a sound model's error, {label}", text, "under 1.3", rise < 1.3
    followed = [improved for row in rows for improved in row["improved"].values()]
    if followed:
        text, met = f"{sum(followed)} of {len(followed)}", sum(followed) >= 0.8 * len(followed)
        yield f"Lines that improve their use, {label}", text, "4 in 5", met


def run(kinds=("data", "solver"), half="held out", stride=1):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for kind in kinds:
        rows = list(rows_of(kind, half, stride))
        yield from totals(rows, f"from {kind}" if kind == "data" else "with a solver")
        yield from totals([row for row in rows if row["is_plane"]], "of those in 2-D")
    torch.set_num_threads(threads)


if __name__ == "__main__":
    chosen = [kind for kind in ("data", "solver") if kind in sys.argv] or ("data", "solver")
    half = "design" if "design" in sys.argv else "held out"
    for line in run(chosen, half, 2 if "some" in sys.argv else 1):
        print(*line, sep=" | ", flush=True)
