"""What does `symmetrize` do for the zoo, and is the card right to advise it?

It gets 16 runs of 50 steps, and its cards run freely for 100 steps. The errors at step 20 come from
plain loops on 16 other runs. A model is sound if that error is under 30%.
`python -m benchmarks.symmetrize design` measures only that half.
"""

import math
import sys

import pandas

import tangentscope as ts

from .surrogate_nets import runs_of, zoo
from .surrogate_outcomes import run_outcomes

FREE_STEPS = 100


def card_error(card):
    return card.scores.anomaly_error or math.inf


def measured(surrogate):
    net, flow = surrogate.load(), surrogate.flow
    result = ts.symmetrize(net, data=runs_of(flow, "judging"), free_steps=FREE_STEPS, quiet=True)
    before, after = (run_outcomes(model, flow, 50) for model in (net, result.model))
    return surrogate._asdict() | {
        "symmetries": "; ".join(result.symmetries),
        "calls": result.calls,
        "is_advised": "ts.symmetrize" in (result.before.uses["forecast"].next_step or ""),
        "card_ratio": card_error(result.after) / card_error(result.before),
        "error_20": before["error_20"],
        "ratio_20": after["error_20"] / before["error_20"],
        "ratio_50": after["error_50"] / before["error_50"],
    }


def scores(table):
    groups = dict(list(table.groupby("half")))
    groups["2-D"] = table[table.flow.isin(["burgers_2d", "kolmogorov"])]

    def line(what, of, target="", test=None):
        values = {name: of(group) for name, group in groups.items()}
        text = ", ".join(f"{value:.2f} ({name})" for name, value in values.items())
        return what, text, target, test and all(map(test, values.values()))

    yield line("Share of the models that `symmetrize` changes", lambda p: (p.calls > 1).mean())
    for name in ("median", "min", "max"):
        what = f"Their error at step 20 over that before, {name}"
        yield line(what, lambda p, name=name: p.ratio_20[p.calls > 1].agg(name))
    what = "The same for the worst sound model"
    yield line(what, lambda p: p.ratio_20[p.error_20 < 0.3].max(), "under 1.3", lambda v: v < 1.3)
    yield line("Share of the cards that advise it", lambda p: p.is_advised.mean())
    what = "Of those, the share whose `anomaly_error` falls on the card"
    yield line(
        what, lambda p: (p.card_ratio < 1)[p.is_advised].mean(), "0.8", lambda v: not v < 0.8
    )
    what = "Of those, the share whose error falls at steps 20 and 50"
    yield line(
        what,
        lambda p: ((p.ratio_20 < 1) & (p.ratio_50 < 1))[p.is_advised].mean(),
        "0.8",
        lambda v: not v < 0.8,
    )


def measure(halves):
    return pandas.DataFrame([measured(each) for each in zoo() if each.half in halves])


def run():
    yield from scores(measure(["design", "held out"]))


if __name__ == "__main__":
    table = measure(sys.argv[1:] or ["design", "held out"])
    print(table.to_csv(index=False, float_format="%.3g"))
    print(*scores(table), sep="\n")
