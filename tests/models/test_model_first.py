"""A model may come first in every call, where an equation's name may."""

import numpy as np
import pytest
import torch

import tangentscope as ts

STATES = np.sin(2 * np.pi * np.arange(16) / 16 + np.arange(3)[:, None])
HALF = {"truth": lambda u: u / 2, "states": STATES}


def quarter(u):
    return u / 4


def test_a_bare_module_is_a_model_beside_a_solver():
    net = torch.nn.Linear(16, 16, bias=False)
    net.weight.data = torch.eye(16) / 4
    assert ts.audit(net, **HALF).metrics.tangent_error == pytest.approx(0.5)
    assert ts.audit(model=net, **HALF).metrics.tangent_error == pytest.approx(0.5)


def test_every_kind_of_call_takes_the_model_first():
    one = {"truth": HALF["truth"], "base": STATES[0]}
    assert ts.jacobians(quarter, **one)[0] == pytest.approx(np.eye(16) / 4)
    assert ts.jvp(quarter, STATES[1], **one).error == pytest.approx(0.5)
    assert ts.rollout(quarter, steps=1, **HALF).column("prediction_error")[-1] == pytest.approx(0.5)
    assert ts.adjoint(quarter, steps=1, **HALF).column("norm_ratio")[-1] == pytest.approx(0.25)
    exponents = ts.study("lyapunov", quarter, steps=4, exponents=1, horizon=1, **HALF)
    assert exponents.column("model") == pytest.approx([np.log(0.25)])


def test_the_equation_may_follow_the_model_or_come_from_its_checkpoint():
    expected = ts.jacobians("burgers", model=ts.FixedOperator(quarter))
    assert np.array_equal(ts.jacobians(quarter, "burgers"), expected)
    assert np.array_equal(ts.jacobians(quarter, equation="burgers"), expected)
    for checkpoint in ("burgers-corrupted", ts.load_model("burgers-corrupted")):
        report = ts.audit(checkpoint, contexts=1)
        assert (report.model.name, report.request.equation) == ("burgers-corrupted", "burgers")


def test_a_mistake_in_the_first_argument_is_named():
    with pytest.raises(ts.RequestError, match="unknown equation 'burger'"):
        ts.audit("burger")
    with pytest.raises(ts.RequestError, match="given twice"):
        ts.audit(quarter, model=quarter, **HALF)
    with pytest.raises(ts.RequestError, match="name an equation"):
        ts.audit(quarter)
