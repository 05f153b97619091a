"""Nothing that a user's function returns or keeps is trusted, and no trial leaves a trace in it."""

import copy
import itertools
import pickle
import random
import types
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import tangentscope as ts

N = 16
STATES = ts.random_states(0, 4, N, bandwidth=4)
RUNS = np.stack([np.roll(STATES, step, -1) for step in range(11)], axis=1)
EAST = np.roll(np.eye(N), 1, axis=0)
# Four independent draws add up to twice the noise of one, which is 0.1.
SPREAD = np.mean(0.2 / RUNS[:, :5].var(axis=1).mean(axis=1) ** 0.5)
my_code = types.ModuleType("my_code")


def east(u):
    return u[..., np.arange(N) - 1]


def last_error(model, **fields):
    return ts.rollout(model, **fields or {"data": RUNS}).column("anomaly_error")[-1]


def jacobian(model):
    return ts.jacobians(model, truth=east, base=STATES[0])[0]


def is_called_random(model):
    findings = ts.audit(model, truth=east, base=STATES[0]).findings
    return "nondeterministic" in [each.code for each in findings]


def reusing(empty):
    kept = {}

    def step(u):
        out = kept.setdefault((u.shape, u.dtype), empty(u))
        out[...] = east(u)
        return out

    return step


@pytest.mark.parametrize("arrays", ["torch", "numpy"])
def test_an_output_is_copied_before_the_function_overwrites_it(arrays):
    step = ts.FixedOperator(reusing(lambda u: 0 * u), arrays=arrays)
    assert last_error(step, truth=east, states=STATES, steps=5) < 1e-9
    assert last_error(east, truth=step, states=STATES, steps=5) < 1e-9
    reference = ts.reference(step, states=STATES, steps=5, gradients=False)
    assert last_error(east, truth=reference, steps=5, tangents=False) < 1e-9


