import itertools
import json

import numpy as np
import own_code
import pytest
import torch
from linear import runs_of, zero_mean_states

import tangentscope

OWN = "assess --model lossy=own_code:make --data runs.npy --free-steps 100"


@pytest.fixture(autouse=True)
def _runs(tmp_path):
    def step(states):
        return torch.vmap(own_code.solver)(torch.tensor(states)).numpy()

    np.save(
        tmp_path / "runs.npy", runs_of(step, zero_mean_states(6, 8, 12).reshape(3, 2, 8, 12), 20)
    )


def test_a_card_from_a_file_with_gates_and_a_report(run, tmp_path):
    code, out, _ = run(f"{OWN} --fail-under valid_steps=14 --fail-under blew_up_at=9 --html a.html")
    assert (code, "for 14 of 20 steps" in out) == (0, True)
    assert "stays under 30% for 14" in (tmp_path / "a.html").read_text()
    code, out, err = run(f"{OWN} --require forecast=fair --require stability=good --json")
    assert (code, "forecast is poor" in err, "stability is" in err) == (1, True, False)
    assert json.loads(out)["grades"]["stability"] == "good"
    assert run(f"{OWN} --fail-over gradient_error=9")[0] == 1
    assert run(f"{OWN} --require speed=good")[0] == 2


def test_a_reference_is_made_once_and_then_stands_in_for_the_solver(run, tmp_path):
    np.save(tmp_path / "states.npy", zero_mean_states(3, 16))
    making = "reference --truth own_code:halve --states states.npy --steps 4 --out r.tscope"
    code, out, _ = run(f"{making} --dry-run")
    assert (code, "calls" in out, (tmp_path / "r.tscope").exists()) == (0, True, False)
    assert run(making)[0] == 0
    assessing = "assess --model linear=own_code:trainable --steps 4 --free-steps 10"
    assert run(f"{assessing} --truth r.tscope --save card.tscope")[0] == 0
    live = json.loads(run(f"{assessing} --truth own_code:halve --states states.npy --json")[1])
    assert dict(tangentscope.load(tmp_path / "card.tscope").scores) == pytest.approx(live["scores"])


@pytest.mark.parametrize("command", ["assess --free-steps 20", "rollout"])
def test_the_steps_before_a_blow_up_pass_no_gate(run, tmp_path, command):
    np.save(tmp_path / "states.npy", zero_mean_states(3, 16))
    given = "--model m=own_code:short_lived --truth own_code:halve --states states.npy"
    gated = f"{command} {given} --fail-over anomaly_error=0.1 --steps"
    assert run(f"{gated} 2")[0] == 0
    code, _, err = run(f"{gated} 15")
    assert (code, "anomaly_error is undefined" in err) == (1, True)


def test_bounds_noise_and_stationary_are_options(run):
    card = json.loads(run(f"{OWN} --bounds -99, --noise 0.01 --stationary true --json")[1])
    stated = {"bounds": [-99, None], "noise": 0.01, "stationary": True}
    assert card["settings"].items() >= stated.items()
    assert "your bounds" in card["uses"]["physics"]["text"]
    code, _, err = run(f"{OWN} --bounds 5")
    assert (code, "None for an open end" in " ".join(err.split())) == (2, True)


def interrupted():
    calls = itertools.count()

    def model(u):
        if next(calls) == 300:
            raise KeyboardInterrupt
        return own_code.solver(u)

    return tangentscope.FixedOperator(model, n=(8, 12), channels=2)


@pytest.mark.parametrize(("gate", "expected"), [("", 130), ("--require forecast=good", 1)])
def test_ctrl_c_saves_a_partial_card_that_passes_no_gate(run, gate, expected):
    model = f"--model stopped={__name__}:interrupted --data runs.npy"
    code, out, err = run(f"assess {model} --save card.tscope --json {gate}")
    assert "Stopped." in err
    assert (code, json.loads(out)["partial"]) == (expected, True)
    assert tangentscope.load("card.tscope").grades["forecast"] == "good"


def test_uses_are_chosen_with_commas(run):
    code, out, _ = run(f"{OWN} --uses forecast,physics --json")
    assert (code, list(json.loads(out)["uses"])) == (0, ["forecast", "physics"])
