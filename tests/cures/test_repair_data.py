"""Repair from data alone."""

import numpy as np
import pytest
import torch
from torch import nn
from trainable import QUICK, QUIET, Gain, Pointwise

import tangentscope as ts
from tangentscope.cures.repair.from_data import DampedLoss
from tangentscope.cures.repair.settings import RepairSettings
from tangentscope.cures.repair.silence import SilentWaves
from tangentscope.models.loading import model_of
from tangentscope.problems.prompting import Prompting
from tangentscope.problems.surrogate import Surrogate

N = 16
WAVES = np.arange(N // 2 + 1)
STATES = ts.random_states(0, 10, N, bandwidth=2)


def runs_of(step, states, steps=12):
    frames = [states]
    for number in range(steps):
        frames.append(step(frames[-1], number))
    return np.stack(frames, axis=1)


RUNS = runs_of(lambda u, _: np.roll(u, 1, -1), STATES)


class Waves(nn.Module):
    """It moves each wave on by one point, and multiplies it by a gain of its own."""

    def __init__(self, low, high):
        super().__init__()
        self.gains = nn.Parameter(torch.tensor(np.where(WAVES < 3, low, high)))

    def forward(self, u):
        return torch.fft.irfft(self.gains * torch.fft.rfft(u.roll(1, -1)))


def test_damping_ends_a_blow_up_that_outputs_alone_do_not():
    model = Waves(0.99, 1.6)
    fields = {"data": RUNS, "steps": 40, "rate": 0.05, "free_steps": 100, **QUIET}
    better = ts.repair(model, control=True, **fields)
    assert better.cards["before"].grades["stability"] == "poor"
    assert better.cards["control"].grades["stability"] == "poor"
    assert better.cards["repaired"].grades["stability"] == "good"
    assert better.earned_its_time
    assert better.model.gains[3:].abs().max() < 1
    assert better.model.gains[1:3].tolist() == pytest.approx([1, 1], abs=0.005)
    assert "The tangents earned their time" in better.to_html()
    assert model.gains[-1] == 1.6


def test_the_card_names_repair_only_for_a_model_that_it_can_train():
    def next_step(model):
        return ts.assess(model, data=RUNS, free_steps=30).uses["forecast"].next_step

    model = Waves(0.99, 9.0)
    assert next_step(model) == "better = ts.repair(model, data=runs)"
    gains = model.gains.detach().numpy()
    assert "ts.stabilize" in next_step(lambda u: np.fft.irfft(gains * np.fft.rfft(np.roll(u, 1))))


def test_an_exact_model_is_left_as_it_is():
    result = ts.repair(Waves(1.0, 1.0), data=RUNS, steps=4, rate=0.01, **QUICK)
    assert result.model.gains[:3].tolist() == pytest.approx([1, 1, 1], abs=1e-5)


def loss_of(model, weight=0.5, **fields):
    """The held-out loss of this model, and that of a batch of several calls in a row."""
    loaded = model_of(model, "auto", fields.get("inputs", ()))
    problem = ts.Problem(**fields)
    loss = DampedLoss(
        Surrogate(loaded, problem, Prompting()), problem, RepairSettings(weight=weight)
    )
    with torch.no_grad():
        return loss.held_out(), loss.stages()[-1][1](np.random.default_rng(0)).item()


def test_the_term_is_half_the_response_to_noise_in_the_silent_waves():
    silent_share = 11 / N  # all but the mean and two waves
    expected = 0.5 * 3 * 0.04 * np.sqrt(silent_share)
    assert loss_of(Waves(1.0, 3.0), data=RUNS)[0] == pytest.approx(expected, rel=0.05)


def test_the_loss_is_the_same_in_any_units_and_beside_any_fixed_pattern():
    zero = 1e5 * np.stack([np.ones(N), np.sin(2 * np.pi * np.arange(N) / N)])
    pairs = np.stack([RUNS, RUNS[::-1]], axis=2)

    def loss(zero, scale):
        waves, zero, scale = Waves(0.9, 2.0), torch.tensor(zero), torch.tensor(scale)[:, None]
        data = zero + scale * torch.tensor(pairs)
        return loss_of(lambda u: zero + waves(u - zero), data=data, channels=2)

    assert loss(zero[[0, 0]], [1e-2, 1e3]) == pytest.approx(loss(0 * zero, [1.0, 1.0]), rel=1e-4)
    space = ts.Grid(N).fitted([zero[1] + STATES])
    noise = SilentWaves(space, space.basis(), zero[1] + STATES).added_to(
        STATES, np.random.default_rng(0)
    )
    assert np.abs(np.fft.rfft(noise - STATES)[:, :3]).max() < 1e-6


def test_an_exact_model_with_a_history_several_frames_and_a_forcing_has_no_error():
    force = np.random.default_rng(0).normal(size=(10, 13))
    nu = np.linspace(0.5, 1, 10)
    runs = runs_of(lambda u, t: nu[:, None] * np.roll(u, 1, -1) + force[:, t, None], STATES)

    def forced(frames, nu, force):
        return nu * frames[-1].roll(1, -1) + force

    def twice(frames):
        return torch.stack([frames[0].roll(2, -1), frames[1].roll(2, -1)])

    model = ts.FixedOperator(forced, history=3)
    assert max(loss_of(model, 0, data=runs, inputs={"nu": nu, "force": force})) < 1e-12
    assert max(loss_of(ts.FixedOperator(twice, history=2, predicts=2), 0, data=RUNS)) < 1e-12


def square_mesh():
    from skfem import MeshTri

    mesh = MeshTri().refined(4)
    return ts.Mesh(mesh.p.T, mesh.t.T), mesh.p


def masked_sphere():
    lat, lon = np.linspace(-80, 80, 12), np.arange(24) * 15.0
    mask = np.ones((12, 24), dtype=bool)
    mask[5:7, :4] = False
    y, x = np.meshgrid(np.radians(lat), np.radians(lon), indexing="ij")
    return ts.Sphere(lat, lon, mask=mask), (np.sin(y), np.cos(y) * np.cos(x))


@pytest.mark.parametrize("make", [square_mesh, masked_sphere])
def test_the_noise_avoids_the_data_s_waves_on_any_space(make):
    space, (x, y) = make()
    a, b = np.random.default_rng(0).normal(size=(2, 12, *[1] * x.ndim))
    frames = space.filled(a * np.cos(3 * x) + b * y, np.nan)
    space = space.fitted([frames])
    silent = SilentWaves(space, space.basis(), frames)
    noise = space.standard(silent.added_to(frames / 2, np.random.default_rng(1)) - frames / 2)
    data = space.anomalies(frames)
    overlaps = space.overlaps(noise, data)[:, 0] / space.norms(noise) / space.norms(data)
    assert np.sqrt(np.mean(noise**2)) == pytest.approx(0.04, rel=0.15)
    assert np.sqrt(np.mean(overlaps**2)) < 0.3 / np.sqrt(space.size)  # white noise would give 1

    runs = runs_of(lambda u, _: 0.95 * u, frames[:5], 6)
    model = Pointwise(np.full(space.shape, 0.9))
    better = ts.repair(model, data=runs, space=make()[0], steps=12, rate=0.01, **QUICK)
    assert better.after.metrics.anomaly_error < better.before.metrics.anomaly_error / 2


def test_the_noise_moves_no_wall_and_crosses_no_zero():
    frames = np.maximum(STATES, 0)
    frames[:, 0] = 0.5
    space = ts.Grid(N).fitted([frames])
    noisy = SilentWaves(space, space.basis(), frames).added_to(frames, np.random.default_rng(0))
    assert (noisy != frames).any()
    assert noisy.min() == 0
    assert (noisy[:, 0] == 0.5).all()


def test_data_that_fills_every_wave_is_said_to():
    white = np.random.default_rng(0).normal(size=(10, N))
    result = ts.repair(Gain(0.8), data=runs_of(lambda u, _: 0.9 * u, white), steps=4, **QUICK)
    assert "silent in no wave" in result.notes[-1]


def test_one_long_run_is_cut_into_pieces_with_its_forcing():
    force = np.sin(np.arange(301) / 5)
    run = runs_of(lambda u, t: 0.9 * u + force[t] * STATES[1], STATES[:1], 300)

    class Forced(Gain):
        def forward(self, u, force):
            return super().forward(u) + force * torch.tensor(STATES[1])

    fields = {"data": run, "inputs": {"force": force[None]}, "steps": 24, "rate": 0.01, **QUICK}
    better = ts.repair(Forced(0.85), weight=0, **fields)
    assert better.record["pieces_of_each_run"] == 3
    assert better.model.factor.item() == pytest.approx(0.9, abs=0.005)


def test_a_model_with_its_channels_last_is_repaired():
    class PerChannel(Gain):
        def forward(self, u):
            return self.factor * u.roll(1, -2)

    data = np.stack([RUNS, 300 + 10 * RUNS[::-1]], axis=-1)[:4]
    fields = {"layout": "sample time x channel", "channels_last": True, "rate": 1e-4, **QUICK}
    better = ts.repair(PerChannel([1.0, 1.001]), data=data, steps=24, **fields)
    assert better.model.factor.tolist() == pytest.approx([1, 1], abs=3e-4)


@pytest.mark.parametrize(
    ("model", "fields", "cause"),
    [
        (Gain(1.0), {"inputs": STATES, "outputs": STATES}, "needs a solver as `truth`"),
        (Gain(1.0), {"data": RUNS[:1, :5]}, "needs 3 or more"),
        (
            Gain(1.0),
            {"inputs": [STATES[0], STATES[1, :9]], "outputs": [STATES[0], STATES[1, :9]]},
            "points",
        ),
        ("advection", {"data": np.repeat(RUNS, 7, axis=-1)[..., :100]}, "leave truth and data out"),
    ],
)
def test_what_data_cannot_repair_is_refused(model, fields, cause):
    with pytest.raises(ts.RequestError, match=cause):
        ts.repair(model, steps=1, **fields)
