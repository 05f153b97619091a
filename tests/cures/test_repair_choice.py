"""A repair beside its control, and the harm that its cards catch."""

import pickle
import time
from collections import Counter

import numpy as np
import pytest
import torch
from linear import multiplier
from torch import nn
from trainable import QUICK, QUIET, Gain

import tangentscope as ts
from tangentscope.cures.repair.verdict import verdict_on
from tangentscope.models.external import findings

N = 16
WAVES = np.arange(N // 2 + 1)
STATES = ts.random_states(0, 30, N, bandwidth=2)


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a hundredth of a second, so that no result depends on the machine."""
    now = [time.perf_counter()]

    def look():
        now[0] += 0.01
        return now[0]

    monkeypatch.setattr("time.perf_counter", look)
    return now


def smoothing_map():
    """The model is exact for the inputs, which hold two waves, and passes all others through."""
    layer, true = nn.Linear(N, N, bias=False).double(), np.where(WAVES < 3, 0.5, 0.1)
    matrix = multiplier(true, "numpy")(np.eye(N))
    unseen = multiplier(1.0 * (WAVES > 2), "numpy")(np.eye(N))
    layer.weight.data = torch.tensor(matrix + unseen @ np.diag(np.sin(np.arange(N)))).T.contiguous()
    return layer, multiplier(true)


def test_tangents_earn_their_time_where_outputs_teach_nothing(clock):
    model, truth = smoothing_map()
    start = clock[0]
    result = ts.repair(
        model, truth=truth, inputs=STATES, minutes=0.2, rate=0.05, control=True, **QUIET
    )
    assert 11 < clock[0] - start < 13.2
    seconds = [each.record["training_seconds"] for each in (result, result.control)]
    assert seconds[1] == pytest.approx(seconds[0], rel=0.05)
    errors = ts.compare(result.cards)["gradient_error"]
    assert errors["control"] == pytest.approx(errors["before"], rel=0.1)
    assert errors["repaired"] < errors["control"] / 4
    alone = ts.assess(result.model, truth=truth, inputs=STATES[result.record["audited"]])
    assert result.cards["repaired"].scalars() == pytest.approx(alone.scalars())
    response = np.sqrt((5 * 0.5**2 + 11 * 0.1**2) / N) / 0.5  # to white noise
    assert result.record["tangent_weight"] == pytest.approx(0.5 * STATES.std() / response, rel=0.4)
    assert result.earned_its_time is True
    assert str(result).splitlines()[1].split()[:3] == ["before", "repaired", "control"]
    for text in (str(result), result.to_html(), str(pickle.loads(pickle.dumps(result)))):
        assert "The tangents earned their time." in text


def test_tangents_do_not_earn_their_time_on_a_mesh_where_outputs_teach_it_all(clock):
    from skfem import MeshTri

    mesh = MeshTri().refined(2)
    fields = {"truth": lambda a: 2 * a, "space": ts.Mesh(mesh.p.T, mesh.t.T), **QUIET}
    inputs = np.random.default_rng(0).normal(size=(6, 25))
    result = ts.repair(Gain(1.5), inputs=inputs, steps=60, rate=0.03, control=True, **fields)
    assert result.control.model.factor.item() == pytest.approx(2, abs=0.005)
    assert result.cards["control"].grades["gradients"] == "good"
    assert result.earned_its_time is False
    assert "outputs alone did as well" in result.verdict


def test_a_short_repair_overruns_and_says_so(clock):
    result = ts.repair(Gain(1.5), truth=lambda a: 2 * a, inputs=STATES[:3], minutes=1e-4, **QUIET)
    assert result.record["steps_done"] == 1
    assert "more than `minutes`" in result.notes[-1]


def test_a_control_that_stopped_early_settles_nothing():
    card = ts.assess(Gain(2.0), truth=lambda a: 2 * a, inputs=STATES[:2])
    cards = dict.fromkeys(["before", "repaired", "control"], card)
    assert verdict_on(cards, {"training_seconds": 9}, {"training_seconds": 2}).earned is None


class Travelling(Gain):
    def forward(self, u):
        return super().forward(u.roll(2, -1))


def levelling_off(u):
    """It grows by 5% a step up to a size of 3, and then stops growing. A factor never does."""
    return 1.05 * u.roll(2, -1) / (1 + torch.relu(u.square().mean(-1, keepdim=True) - 9) / 9)


def repaired_factor(factor):
    waves = ts.random_states(0, 10, N, bandwidth=1)
    waves /= waves.std(axis=1, keepdims=True)
    fields = {"steps": 40, "rate": 0.02, "run_share": 0, "free_steps": 200, **QUIET}
    return ts.repair(Travelling(factor), truth=levelling_off, states=waves, **fields)


def test_weights_that_blow_up_give_way_to_a_share_of_the_change():
    result = repaired_factor(0.9)
    assert "stability went from good (bounded) to poor (blows up at" in result.record["avoided"]
    assert result.model.factor.item() == pytest.approx(0.9 + 0.6 * 0.15, abs=0.005)
    assert result.cards["repaired"].scores.blew_up_at is None
    assert "So it kept 60% of the change" in str(result)


def test_if_every_candidate_does_harm_the_model_is_unchanged_and_the_weights_are_at_hand(tmp_path):
    result = repaired_factor(1.0)
    assert not result.changed
    assert result.model.factor.item() == 1.0
    assert result.cards["repaired"] is result.cards["before"]
    assert result.cards["rejected"].grades["stability"] == "poor"
    assert "The model is unchanged" in str(result)
    result.rejected.save(tmp_path / "rejected.safetensors")
    ts.load_weights(loaded := Gain(0.0), tmp_path / "rejected.safetensors")
    assert loaded.factor.item() == pytest.approx(1.05, abs=0.005)


def test_harm_that_only_the_reported_states_show_leaves_the_model_unchanged():
    class ByFactor(Gain):
        def forward(self, a, factor):
            return super().forward(a)

    # The model is right for the two cases that are reported, and wrong for all others.
    factors = np.full(10, 3)
    reported = np.random.default_rng(0).permutation(10)[:2]
    factors[reported] = 2
    fields = {
        "truth": lambda a, factor: factor * a,
        "inputs": {"a": STATES[:10], "factor": factors},
    }
    result = ts.repair(ByFactor(2.0), steps=30, rate=0.1, **fields, **QUIET)
    assert result.record["audited"] == reported.tolist()
    assert result.model.factor.item() == 2
    assert result.rejected.model.factor.item() == pytest.approx(3, abs=0.05)
    assert "went from good" in result.record["rejected"]


def test_a_repair_searches_once_for_the_way_to_call_each_function(monkeypatch):
    roles = []

    def watched(call, *others, find_call=findings.find_call):
        roles.append(call.role)
        return find_call(call, *others)

    monkeypatch.setattr(findings, "find_call", watched)
    ts.repair(Gain(0.9), truth=lambda u: u, states=STATES[:3], steps=12, rate=0.01, **QUICK)
    assert sorted(roles) == ["model", "truth"]


def test_the_cards_share_the_solver_s_runs():
    calls = Counter()

    def solver(u):
        calls[np.asarray(u).tobytes()] += 1
        return 0.95 * np.roll(np.asarray(u), 1)

    fields = {"states": STATES[:3], "steps": 4, "rate": 0.01, "run_share": 0, **QUICK}
    result = ts.repair(Travelling(0.9), truth=solver, **fields)
    state = STATES[result.record["audited"][0]]
    for _ in range(20):
        state = 0.95 * np.roll(state, 1)
    assert calls[state.tobytes()] == 1
