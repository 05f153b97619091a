"""What a card asks of a model, and what is left of it when the work is cut short."""

import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope import progress
from tangentscope.diagnostics.assessment import allowance, free_run
from tangentscope.errors import RequestError


def drift(u):
    return 0.7 * np.asarray(u) + 0.3 * np.roll(np.asarray(u), 1, -1)


def shift(u):
    return np.roll(u, 1, -1)


def runs_of(step, shape, count=8, frames=21):
    u = np.random.default_rng(0).standard_normal((count, *shape))
    states = [drift(drift(u))]
    for _ in range(frames - 1):
        states.append(step(states[-1]))
    return np.stack(states, axis=1)


class Counted:
    """A black box that counts its states, and presses Ctrl-C at one of them."""

    def __init__(self, step, size, interrupt_at=np.inf):
        self.step, self.size, self.interrupt_at, self.states = step, size, interrupt_at, 0

    def function(self):
        def model(u):
            self.states += np.asarray(u).size // self.size
            if self.states > self.interrupt_at:
                raise KeyboardInterrupt
            return self.step(np.asarray(u))

        return model


RUNS = runs_of(drift, (16,))


@pytest.mark.parametrize("n", [24, 36])
def test_a_black_box_spends_a_fixed_allowance_on_the_explanation(n):
    box = Counted(lambda u: drift(u) + 1e-3 * np.tanh(u), n * n)
    card = ts.assess(box.function(), data=runs_of(drift, (n, n)), free_steps=50)
    of_the_runs = 8 * (20 + 50) + 20
    assert of_the_runs < box.states < of_the_runs + 4200
    assert card.audit is not None
    assert card.grades["gradients"] is None
    assert "was not taken" in card.uses["gradients"].text


def test_with_a_solver_a_black_box_still_gets_its_gradient_graded():
    states = runs_of(drift, (288,), frames=1)[:, 0]
    card = ts.assess(
        drift,
        truth=lambda u: 0.7 * u + 0.3 * torch.roll(u, 1, -1),
        states=states,
        uses=["gradients"],
    )
    assert card.scalars()["gradient_error"] < 1e-5


def test_a_large_state_gets_fewer_modes_and_then_no_audit(monkeypatch):
    def net(u):
        return 0.7 * u + 0.3 * torch.roll(u, 1, -1)

    given = {"data": runs_of(drift, (24, 24), count=2), "uses": "forecast"}
    monkeypatch.setattr(allowance, "_LEAST_VALUES", 0)
    monkeypatch.setattr(allowance, "_VALUES_FOR_ONE_STATE", 576 * 320)
    fewer = ts.assess(net, **given)
    assert len(fewer.audit.per_state) == 1
    assert 1 <= max(fewer.audit.gains.k) < 6
    monkeypatch.setattr(allowance, "_VALUES_FOR_ONE_STATE", 576 * 100)
    none = ts.assess(net, **given)
    assert none.audit is None
    assert any("`ts.audit` makes one" in note for note in none.notes)
    assert none.grades["forecast"] == "good"


def test_short_runs_of_a_mid_sized_state_pay_for_only_a_few_audited_states():
    def net(u):
        return 0.7 * u + 0.3 * torch.roll(u, 1, -1)

    card = ts.assess(net, data=runs_of(drift, (96, 96), count=2, frames=10), uses="forecast")
    assert len(card.audit.per_state) == 2
    assert max(card.audit.gains.k) == 6


def test_an_audit_reports_its_progress():
    reports = []
    ts.audit(drift, truth=drift, states=RUNS[:2, 0], on_progress=lambda *now: reports.append(now))
    assert reports[-1] == (100, 100)


def test_a_state_may_have_hundreds_of_channels():
    runs = runs_of(drift, (300, 16), count=2, frames=4)
    card = ts.assess(drift, data=runs, channels=300, free_steps=5)
    assert "300 channels" in card.read
    assert card.scalars()["anomaly_error"] < 1e-12
    with pytest.raises(RequestError, match="1024"):
        ts.assess(drift, data=np.zeros((1, 3, 1025, 8)), channels=1025)


