"""What was written against a released main, and what it stored, keeps working.

The released examples run in test_examples.py.
"""

import csv
import shutil

import numpy as np
import pytest
import torch
from scripts import python

import tangentscope as ts
from tangentscope.cli.main import main
from tangentscope.formats import store


def test_the_calls_in_the_readme_of_a34a250(tmp_path):
    assert "Gains match but phases don't" in str(ts.audit("advection", c=0.485))
    my_model = torch.nn.Linear(128, 128)
    report = ts.audit("burgers", c=0.02, model=ts.FixedOperator(my_model), n=128)
    assert len(report.base) == 128
    command = ("-m", "tangentscope", "audit", "burgers", "--c", "0.02", "--base", "steep")
    assert "base steep" in python(*command, cwd=tmp_path)


def test_the_python_calls_in_the_readme_of_fce0e6a():
    """The solver shifts by one point, and the model also loses 2% of the amplitude."""

    def solver(u):
        return np.roll(u, 1, -1)

    fno = torch.nn.Conv1d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
    fno.weight.data = torch.tensor([[[0.98, 0.0, 0.0]]])
    train_u, test_u = np.split(ts.random_states(0, 34, 32, bandwidth=4), [32])

    model = ts.FixedOperator(lambda u: fno(u[None, None]))
    report = ts.audit(model=model, truth=solver, states=test_u)
    assert report.metrics.map_error == pytest.approx(0.02, rel=1e-3)
    assert report.findings[0].text in str(report)
    run = ts.rollout(model=model, truth=solver, states=test_u, steps=100)
    assert run.column("prediction_error") == pytest.approx(1 - 0.98 ** np.arange(1, 101), rel=1e-3)
    assert (run.summary["valid_steps"], "17 steps" in str(run)) == (17, True)
    better = ts.repair(fno, truth=solver, states=train_u, minutes=2, steps=100)
    assert abs(better.model.weight[0, 0, 0].item() - 1) < 0.02
    assert fno.weight[0, 0, 0].item() == pytest.approx(0.98)

    report = ts.audit("burgers", c=0.01, length=6.283, horizon=0.1, model=model, states=test_u)
    assert (report.request.length, len(report.per_state)) == (6.283, 2)


def test_the_commands_in_the_readme_of_fce0e6a(capsys, tmp_path, monkeypatch):
    """`reproduce` runs whole in cli/test_reproduce.py."""
    monkeypatch.chdir(tmp_path)
    assert main(["audit", "burgers", "--c", "0.02", "--base", "steep"]) == 0
    assert "base steep" in capsys.readouterr().out
    assert main(["rollout", "kuramoto_sivashinsky", "--steps", "100"]) == 0
    rows = [*csv.DictReader(capsys.readouterr().out.splitlines())]
    assert [int(row["step"]) for row in rows] == [*range(1, 101)]
    assert float(rows[0]["prediction_error"]) < 0.01
    assert main(["reproduce", "--out", "figures", "--figure", "14"]) == 0
    assert {path.suffix for path in tmp_path.glob("figures/figure-14.*")} == {
        ".png",
        ".svg",
        ".csv",
    }


def test_the_curl_in_the_readme_of_fce0e6a_gives_every_field_that_it_gave(shared_server, fixtures):
    reply = shared_server.http.get("/audit/burgers?c=0.02", headers={"Host": "localhost:8000"})
    released = (fixtures / "reply-fce0e6a.txt").read_text().split()
    assert set(released) - set(filled_fields(reply.json())) == set()
    assert reply.json()["findings"][0]["code"] == "operator_matches"


def filled_fields(item, path=""):
    """The path of each field that holds a value, such as .metrics.map_error or .findings[].code."""
    if isinstance(item, dict):
        for name, value in item.items():
            yield from filled_fields(value, f"{path}.{name}")
    elif isinstance(item, list) and item:
        yield from filled_fields(item[0], f"{path}[]")
    elif item not in (None, []):
        yield path


def test_what_version_2_stored_opens_whole(fixtures, home):
    shutil.copytree(fixtures / "home-v2", home)
    stack, field = sorted(store.listing(), key=lambda stored: stored.count is None)
    assert store.load(stack.id).tolist() == np.arange(24.0).reshape(2, 3, 4).tolist()
    assert (stack.count, field.shape, store.load(field.id)[3, 4]) == (2, (4, 5), 19)
    wave = torch.arange(64.0).sin().reshape(8, 8)
    output = ts.load_model("plane")(wave[None], wave[None] / 2, wave.T)
    assert output.numpy() == pytest.approx(np.load(home / "models" / "plane-output.npy"), abs=1e-5)
    assert ts.audit("navier_stokes", model="plane").request.length == (2.0, 3.0)