def test_a_buffer_that_takes_the_output_gets_back_its_values_and_keeps_no_graph():
    class Writing(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("out", torch.zeros(N))

        def forward(self, u):
            return self.out.copy_(east(u))

    assert jacobian(model := Writing()) == pytest.approx(EAST)
    assert not model.out.any()
    assert not model.out.requires_grad


def test_threads_that_share_an_output_are_refused():
    step = ts.FixedOperator(reusing(np.empty_like), arrays="numpy")
    with ThreadPoolExecutor(2) as threads, pytest.raises(ts.ModelError, match="the same array"):
        ts.reference(step, states=STATES, steps=2, executor=threads)


class Noisy(nn.Module):
    """Its generator is private, as in most real modules."""

    def __init__(self):
        super().__init__()
        self._generator = torch.Generator().manual_seed(3)

    def forward(self, u):
        return east(u) + 0.1 * torch.randn(u.shape, generator=self._generator)


def noisy(draw):
    return lambda u: east(np.asarray(u)) + 0.1 * np.array([draw() for _ in range(N)])


def with_its_state(kind):
    if kind == "torch":
        return (model := Noisy()), lambda: model._generator.get_state().numpy()
    if kind == "global numpy":
        return noisy(lambda: np.random.normal()), np.random.get_state
    if kind == "global python":
        return noisy(lambda: random.gauss(0, 1)), random.getstate
    if kind == "python":
        return noisy((own := random.Random(1)).gauss), own.getstate
    if kind == "legacy numpy":
        return noisy((own := np.random.RandomState(1)).normal), own.get_state
    my_code.rng = own = np.random.default_rng(1)
    draw = own.normal if kind == "numpy" else lambda: my_code.rng.normal()
    return noisy(draw), lambda: own.bit_generator.state


@pytest.mark.parametrize(
    "kind", ["torch", "numpy", "legacy numpy", "python", "global numpy", "global python", "dotted"]
)
def test_noise_from_any_generator_is_noise_and_the_generator_is_left_as_it_was(kind):
    model, state = with_its_state(kind)
    before = pickle.dumps(state())
    first, second = (ts.rollout(model, data=RUNS, members=8, steps=4) for _ in range(2))
    assert first.column("spread")[-1] == pytest.approx(SPREAD, rel=0.15)
    assert first.column("spread")[-1] == second.column("spread")[-1]
    assert is_called_random(model)
    assert jacobian(model) == pytest.approx(EAST, abs=1e-6)
    assert pickle.dumps(state()) == before


def test_a_generator_that_is_made_at_the_first_call_is_found():
    class Lazy(Noisy):
        def forward(self, u):
            self._generator = self._generator or torch.Generator()
            return super().forward(u)

    (model := Lazy())._generator = None
    assert jacobian(model) == pytest.approx(EAST)


def test_noise_that_no_seed_fixes_gives_an_ensemble_and_no_derivative():
    model = noisy(lambda: np.random.default_rng().normal())
    result = ts.rollout(model, data=RUNS, members=8, steps=4)
    assert result.column("spread")[-1] == pytest.approx(SPREAD, rel=0.25)
    with pytest.raises(ts.ModelError, match="needs the same noise twice"):
        jacobian(model)


def test_noise_that_strikes_only_now_and_then_is_noise():
    own = np.random.default_rng(0)
    assert is_called_random(lambda u: east(u) * (1 + (own.random() < 0.3)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self._hidden = None

    def forward(self, u):
        self._hidden = u if self._hidden is None else self._hidden / 2 + u
        return east(u) + self._hidden / 10


class InABuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("time", torch.zeros(()))

    def forward(self, u):
        return east(u) + self.time.add_(1).sin()


class Learning(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, u):
        self.gain.data *= 0.9
        return self.gain * east(u)


class TwoFrames(nn.Module):
    """Equal calls in a row agree, since it remembers only its last input."""

    def __init__(self):
        super().__init__()
        self.frames = deque([torch.tensor(STATES[0])], maxlen=2)

    def forward(self, u):
        self.frames.append(u)
        return east(1.5 * u - 0.5 * self.frames[0])


class Tiring(nn.Module):
    calls = 0

    def forward(self, u):
        self.calls += 1
        return east(u) * (1 if self.calls <= 12 else 0.9)


@dataclass
class Clock:
    time: float = 0.0


class Nested(nn.Module):
    """Its state lies in plain data of every kind, and is both replaced and overwritten."""

    def __init__(self):
        super().__init__()
        self.layers = {"first": [torch.zeros(()), (torch.zeros(()),)]}
        self.run, self.total = types.SimpleNamespace(clock=Clock()), np.zeros(1)

    def forward(self, u):
        hidden = self.layers["first"]
        hidden[0] = hidden[0] + hidden[1][0].add_(1)
        self.run.clock.time += 0.1
        self.total += 1
        return east(u) + hidden[0]


def everything_in(module):
    return repr(vars(module)), repr(module.state_dict())


@pytest.mark.parametrize("kind", [Recurrent, InABuffer, Learning, TwoFrames, Tiring, Nested])
def test_a_module_that_keeps_state_is_refused_and_left_as_it_was(kind):
    before = everything_in(model := kind())
    with pytest.raises(ts.ModelError, match="keeps state between calls.*history=2"):
        ts.rollout(model, data=RUNS)
    assert everything_in(model) == before


def counting(factor):
    calls = 0

    def step(u):
        nonlocal calls
        calls += 1
        return east(u) * factor(calls)

    return step


@pytest.mark.parametrize("factor", [np.cos, lambda calls: 1 + (calls > 12)])
def test_a_function_that_keeps_state_is_refused(factor):
    with pytest.raises(ts.ModelError, match="the model keeps state"):
        ts.rollout(counting(factor), data=RUNS)


@pytest.mark.parametrize("factors", [itertools.count, lambda: itertools.cycle([1, 2, 3])])
def test_state_that_cannot_be_seen_is_not_taken_for_noise(factors):
    hidden = factors()
    with pytest.raises(ts.ModelError, match="the model keeps state"):
        ts.rollout(lambda u: east(u) * next(hidden), data=RUNS)


def test_state_is_refused_in_a_solver_and_in_a_loss_too():
    with pytest.raises(ts.ModelError, match="the truth keeps state"):
        ts.reference(TwoFrames(), states=STATES, steps=2)
    with pytest.raises(ts.ModelError, match="the model keeps state"):
        ts.TangentLoss(truth=east)(TwoFrames(), torch.tensor(STATES))


class Harmless(nn.Module):
    """It counts, caches, keeps its last input and draws numbers, and none of that shows."""

    def __init__(self):
        super().__init__()
        self.norm, self.cache, self.calls, self.index = nn.BatchNorm1d(N, eps=1e-12), {}, 0, None

    def forward(self, u):
        self.calls, self.last = self.calls + 1, u
        self.index = torch.arange(N) - 1 if self.index is None else self.index
        ones = self.cache.setdefault(u.shape, torch.ones(u.shape))
        return self.norm(u)[:, self.index] * ones + 0 * torch.rand(())


def test_caches_and_counters_raise_no_alarm_and_are_put_back():
    before = everything_in(model := Harmless())
    assert last_error(model) < 1e-5
    assert not is_called_random(model)
    assert everything_in(model) == before


class BuiltLate(nn.Module):
    is_built = False

    def forward(self, u):
        if not self.is_built:
            self.layer, self.is_built = nn.Linear(N, N), True
        return self.layer(u)


@pytest.mark.parametrize("kind", [BuiltLate, lambda: nn.LazyLinear(N)])
def test_a_lazy_module_keeps_the_weights_that_were_audited(kind):
    learned = jacobian(model := kind())
    assert learned == pytest.approx(next(model.parameters()).detach().numpy(), abs=1e-6)


def test_a_warm_start_is_no_state():
    guess = np.zeros(N)

    def solver(u):
        while np.abs(residual := east(np.asarray(u)) - guess).max() > 1e-4:
            guess[:] += residual / 2
        return guess

    assert last_error(east, truth=solver, states=STATES, steps=2, tangents=False) < 1e-3


def test_the_checks_take_few_calls():
    calls = []
    ts.rollout(ts.FixedOperator(lambda u: calls.append(u) or east(u), arrays="numpy"), data=RUNS)
    assert len(calls) <= len(RUNS) * 10 + 4


def test_a_solver_that_is_a_module_gets_its_mode_back():
    solver = nn.Sequential(nn.Linear(N, N), nn.Dropout())
    ts.audit(east, truth=solver, base=STATES[0])
    assert all(part.training for part in solver.modules())


def test_a_loss_that_has_been_used_can_be_copied():
    term, net = ts.TangentLoss(truth=east), nn.Linear(N, N)
    term(net, torch.tensor(STATES))
    assert copy.deepcopy(term)(net, torch.tensor(STATES)) == term(net, torch.tensor(STATES))


def test_an_exception_beside_the_state_is_quoted():
    def model(u):
        if not np.array_equal(u, STATES[0]):
            raise ConnectionError("the server timed out")
        return east(u)

    with pytest.raises(ts.ModelError, match="ConnectionError: the server timed out"):
        jacobian(model)


@pytest.mark.parametrize("fails_in", ["forward", "backward"])
def test_an_exception_in_a_later_derivative_is_quoted(fails_in):
    def fail(*_):
        raise KeyError("no such table")

    def model(u):
        if u.equal(torch.tensor(STATES[3])) and u.requires_grad:
            fail() if fails_in == "forward" else u.register_hook(fail)
        return east(u)

    with pytest.raises(ts.ModelError, match="the model raised KeyError: 'no such table'"):
        ts.audit(model, truth=east, states=STATES)
