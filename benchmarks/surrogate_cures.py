"""What `stabilize` does to each surrogate, judged by plain loops.

`python -m benchmarks.surrogate_cures` prints each surrogate too. Its measurements are kept in the
zoo's folder: delete `cures` there to measure again.
"""

import json
import math

import pandas
import torch

import tangentscope as ts

from .surrogate_flows import FLOWS, axes_of, wavenumbers
from .surrogate_nets import CACHE, runs_of, zoo
from .surrogate_outcomes import FREE_STEPS, outcomes, run_outcomes, sizes
from .surrogate_scores import WRONG_GRADIENT, blows_up, by_half, is_sound, prefixed, share

NUMBERS = {
    "forecast": "anomaly_error",
    "statistics": "statistics_error",
    "physics": "physics_error",
}
NEXT_LINE = "safer = ts.stabilize(model, data=runs)"


def number_of(card, use):
    """Lower is better. A number that could not be had, since the run broke down, is infinite."""
    if use == "stability":
        is_rough = card.grades[use] == "fair"
        return [-(card.scores.blew_up_at or math.inf), is_rough]
    number = getattr(card.scores, NUMBERS[use])
    return math.inf if number is None else number


def cure(net, flow):
    safer = ts.stabilize(net, data=runs_of(flow, "judging"), quiet=True)
    advised = [use for use, each in safer.before.uses.items() if each.next_step == NEXT_LINE]
    row = {
        "changed": safer.changed,
        "has_ceiling": safer.changed and safer.model.correction.plan.has_ceiling,
        "advised": advised,
        "improved": [u for u in advised if number_of(safer.after, u) < number_of(safer.before, u)],
    }
    return row | prefixed("cured", outcomes(safer.model, flow))


@torch.no_grad()
def with_sharp_cut(net, flow):
    """The baseline: the sharp cut with the least error on the same runs, and the mean kept."""
    runs, shape = runs_of(flow, "judging")[::2].float(), FLOWS[flow].shape
    axes, shells = axes_of(shape), sum(k**2 for k in wavenumbers(shape)).sqrt().round()

    def cut_at(cut):
        def step(u):
            v = torch.fft.irfftn(torch.fft.rfftn(net(u), dim=axes) * (shells <= cut), dim=axes)
            return v + (u - v).mean(axes, keepdim=True)

        return step

    def error(step):
        u, total = runs[:, 0], 0.0
        for true in runs[:, 1:].unbind(1):
            u = step(u)
            total += (sizes(u - true) / sizes(true - runs.mean())).nan_to_num(1).clamp(max=1).sum()
        return total

    return min(map(cut_at, range(int(shells.max()), 1, -1)), key=error)


def measured(surrogate):
    if not (path := CACHE / "cures" / f"{surrogate.name}.json").exists():
        net, flow = surrogate.load(), surrogate.flow
        row = surrogate._asdict() | outcomes(net, flow) | cure(net, flow)
        if row["blew_up_at"] <= FREE_STEPS:
            row |= prefixed("sharp", run_outcomes(with_sharp_cut(net, flow), flow, FREE_STEPS))
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(row))
    return json.loads(path.read_text())


def worst_rise(part):
    return round((part.cured_error_20 / part.error_20)[is_sound(part)].max(), 2)


def is_advised(part, use=None):
    return part.advised.map(lambda uses: use in uses if use else bool(uses))


def is_improved(part, use=None):
    """Without a use, whether every advised one is."""
    return part.improved.map(lambda uses: use in uses) if use else part.improved == part.advised


def lines():
    """What is measured, how, and any target with its test."""
    for within in (400, FREE_STEPS):
        for way, prefix in (("a sharp cut", "sharp_"), ("`stabilize`", "cured_")):
            yield (
                f"Blow-ups within {within:,} steps that {way} prevents",
                lambda p, w=within, x=prefix: share(~blows_up(p, w, x), blows_up(p, w)),
            )
    yield (
        "Bounded models that blow up once stabilized",
        lambda p: share(blows_up(p, FREE_STEPS, "cured_"), ~blows_up(p, FREE_STEPS)),
    )
    yield "Blow-ups that get a ceiling", lambda p: share(p.has_ceiling, blows_up(p, FREE_STEPS))
    yield (
        "Of the blow-ups, stabilized runs that end under 1.5 times the largest true state",
        lambda p: share(p.cured_last_size < 1.5, blows_up(p, FREE_STEPS)),
    )
    for way, prefix in (("plain", ""), ("sharp cut", "sharp_"), ("stabilized", "cured_")):
        yield (
            f"Mean valid steps of those that blew up, {way}",
            lambda p, x=prefix: round(p[f"{x}valid_steps"][blows_up(p, FREE_STEPS)].mean(), 1),
        )
    yield "Sound models that it changes", lambda p: share(p.changed, is_sound(p))
    yield (
        "Its worst rise of a sound model's error at step 20",
        worst_rise,
        "under 1.3",
        lambda p: worst_rise(p) < 1.3,
    )
    for way, prefix in (("plain", ""), ("stabilized", "cured_")):
        yield (
            f"Gradients over 50% off, {way}",
            lambda p, x=prefix: share(p[f"{x}gradient_error"] > WRONG_GRADIENT, p.seed >= 0),
        )
    yield (
        "Cards that advise `stabilize`, and on which every such use improves",
        lambda p: share(is_improved(p), is_advised(p)),
        "4 in 5",
        lambda p: is_improved(p)[is_advised(p)].mean() >= 0.8,
    )
    for use in ("stability", *NUMBERS):
        yield (
            f"The same for {use} alone",
            lambda p, use=use: share(is_improved(p, use), is_advised(p, use)),
        )


def measure():
    return pandas.DataFrame(map(measured, zoo()))


def run():
    yield from by_half(measure(), lines())


if __name__ == "__main__":
    table = measure()
    print(table.to_csv(index=False, float_format="%.4g"))
    print(*by_half(table, lines()), sep="\n")
