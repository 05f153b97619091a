"""Does the monitor's bound hold on the zoo, and what does it cost?

Each monitor is calibrated on 16 runs of 50 steps. It is tried on 16 other starts like those, and on
12 each that are 1.2 to 2 times as large, 0.2 to 0.7 times as large, and rougher by 5% to 40%. The
errors come from plain loops. `python -m benchmarks.monitor design` measures only that half.

The cost is in CPU time, for 50 steps of neuraloperator's FNO of width 32 on 64 × 64 points.
"""

import statistics
import sys
import time
from functools import cache

import pandas
import torch

import tangentscope as ts

from .surrogate_flows import FLOWS, axes_of, wavenumbers
from .surrogate_nets import runs_of, zoo

STEPS, OF_EACH_KIND = 50, 12
KINDS = {
    "like": slice(16),
    "larger": slice(16, 28),
    "smaller": slice(28, 40),
    "rougher": slice(40, 52),
}


def plain_runs(step, u, steps=STEPS):
    frames = [u]
    for _ in range(steps):
        frames.append(step(frames[-1]))
    return torch.stack(frames, 1)


@cache
def true_runs(name):
    flow = FLOWS[name]
    axes, column = axes_of(flow.shape), (OF_EACH_KIND, *[1] * len(flow.shape))
    larger, smaller, rougher = flow.runs(3 * OF_EACH_KIND, 0, seed=5)[:, 0].chunk(3)

    def scaled(u, least, most):
        mean = u.mean(axes, keepdim=True)
        return mean + (u - mean) * torch.linspace(least, most, OF_EACH_KIND).reshape(column)

    radius = sum(k**2 for k in wavenumbers(flow.shape)).sqrt()
    noise = torch.randn(rougher.shape, generator=torch.Generator().manual_seed(7)).double()
    band = (radius > flow.band) & (radius < flow.shape[0] / 3)
    noise = torch.fft.irfftn(torch.fft.rfftn(noise, dim=axes) * band, dim=axes)
    rougher = rougher + scaled(noise * rougher.std() / noise.std(), 0.05, 0.4)
    others = torch.cat([scaled(larger, 1.2, 2), scaled(smaller, 0.2, 0.7), rougher])
    return torch.cat([runs_of(name, "outcomes"), plain_runs(flow.step, others)]).float()


def measured(surrogate):
    net, true = surrogate.load(), true_runs(surrogate.flow)
    data = runs_of(surrogate.flow, "judging")
    motion = (data - data.mean(1, keepdim=True)).square().mean().sqrt()
    own = plain_runs(net, true[:, 0])
    errors = (own - true)[:, 1:].flatten(2).square().mean(2).sqrt() / motion
    errors = errors.nan_to_num(1, 1).clamp(max=1).numpy()
    watch = ts.monitor(net, data=data)
    for how, run in (("run", watch.run(true[:, 0])), ("check", watch.check(own))):
        bounds, trusted = run.error_bound[:, 1:], run.trusted[:, 1:]
        holds, bad, good = errors <= bounds, errors > 0.3, errors < 0.1
        yield surrogate._asdict() | {
            "how": how,
            **{kind: holds[rows].mean() for kind, rows in KINDS.items()},
            "unlike": holds[16:].mean(),
            "bad": bad.sum(),
            "missed": (bad & (bounds < 0.1)).sum(),
            "good": good.sum(),
            "trusted": (good & trusted).sum(),
        }


def scores(table):
    for how, part in table.groupby("how", sort=False):
        groups = dict(list(part.groupby("half")))
        groups["2-D"] = part[part.flow.isin(["burgers_2d", "kolmogorov"])]

        def line(what, of, target="", test=None, groups=groups, how=how):
            values = {name: of(group) for name, group in groups.items()}
            text = ", ".join(f"{value:.1%} ({name})" for name, value in values.items())
            return f"`{how}`: {what}", text, target, test and all(map(test, values.values()))

        for kind in KINDS:
            what = f"the bound holds, from {kind} starts"
            yield line(what, lambda p, kind=kind: p[kind].mean(), "90%", lambda v: v >= 0.9)
        for kind in ("like", "unlike"):
            yield line(f"the same for the worst model, {kind}", lambda p, kind=kind: p[kind].min())
            yield line(f"models under 90%, {kind}", lambda p, kind=kind: (p[kind] < 0.9).mean())
        what = "steps over 30% off with a bound under 10%"
        yield line(what, lambda p: p.missed.sum() / p.bad.sum(), "under 3%", lambda v: v < 0.03)
        what = "steps under 10% off that are trusted"
        yield line(what, lambda p: p.trusted.sum() / p.good.sum(), "60%", lambda v: v >= 0.6)


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@torch.no_grad()
def costs():
    from neuralop.models import FNO

    torch.manual_seed(0)
    net = FNO((16, 16), 1, 1, 32).eval()
    data = plain_runs(lambda u: u.roll(3, -1), torch.randn(4, 1, 64, 64))
    watch = ts.monitor(net, data=data, channels=1, symmetries=False)
    for batch in (1, 4):
        calls = lambda u=data[:batch, 0]: plain_runs(net, u), lambda u=data[:batch, 0]: watch.run(u)
        rounds = [[cpu_seconds(call) for call in calls] for _ in range(6)]
        ratio = statistics.median(watched / plain for plain, watched in rounds[1:])
        what = f"A monitored run over a plain one, with no symmetries, in a batch of {batch}"
        yield what, f"{ratio:.2f}", "under 1.3", ratio < 1.3


def measure(halves):
    chosen = [surrogate for surrogate in zoo() if surrogate.half in halves]
    return pandas.DataFrame([row for surrogate in chosen for row in measured(surrogate)])


def run():
    yield from scores(measure(["design", "held out"]))
    yield from costs()


if __name__ == "__main__":
    table = measure(sys.argv[1:] or ["design", "held out"])
    print(table.to_csv(index=False, float_format="%.3g"))
    print(*scores(table), sep="\n")
