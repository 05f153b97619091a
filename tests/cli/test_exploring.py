"""`ts.explore`, on objects that exist only in this process."""

import socket

import httpx
import numpy as np
import pytest
import torch
from processes import finished
from uploaded import POINTS, RUNS, SHIFT

import tangentscope as ts

SCRIPT = {"data": "(script)", "model": "(script)"}


def test_the_page_checks_a_live_model_against_a_solver_and_can_be_stopped():
    net = torch.nn.Linear(POINTS, POINTS, bias=False)
    net.weight.data = torch.tensor(0.9 * SHIFT).float()
    called = set()
    net.register_forward_hook(lambda module, *_: called.add(id(module)))
    problem = ts.Problem(truth=lambda u: u.roll(1, -1), states=RUNS[:, 0], steps=5, free_steps=5)
    expected = ts.assess(net, problem).scores.tangent_error
    with ts.explore(net, problem, quiet=True) as address:
        http = httpx.Client(base_url=address, timeout=120, trust_env=False)
        assert http.get("/uploads").json()["script"]["model"] == "Linear"

        def scores():
            return finished(http, http.post("/checks", json=SCRIPT).json())["result"]["scores"]

        called.clear()
        assert scores()["tangent_error"] == pytest.approx(expected)
        assert called, "the page calls a copy, which has the same hook"
        assert id(net) not in called
        net.weight.data = torch.tensor(SHIFT).float()
        assert scores()["tangent_error"] < 1e-5
        report = http.post("/checks/audit", json=SCRIPT | {"run": 1, "frame": 3}).json()
        assert np.array(report["base"]) == pytest.approx(RUNS[1, 3])
        # The page starts a check of its own, so it comes after the weights have been changed.
        assert http.get("/").is_success
    assert net.training
    host, port = address.removeprefix("http://").split(":")
    assert host == "127.0.0.1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))


def test_arguments_that_do_not_fit_are_refused_before_anything_is_served():
    with pytest.raises(ts.RequestError, match="a steady map makes no runs"):
        ts.explore(torch.sin, inputs=RUNS[:, 0], outputs=RUNS[:, 1], steps=3)
