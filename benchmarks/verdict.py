"""Do the cards say what a surrogate will do?

`python -m benchmarks.verdict` prints each surrogate too. The weights are kept in the folder
`TANGENTSCOPE_ZOO`, and so is each measurement: delete `rows` there to measure again.
"""

import json

import pandas

import tangentscope as ts

from .surrogate_flows import FLOWS
from .surrogate_nets import CACHE, runs_of, zoo
from .surrogate_outcomes import outcomes
from .surrogate_scores import by_half, lines, prefixed


def card_of(net, flow):
    card = ts.assess(net, truth=FLOWS[flow].step, states=runs_of(flow, "judging")[::2, 0])
    audited = card.audit.scalars() if card.audit else {}
    return prefixed("card", audited | card.scalars()) | {"text": str(card)}


def measured(surrogate):
    if not (path := CACHE / "rows" / f"{surrogate.name}.json").exists():
        net, flow = surrogate.load(), surrogate.flow
        row = surrogate._asdict() | outcomes(net, flow) | card_of(net, flow)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(row))
    return json.loads(path.read_text())


def measure():
    return pandas.DataFrame(map(measured, zoo()))


def run():
    yield from by_half(measure(), lines())


if __name__ == "__main__":
    table = measure()
    print(table.drop(columns="text").to_csv(index=False, float_format="%.4g"))
    print(*by_half(table, lines()), sep="\n")
