"""A repair beside its control, and the harm that its cards catch."""

import pickle
import time
from collections import Counter

import numpy as np
import pytest
import torch
from linear import multiplier
from torch import nn

import tangentscope as ts
from tangentscope.api import repair_cards
from tangentscope.api.preparing import setup_of
from tangentscope.api.repair_loss import RepairLoss
from tangentscope.api.repair_notes import on_the_cards, verdict_on
from tangentscope.models.training.fine_tuning import RepairSettings

N = 16
WAVES = np.arange(N // 2 + 1)
HEAT = np.exp(-0.005 * WAVES**2)
STATES = ts.random_states(0, 30, N, bandwidth=2)
QUIET = {"on_progress": lambda *_: None}


class Gain(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Parameter(torch.tensor(factor, dtype=torch.float64))

    def forward(self, u):
        return self.factor * u


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a hundredth of a second, so that no result depends on the machine."""
    now = [time.perf_counter()]
    monkeypatch.setattr("time.perf_counter", lambda: now.__setitem__(0, now[0] + 0.01) or now[0])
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
        model, truth=truth, inputs=STATES, minutes=0.15, rate=0.05, control=True, **QUIET
    )
    assert 7 < clock[0] - start < 9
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
    assert str(result).splitlines()[1].split() == ["before", "repaired", "control"]
    for text in (str(result), result.to_html(), str(pickle.loads(pickle.dumps(result)))):
        assert "The tangents earned their time." in text


def test_tangents_do_not_earn_their_time_on_a_mesh_where_outputs_teach_it_all(clock):
    from skfem import MeshTri

    mesh = MeshTri().refined(2)
    fields = {"truth": lambda a: 2 * a, "space": ts.Mesh(mesh.p.T, mesh.t.T), **QUIET}
    inputs = np.random.default_rng(0).normal(size=(12, 25))
    result = ts.repair(Gain(1.5), inputs=inputs, steps=60, rate=0.03, control=True, **fields)
    assert result.control.model.factor.item() == pytest.approx(2, abs=0.005)
    assert result.cards["control"].grades["gradients"] == "good"
    assert result.earned_its_time is False
    assert "outputs alone did as well" in result.verdict


def test_weights_that_blow_up_are_not_kept_though_their_loss_is_lowest():
    """The truth grows by 5% a step at the given states, and levels off. A factor never does."""
    waves = ts.random_states(0, 20, N, bandwidth=1)
    waves /= waves.std(axis=1, keepdims=True)

    def truth(u):
        return 1.05 * u.roll(2, -1) / (1 + torch.relu(u.square().mean(-1, keepdim=True) - 1.2))

    class Travelling(Gain):
        def forward(self, u):
            return super().forward(u.roll(2, -1))

    fields = {"steps": 40, "rate": 0.03, "run_share": 0, "free_steps": 80, **QUIET}
    result = ts.repair(Travelling(0.9), truth=truth, states=waves, **fields)
    assert "stability from no grade (bounded) to poor (blows up at" in result.record["avoided"]
    assert result.record["kept_share"] == 0.6
    assert result.model.factor.item() == pytest.approx(0.9 + 0.6 * 0.15, abs=0.005)
    assert result.cards["repaired"].scores.blew_up_at is None
    assert "So it kept 60% of the change" in str(result)


def test_every_grade_that_falls_gets_a_warning_and_a_blow_up_earns_nothing():
    before, after = (
        ts.assess(Gain(factor), truth=lambda u: 0.99 * u, states=STATES[:2], free_steps=60)
        for factor in (0.99, 1.05)
    )
    notes = on_the_cards({"before": before, "repaired": after}, {})
    warned = [note.split()[2] for note in notes if note.startswith("Warning")]
    assert warned == ["forecast", "stability", "gradients"]
    record = {"training_seconds": 9, "steps_done": 5, "kept_step": 5}
    cards = {"before": before, "repaired": after, "control": after}
    assert verdict_on(cards, record, record)[0] is False
    assert verdict_on(cards, record, record | {"training_seconds": 2})[0] is None


class Pieces(nn.Module):
    """A slope for values under 1, and another for those above."""

    def __init__(self):
        super().__init__()
        self.slopes = nn.Parameter(torch.tensor([0.9, 0.9], dtype=torch.float64))

    def forward(self, u):
        return 0.2 + self.slopes[0] * u.clamp(max=1) + self.slopes[1] * (u - 1).relu()


def test_a_model_is_taught_where_its_runs_go_and_a_solver_may_refuse_those_states():
    states = np.random.default_rng(0).uniform(-0.9, 0.9, (20, N))

    def truth(u):
        return 0.2 + 0.9 * u.clamp(max=1) + 0.7 * (u - 1).relu()

    def fussy(u):
        if u.max() > 1.9:
            raise ValueError("out of range")
        return truth(u)

    for solver in (truth, fussy):
        result = ts.repair(
            Pieces(), truth=solver, states=states, steps=40, rate=0.03, free_steps=20, **QUIET
        )
        assert result.model.slopes.tolist() == pytest.approx([0.9, 0.7], abs=0.03)


def test_one_direction_in_16_moves_only_the_mean_however_the_points_are_weighted():
    space = ts.Sphere(np.linspace(-60, 60, 4), np.arange(4) * 90.0)
    fields = {"truth": lambda u: u / 2, "states": STATES.reshape(-1, 4, 4), "space": space}
    setup = setup_of(fields | {"model": ts.FixedOperator(Gain(1.0))})
    batch = {"": np.repeat(fields["states"][:1], 800, 0)}
    [examples] = RepairLoss(setup, RepairSettings()).examples(batch, np.random.default_rng(0))
    spreads = setup.domain.physical(examples.targets.direction).std(axis=(1, 2))
    assert np.mean(spreads < 1e-9) == pytest.approx(1 / 16, abs=0.02)


def test_the_reported_states_chose_nothing_and_no_true_step_is_solved_twice(monkeypatch):
    calls, heat, starts = Counter(), multiplier(HEAT, "numpy"), {}

    def solver(u):
        calls[np.asarray(u).tobytes()] += 1
        return heat(np.asarray(u))

    def watched(cards, model, of=repair_cards.Cards.of):
        earlier, card = calls.total(), of(cards, model)
        asked = starts.setdefault(frozenset(u.tobytes() for u in cards._setup.sample), [])
        asked.append(calls.total() - earlier)
        return card

    monkeypatch.setattr(repair_cards.Cards, "of", watched)
    result = ts.repair(Gain(0.9), truth=solver, states=STATES[:10], steps=8, rate=0.02, **QUIET)
    reported, choosing = starts
    assert reported == {u.tobytes() for u in STATES[result.record["audited"]]}
    assert not reported & choosing
    assert starts[choosing][0] > 10 * 2 * N and set(starts[choosing][1:]) == {0}


def test_one_step_on_outputs_calls_a_black_box_under_500_times_and_says_what_it_skipped():
    calls = []

    def solver(u):
        calls.append(1)
        return np.roll(np.asarray(u, float), 1, -1)

    states = np.random.default_rng(0).normal(size=(400, 16, 16))
    model = nn.Conv2d(1, 1, 3, padding=1)
    result = ts.repair(model, truth=solver, states=states, steps=1, weight=0, **QUIET)
    assert "Its grades were not checked" in str(result)
    assert len(calls) < 500


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"control": True, "weight": 0}, "its own control"),
        ({"control": "no"}, "True or False"),
        ({"run_share": 2}, "run_share"),
        ({"free_steps": 0}, "free_steps"),
    ],
)
def test_settings_that_make_no_sense_are_refused(fields, cause):
    with pytest.raises(ts.RequestError, match=cause):
        ts.repair(Gain(1.0), truth=torch.sin, states=STATES, **fields)
