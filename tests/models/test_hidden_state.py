"""Models with a memory, against plain loops and closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError
from tangentscope.diagnostics.studies.rollout import randomness

N = 16
X = 2 * np.pi * np.arange(N) / N
STATES = np.array([np.sin(X + phase) + 0.3 * np.cos(2 * X - phase) for phase in range(4)])


def in_numpy(u, h):
    """A memory that grows for three steps, beside a count of the steps."""
    h = h or {"past": [], "count": 0}
    past = [*h["past"][-2:], np.asarray(u)]
    mean = np.roll(sum(past) / len(past), 1)
    return mean * 0.999 ** h["count"], {"past": past, "count": h["count"] + 1}


def in_torch(u, h):
    mean, last = (u, u) if h is None else h
    return torch.tanh(0.5 * u.roll(1, -1) + 0.3 * mean + 0.2 * last), (0.9 * mean + 0.1 * u, u)


def in_place(u, h):
    h = torch.zeros_like(u) if h is None else h
    h += 0.1 * u
    return u.mul_(0.9).add_(0.1 * h.roll(1, -1)), h


def in_jax(u, h):
    h = {"mean": 0 * u} if h is None else h
    return jnp.tanh(jnp.roll(u, 1) + h["mean"]), {"mean": 0.5 * h["mean"] + 0.1 * u}


class Lstm(nn.Module):
    """It needs a batch, which is the second axis of its hidden state."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = nn.LSTM(N, N, num_layers=2, batch_first=True)

    def forward(self, u, h):
        change, h = self.lstm(u.unsqueeze(1), h)
        return u + change[:, 0, :], h


MODELS = {
    "numpy": (in_numpy, np.array),
    "torch": (in_torch, torch.tensor),
    "in place": (in_place, torch.tensor),
    "jax": (in_jax, jnp.array),
    "lstm": (Lstm(), lambda u: torch.tensor(u[None]).float()),
}


def plain_run(name, state, steps):
    function, native = MODELS[name]
    u, h, frames = native(state), None, [state]
    for _ in range(steps):
        with torch.no_grad():
            u, h = function(u, h)
        frames.append(np.asarray(u, float).reshape(N).copy())
    return np.array(frames)


