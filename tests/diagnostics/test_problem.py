"""A problem is prepared once, and gives every model what its arguments alone would."""

import inspect

import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope.cli.main import main

X = np.arange(16) / 16
STATES = 280 + np.sin(2 * np.pi * (X + np.arange(6)[:, None] / 7)) * np.arange(1, 7)[:, None]
SHORT = {"steps": 5, "free_steps": 10}


def shift(u):
    return np.roll(np.asarray(u), 1, -1)


def blurred(u):
    return 0.9 * shift(u) + 0.1 * np.asarray(u)


RUNS = np.stack([np.roll(STATES, step, -1) for step in range(8)], axis=1)
RATES = np.linspace(0.1, 0.6, 6)
CASES = {
    "data": {"data": RUNS},
    "solver": {"truth": shift, "states": STATES},
    "channels": {"data": np.stack([RUNS, 1e3 * RUNS], axis=2), "channels": 2},
}


@pytest.mark.parametrize("given", CASES.values(), ids=CASES)
def test_every_model_gets_the_results_of_the_plain_arguments(given):
    problem = ts.Problem(**given, **SHORT)
    for model in (blurred, shift):
        assert ts.assess(model, problem).scalars() == ts.assess(model, **given, **SHORT).scalars()
    assert ts.audit(blurred, problem).scalars() == ts.audit(blurred, **given).scalars()
    assert ts.rollout(blurred, problem, steps=3).rows == ts.rollout(blurred, **given, steps=3).rows


def test_a_second_model_asks_a_black_box_nothing_again():
    calls = []

    def solver(u):
        calls.append(1)
        return shift(u)

    problem = ts.Problem(truth=solver, states=STATES, **SHORT)
    ts.assess(shift, problem)
    first = len(calls)
    card = ts.assess(lambda u: shift(u) * (1 + 1e-6), problem)
    assert card.grades["gradients"] == "good"
    assert len(calls) == first


def test_its_parts_say_what_was_given():
    problem = ts.Problem(data=RUNS, horizon=0.5)
    assert problem.dt == 0.5
    assert problem.domain is problem.codomain
    assert problem.domain.centre == pytest.approx([280])
    assert problem.truth.tangents is None
    steady = ts.Problem(inputs=STATES, truth=lambda u: u[:4])
    assert steady.dt is None
    assert steady.codomain.shape == (4,)
    assert steady.truth.tangents is not None


def test_a_subset_is_the_problem_of_those_runs_and_their_inputs():
    def model(u, rate):
        return (1 - float(rate)) * shift(u) + float(rate) * np.asarray(u)

    some = [4, 1, 2]
    subset = ts.Problem(data=RUNS, inputs={"rate": RATES}, **SHORT).subset(some)
    expected = ts.assess(model, data=RUNS[some], inputs={"rate": RATES[some]}, **SHORT)
    card = ts.assess(model, subset)
    assert card.scalars() == expected.scalars()
    assert card.per_run["rate"].tolist() == RATES[some].tolist()
    assert card.fixed["data"] == expected.fixed["data"]


@pytest.mark.parametrize("truth", [{"truth": shift}, {"outputs": shift(STATES)}])
def test_a_subset_of_a_map_keeps_each_output_with_its_input(truth):
    card = ts.assess(shift, ts.Problem(inputs=STATES, **truth).subset(range(1, 6)))
    assert len(card.per_run) == 5
    assert card.scalars()["anomaly_error"] == 0


@pytest.mark.parametrize("indices", [[], [6], [0.5], [[0]]])
def test_a_subset_needs_indices_of_its_runs(indices):
    with pytest.raises(ts.RequestError, match="indices from 0 to 5"):
        ts.Problem(data=RUNS).subset(indices)


def test_what_a_model_declares_and_what_a_call_adds_still_count():
    problem = ts.Problem(data=RUNS, **SHORT)
    with_history = ts.FixedOperator(lambda u: blurred(u[-1]), history=2, horizon=0.25)
    card = ts.assess(with_history, problem, steps=3)
    assert card.scalars() == ts.assess(with_history, data=RUNS, steps=3, free_steps=10).scalars()
    assert card.rollout.column("time").tolist() == [0.25, 0.5, 0.75]
    assert ts.rollout(blurred, problem, horizon=2, steps=1).column("time").tolist() == [2]


def test_a_card_lists_no_prompt_for_a_model_without_one():
    assert not ts.assess(blurred, data=RUNS, **SHORT).fixed.keys() & {"demos", "corruption_kind"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.Problem(states=STATES), "name an equation"),
        (lambda: ts.Problem(data=RUNS, chanels=2), "unknown field 'chanels'"),
        (lambda: ts.Problem(data=RUNS[0]), "runs, frames"),
        (lambda: ts.assess(shift, RUNS), "give runs as `data=`"),
        (lambda: ts.audit(shift, data=RUNS, steps=3), "argument of `assess`"),
    ],
)
def test_a_mistake_is_named_at_once(call, message):
    with pytest.raises(ts.RequestError, match=message):
        call()


@pytest.mark.parametrize("name", ["Problem", "assess", "audit", "rollout", "jvp", "TrainingAudit"])
def test_an_editor_can_complete_the_shared_keywords(name):
    function = getattr(ts, name)
    assert {"channels", "data", "space"} <= inspect.signature(function).parameters.keys()
    assert "    channels: How many fields" in function.__doc__


def mixed(u, a, b):
    return a * u + b


def test_three_arguments_make_an_in_context_model_unless_inputs_supply_them():
    given = {"truth": mixed, "states": STATES}
    assert ts.audit(mixed, **given, inputs={"a": 0.5, "b": 1.0}).prompt is None
    assert ts.audit(lambda u, v, query: query / 2, truth=lambda u: u / 2, states=STATES).prompt
    assert ts.audit(torch.sin, truth=torch.sin, states=STATES).prompt is None


def test_the_command_line_takes_a_bare_model_by_the_same_rule(tmp_path, monkeypatch, capsys):
    (tmp_path / "bare_model.py").write_text("def make():\n    return lambda u: u + 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["audit", "advection", "--model", "idle=bare_model:make"]) == 0
    assert "Model idle" in capsys.readouterr().out
