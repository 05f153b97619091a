"""Do the cards say what a surrogate will do, and does `stabilize` cure it?

`python -m benchmarks.verdict` prints each surrogate too. The weights are kept in the folder
`TANGENTSCOPE_ZOO`, and so is each measurement: delete `rows` there to measure again.
"""

import json
from dataclasses import replace

import pandas
import torch

import tangentscope as ts
from tangentscope.api.preparing import setup_of
from tangentscope.diagnostics.assessment.stabilizing import choose, split
from tangentscope.models.external.stabilized import stabilized

from .surrogate_flows import FLOWS, axes_of, wavenumbers
from .surrogate_nets import CACHE, runs_of, zoo
from .surrogate_outcomes import outcomes, run_outcomes, sizes
from .surrogate_scores import CURED_STEPS, scores

STEPS = 50


def prefixed(prefix, values):
    return {f"{prefix}_{name}": value for name, value in values.items()}


def card_of(net, flow):
    card = ts.assess(net, truth=FLOWS[flow].step, states=runs_of(flow, "judging")[::2, 0])
    audited = card.audit.scalars() if card.audit else {}
    return prefixed("card", audited | card.scalars()) | {"text": str(card)}


def cure(net, flow):
    """`ts.stabilize` without its two cards, since plain loops are the judge here."""
    setup = setup_of({"model": net, "data": runs_of(flow, "judging")}).from_the_start()
    with setup.running():
        choice = choose(setup, split(setup)[0], STEPS, CURED_STEPS, None)
    if not choice.correction:
        return {"changed": False}
    without = replace(choice.correction, ceilings=None)
    whole, linear = (stabilized(ts.FixedOperator(net), c) for c in (choice.correction, without))
    row = {"changed": True, "filter": choice.filter_text, "leans": choice.leans_on_ceiling}
    row |= prefixed("cured", outcomes(whole, flow, CURED_STEPS))
    if choice.correction.ceilings is not None:
        row |= prefixed("no_ceiling", run_outcomes(linear, flow, CURED_STEPS))
    return row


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
    if not (path := CACHE / "rows" / f"{surrogate.name}.json").exists():
        net, flow = surrogate.load(), surrogate.flow
        row = surrogate._asdict() | outcomes(net, flow) | card_of(net, flow) | cure(net, flow)
        if row["blew_up_at"] <= CURED_STEPS:
            row |= prefixed("sharp", run_outcomes(with_sharp_cut(net, flow), flow, CURED_STEPS))
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(row))
    return json.loads(path.read_text())


def measure():
    return pandas.DataFrame(map(measured, zoo()))


def run():
    yield from scores(measure())


if __name__ == "__main__":
    table = measure()
    print(table.drop(columns="text").to_csv(index=False, float_format="%.4g"))
    print(*scores(table), sep="\n")