def recurrent(name):
    return FixedOperator(MODELS[name][0], hidden=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_rollout_is_the_plain_loop(name):
    runs = np.array([plain_run(name, state, 8) for state in STATES])
    result = ts.rollout(recurrent(name), data=runs)
    assert result.to_pandas()["max_error"].max() < 1e-5


def leapfrog(u, h, speed=0.4):
    """It needs its last state, and starts with an Euler step."""
    slope = speed * (u.roll(1, -1) - u.roll(-1, -1))
    return u + slope / 2 if h is None else h + slope, u


def leapfrog_run(state, steps, speeds=None):
    u, h, frames = torch.as_tensor(state), None, [torch.as_tensor(state)]
    for step in range(steps):
        u, h = leapfrog(u, h, 0.4 if speeds is None else speeds[step])
        frames.append(u)
    return torch.stack(frames)


def test_a_forecast_from_the_middle_of_a_run_has_read_the_frames_before_it():
    runs = leapfrog_run(STATES[0], 260)[None]
    card = ts.assess(FixedOperator(leapfrog, hidden=True), data=runs, free_steps=100)
    assert "cut into 2 pieces" in card.read
    assert card.per_run["anomaly_error"].max() < 1e-9
    assert card.grades["stability"] == "good"
    assert any("holds the hidden state fixed" in note for note in card.notes)
    assert card.audit.metrics.anomaly_error < 1e-9


def test_a_blow_up_that_only_the_memory_brings_is_found_at_its_step():
    def restless(u, h):
        h = 0 if h is None else h + 1
        return u.roll(1, -1) * (1 if h < 29 else 1e3), h

    runs = np.array([[np.roll(state, step) for step in range(10)] for state in STATES])
    card = ts.assess(FixedOperator(restless, hidden=True), data=runs, free_steps=100)
    assert card.scalars()["bounded_steps"] == 29
    assert "stabilize" not in str(card)


def test_a_forcing_reaches_each_step_by_name():
    speeds = np.linspace(0.1, 0.5, 40)
    runs = torch.stack([leapfrog_run(state, 39, speeds) for state in STATES])
    model = FixedOperator(leapfrog, hidden=True)
    card = ts.assess(model, data=runs, inputs={"speed": speeds[None]}, steps=10, free_steps=10)
    assert card.per_run["anomaly_error"].max() < 1e-9


@pytest.mark.parametrize("name", ["numpy", "torch", "jax", "lstm"])
def test_the_adjoint_passes_through_the_hidden_state(name):
    """The truth stands still, so its gradient is the first state's anomaly."""
    anomaly = STATES[0] - STATES[0].mean()

    def objective(state):
        return ((plain_run(name, state, 5)[-1] - STATES[0].mean()) ** 2).sum() / 2

    steps = 1e-2 * np.eye(N)
    gradient = [(objective(STATES[0] + d) - objective(STATES[0] - d)) / 2e-2 for d in steps]
    found = ts.adjoint(recurrent(name), truth=lambda u: u, base=STATES[0], steps=5).rows[-1]
    ratio = np.linalg.norm(gradient) / np.linalg.norm(anomaly)
    assert found["norm_ratio"] == pytest.approx(ratio, rel=2e-3)
    assert found["cosine"] == pytest.approx(
        gradient @ anomaly / ratio / (anomaly @ anomaly), abs=2e-3
    )


def test_a_card_s_gradient_counts_what_goes_through_the_memory():
    def delayed(u, h):
        """After its first step it is the truth only if it is handed its own last output."""
        last = u if h is None else h
        return (new := 0.95 * last.roll(1, -1)), new

    model = FixedOperator(delayed, hidden=True)
    card = ts.assess(model, truth=lambda u: 0.95 * u.roll(1, -1), states=STATES, free_steps=10)
    assert card.scalars()["gradient_error"] < 1e-9


def test_a_card_says_that_a_detached_memory_spoils_autograd():
    def truncated(u, h):
        return leapfrog(u, None if h is None else h.detach())

    model = FixedOperator(truncated, hidden=True)
    card = ts.assess(model, truth=lambda u: u.roll(1, -1), states=STATES[:2], free_steps=10)
    assert any("h.detach()" in note for note in card.notes)


def test_the_audit_holds_the_hidden_state_fixed_and_claims_no_growth():
    def euler(u):
        return leapfrog(u, None)[0]

    report = ts.audit(FixedOperator(leapfrog, hidden=True), truth=euler, states=STATES)
    assert report.metrics.tangent_error < 1e-9
    assert report.metrics.excess_growth is None
    assert "hidden_state_fixed" in [finding.code for finding in report.findings]


def test_noise_that_enters_only_through_the_memory_makes_an_ensemble():
    def noisy(u, h):
        return u if h is None else u + h, 0.1 * torch.randn_like(u)

    model = FixedOperator(noisy, hidden=True)
    rollout = ts.rollout(model, truth=lambda u: u, states=STATES, steps=5, members=16)
    spread = rollout.to_pandas()["spread"].to_numpy()
    assert spread[0] < 1e-12
    assert spread[4] / spread[1] == pytest.approx(2, rel=0.1)  # a random walk of 4 steps, and of 1
    assert randomness(True) in rollout.notes


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (leapfrog, r"FixedOperator\(model, hidden=True\)"),
        (lambda u, h=None: (u, h), r"FixedOperator\(f, hidden=True\)"),
        (FixedOperator(lambda u, h: u, hidden=True), "must return two things"),
        (FixedOperator(lambda u: (u, None), hidden=True), "hidden state is the second argument"),
        (FixedOperator(lambda u, h: (u[:4], h), hidden=True), r"expected an output of shape \(16,"),
    ],
)
def test_a_model_that_is_declared_wrongly_is_told_how(model, cause):
    with pytest.raises((ModelError, RequestError), match=cause):
        ts.rollout(model, truth=lambda u: u, states=STATES, steps=2)


def test_what_would_lose_the_memory_is_refused():
    model, problem = recurrent("torch"), ts.Problem(truth=lambda u: u, states=STATES)
    with pytest.raises(RequestError, match="Lyapunov exponents cannot be had"):
        ts.lyapunov(model, problem)
    with pytest.raises(RequestError, match="a repair cannot be had"):
        ts.repair(recurrent("lstm"), problem, steps=1)
    with pytest.raises(RequestError, match="a tangent loss cannot be had"):
        ts.TangentLoss(truth=torch.sin)(recurrent("lstm"), torch.tensor(STATES))
    with pytest.raises(RequestError, match="the truth has no hidden state"):
        ts.audit(lambda u: u, truth=model, states=STATES)
    with pytest.raises(RequestError, match="keep any further frames in the hidden state"):
        FixedOperator(leapfrog, hidden=True, history=2)
