"""Each repaired model against its plain one, and against a control if you have trained one.

A control is a model called EQUATION-control, from `tangentscope repair EQUATION --weight 0`.
"""

import numpy as np

import tangentscope
from tangentscope.diagnostics.audit.evaluation import evaluated_etas
from tangentscope.models import catalog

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


def run():
    for equation in EQUATIONS:
        plain, text = measure(equation, equation)
        yield f"`{equation}`", text, "", None
        if f"{equation}-control" in catalog.paths():
            yield "Its control", measure(equation, f"{equation}-control")[1], "", None
        errors, text = measure(equation, f"{equation}-repaired")
        met = (errors < [1.5 * plain[0], 0.8 * plain[1], 0.06]).all()
        yield f"`{equation}-repaired`", text, "1.5×, 0.8×, 6%", met
