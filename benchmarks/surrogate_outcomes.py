"""What a surrogate really does, by plain loops, from states that tangentscope never sees."""

import math

import torch

from .surrogate_flows import FLOWS
from .surrogate_nets import cached, runs_of

FREE_STEPS, GRADIENT_STEPS = 1000, 10


def sizes(states):
    return states.flatten(1).norm(dim=1)


def anomaly_errors(forecasts, runs):
    """Of each run at each step, against how much that run moves."""

    def squares(fields):
        fields = fields.flatten(2)
        return torch.stack([fields.var(2, correction=0), fields.mean(2) ** 2])

    pattern, mean = squares(runs - runs.mean(1, keepdim=True)).mean(2, keepdim=True)
    return (squares(forecasts - runs) / torch.stack([pattern, pattern + mean])).sum(0).sqrt()[:, 1:]


@torch.no_grad()
def run_outcomes(net, flow, free_steps):
    runs = runs_of(flow, "outcomes").float()
    centre, u, frames = runs.mean(), runs[:, 0], [runs[:, 0]]
    largest, blew_up_at = sizes(runs.flatten(0, 1) - centre).max(), math.inf
    low, high = runs.aminmax()
    for step in range(1, free_steps + 1):
        u = net(u)
        if step < runs.shape[1]:
            frames.append(u)
        if not low - 3 * (high - low) <= u.min() <= u.max() <= high + 3 * (high - low):
            blew_up_at = min(blew_up_at, step)
        if blew_up_at <= step >= runs.shape[1]:
            break
    errors = anomaly_errors(torch.stack(frames, 1), runs).mean(0).nan_to_num(math.inf, math.inf)
    return {
        "valid_steps": int((errors <= 0.3).cumprod(0).sum()),
        "error_20": float(errors[19]),
        "error_50": float(errors[49]),
        "blew_up_at": blew_up_at,
        # Of the largest run at the end, over that of the largest true state.
        "last_size": float((sizes(u - centre).max() / largest).nan_to_num(math.inf, math.inf)),
    }


def misfit_gradients(step, runs):
    """Of ½‖u_10 − y‖², at each first state plus 0.3 of another one's anomaly."""
    start = (runs[:, 0] + 0.3 * (runs[:, 0].roll(1, 0) - runs.mean())).requires_grad_()
    u = start
    for _ in range(GRADIENT_STEPS):
        u = step(u)
    return torch.autograd.grad((u - runs[:, GRADIENT_STEPS]).square().sum() / 2, start)[0]


def gradient_error(net, flow):
    runs = runs_of(flow, "outcomes")
    true = cached(f"{flow}-gradients", lambda: misfit_gradients(FLOWS[flow].step, runs))
    errors = sizes(misfit_gradients(net, runs.float()) - true) / sizes(true)
    return float(errors.mean().nan_to_num(math.inf, math.inf))


def outcomes(net, flow, free_steps=FREE_STEPS):
    return run_outcomes(net, flow, free_steps) | {"gradient_error": gradient_error(net, flow)}