@pytest.mark.parametrize("step", [shift, lambda u: 0 * u], ids=["cycle", "fixed point"])
def test_runs_that_repeat_need_no_more_calls_and_get_the_same_card(step, monkeypatch):
    given = {"data": runs_of(shift, (16,)), "uses": ["stability", "statistics"], "stationary": True}
    quick, slow = Counted(step, 16), Counted(step, 16)
    card = ts.assess(quick.function(), free_steps=300, **given)
    monkeypatch.setattr(free_run, "_can_repeat", lambda _: False)
    whole = ts.assess(slow.function(), free_steps=300, **given)
    assert slow.states - quick.states >= 8 * 250
    assert card.scalars() == whole.scalars()
    assert card.free_run == whole.free_run
    assert card.time_means == whole.time_means


def test_a_forced_run_at_rest_goes_on():
    def forced(u, push):
        return u * (1 + push)

    push = np.zeros((8, 201))
    push[:, 100:] = 1.0
    runs = runs_of(lambda u: u, (16,))
    card = ts.assess(forced, data=runs, inputs={"push": push}, uses="stability")
    assert 100 < card.scalars()["blew_up_at"] < 110


def test_uses_choose_what_is_measured():
    box = Counted(lambda u: 0.99 * drift(u), 16)
    card = ts.assess(box.function(), data=RUNS, uses=["physics", "forecast"])
    whole = ts.assess(lambda u: 0.99 * drift(u), data=RUNS, free_steps=60)
    assert list(card.uses) == ["forecast", "physics"]
    assert card.uses["forecast"] == whole.uses["forecast"]
    assert card.grades["stability"] is None
    assert "blew_up_at" not in card.scalars()
    assert not card.partial
    assert box.states < 1500
    assert card.figure().axes


@pytest.mark.parametrize("uses", [[], ["speed"], 3, "stable"])
def test_unknown_uses_are_refused(uses):
    with pytest.raises(RequestError, match="uses must be some of forecast, stability"):
        ts.assess(drift, data=RUNS, uses=uses)


def test_a_map_has_no_stability_to_choose():
    given = {"inputs": RUNS[:, 0], "outputs": RUNS[:, 1]}
    assert list(ts.assess(drift, uses="forecast", **given).uses) == ["forecast"]
    with pytest.raises(RequestError, match="for a steady map"):
        ts.assess(drift, uses="stability", **given)


def test_ctrl_c_returns_the_card_so_far(tmp_path):
    card = ts.assess(Counted(drift, 16, interrupt_at=2000).function(), data=RUNS)
    assert card.partial
    assert card.grades["forecast"] == "good"
    assert card.grades["stability"] is card.grades["gradients"] is None
    assert "so far" in card.uses["stability"].text
    assert "bounded_steps" not in card.scalars()
    assert "partial" in repr(card)
    assert "partial" in card.to_csv()
    card.save(tmp_path / "card.tscope")
    assert ts.load(tmp_path / "card.tscope").partial


def test_stability_is_not_good_before_the_audit_has_looked_for_growth():
    box = Counted(drift, 16, interrupt_at=8 * 220 + 100)
    card = ts.assess(box.function(), data=RUNS, free_steps=200)
    assert card.scalars()["bounded_steps"] == 200
    assert card.grades["stability"] is None


def test_ctrl_c_before_the_forecast_is_an_interrupt():
    with pytest.raises(KeyboardInterrupt):
        ts.assess(Counted(drift, 16, interrupt_at=100).function(), data=RUNS)


@pytest.mark.parametrize(
    ("seconds", "said"), [(0.1, ""), (60.0, "about 97 minutes more at this pace")]
)
def test_only_long_work_is_announced(monkeypatch, capsys, seconds, said):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(progress, "time", clock := Clock())
    with progress.progress("assess", logged=False) as update:
        for done in range(1, 101):
            clock.now += seconds
            update(done, 100)
    assert capsys.readouterr().err.strip() == (f"assess will take {said}." if said else "")
