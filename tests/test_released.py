"""The calls in the README of the released main, 9ef6b3c, keep working.

The released examples run in test_examples.py.
"""

import csv
import shutil

import numpy as np
import pytest
import torch
from linear import runs_of

import tangentscope as ts
from tangentscope.cli.main import main
from tangentscope.formats import store

TRAIN_U, TEST_U = np.split(ts.random_states(0, 34, 32, bandwidth=4), [32])


def solver(u):
    return np.roll(u, 1, -1)


@pytest.fixture
def fno():
    """It shifts by one point, as the solver does, and also loses 2% of the amplitude."""
    layer = torch.nn.Conv1d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
    layer.weight.data = torch.tensor([[[0.98, 0.0, 0.0]]])
    return layer


def test_the_readme_s_calls_with_data(fno):
    runs = runs_of(solver, TRAIN_U[:8], 31)
    card = ts.assess(fno, data=runs)
    assert card.scalars()["anomaly_error"] == pytest.approx(1 - 0.98**31, rel=1e-3)
    assert "forecast   poor" in str(card)
    safer = ts.stabilize(fno, data=runs)
    assert safer.after.grades["stability"] == "good"


def test_the_readme_s_calls_with_a_solver(fno):
    model = ts.FixedOperator(fno)
    report = ts.audit(model=model, truth=solver, states=TEST_U)
    assert report.metrics.map_error == pytest.approx(0.02, rel=1e-3)
    assert report.findings[0].text in str(report)

    better = ts.repair(fno, truth=solver, states=TRAIN_U, minutes=2, control=True, steps=100)
    assert abs(better.model.weight[0, 0, 0].item() - 1) < 0.02
    assert fno.weight[0, 0, 0].item() == pytest.approx(0.98)
    assert "control" in str(better)


def test_the_readme_s_calls_with_an_equation(fno):
    assert "Gains match but phases don't" in str(ts.audit("advection", c=0.485))
    model = ts.FixedOperator(fno)
    report = ts.audit("burgers", c=0.01, length=6.283, horizon=0.1, model=model, states=TEST_U)
    assert report.request.length == 6.283
    assert len(report.per_state) == 2


def test_the_readme_s_commands(capsys, tmp_path, monkeypatch):
    """`reproduce` runs whole in cli/test_reproduce.py, and `view` in dashboard/test_results.py."""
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


def test_the_readme_s_curl_gives_every_field_that_it_gave(shared_server, fixtures):
    reply = shared_server.http.get("/audit/burgers?c=0.02", headers={"Host": "localhost:8000"})
    released = (fixtures / "reply-9ef6b3c.txt").read_text().split()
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
