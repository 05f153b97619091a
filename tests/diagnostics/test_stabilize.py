"""`stabilize` on linear models, whose right cure is known in closed form."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from stabilizing import QUICK, runs_from

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError
from tangentscope.models.external.stabilized import StabilizedFunction

N, BAND = 32, 4
K = np.arange(N // 2 + 1)
WAVE = np.cos(2 * np.pi * 13 * np.arange(N) / N)


def first_states(count, seed=0):
    phases = np.random.default_rng(seed).random((count, len(K)))
    return np.fft.irfft(np.exp(2j * np.pi * phases) * (K <= BAND)) * N / 4


def shift(u):
    return np.roll(u, 1, -1)


def unstable(u, xp=np):
    """The true shift, but mode 13 triples at each step, and the mean drifts."""
    wave = xp.asarray(WAVE, dtype=u.dtype)
    moved = xp.roll(u, 1, -1)
    return moved + (3 * (moved * wave).mean(-1)[..., None] + 1e-3) * 2 * wave + 1e-3


class Unstable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, u):
        return self.gain * unstable(u, torch)


RUNS = runs_from(shift, first_states(8))


@pytest.fixture(scope="module")
def cured():
    net = Unstable()
    return net, ts.stabilize(net, data=RUNS, **QUICK)


def test_a_growing_wave_that_the_data_lacks_is_removed_and_the_mean_is_restored(cured):
    net, result = cured
    assert (result.before.grades["stability"], result.after.grades["stability"]) == ("poor", "good")
    u = start = torch.tensor(first_states(3, seed=1), dtype=torch.float32)
    with torch.no_grad():
        for _ in range(2 * N):
            u = result.model(u)
    np.testing.assert_allclose(u, start, atol=2e-3)
    assert (net.gain.item(), net.training, result.model.model) == (1, True, net)
    assert "restores the mean" in str(result) and "larger or rougher" in str(result)


def test_the_cards_are_those_of_the_runs_that_did_not_choose(cured):
    net, result = cured
    assert result.before.scalars() == ts.assess(net, data=RUNS[1::2], free_steps=100).scalars()
    other = RUNS.copy()
    other[1::2] *= 3
    again = ts.stabilize(net, data=other, **QUICK)
    u = torch.tensor(RUNS[:, 0] + WAVE)
    np.testing.assert_allclose(again.model(u).detach(), result.model(u).detach(), atol=5e-3)


def test_a_stabilized_model_is_not_told_to_stabilize(cured):
    call = cured[1].model.call
    too_weak = replace(call, correction=replace(call.correction, gains=None, ceilings=None))
    for model, is_told in ((unstable, True), (StabilizedFunction(unstable, too_weak), False)):
        stability = ts.assess(model, data=RUNS, free_steps=60).uses["stability"]
        assert (stability.grade, "ts.stabilize" in stability.next_step) == ("poor", is_told)


def test_a_module_stays_a_differentiable_module_of_one_state_or_a_batch(cured):
    net, result = cured
    model, u = result.model, torch.tensor(RUNS[:3, 0], dtype=torch.float32)
    assert [*model.parameters()] == [net.gain]
    for same in (model(u[0]), model(u=u)[0], model(u[:, None])[0, 0], torch.vmap(model)(u)[0]):
        torch.testing.assert_close(same, model(u)[0])
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(u), model(u))
    assert model(u.bfloat16()).dtype == torch.bfloat16
    assert torch.autograd.grad(model(u).square().sum(), net.gain)[0] > 0
    assert torch.autograd.gradcheck(model, (5 * u[0].double()).requires_grad_())  # at the ceiling
    free = StabilizedFunction(shift, model.call)
    with pytest.raises(ModelError, match=r"stabilized for states of shape \(32,\)"):
        free(np.zeros(2 * N))


def test_jax_numpy_and_other_units_give_the_same_cure(cured):
    jax = pytest.importorskip("jax")
    u = RUNS[1, 0] + WAVE
    expected = cured[1].model(torch.tensor(u)).detach().numpy()
    in_jax = jax.jit(StabilizedFunction(lambda u: unstable(u, jax.numpy), cured[1].model.call))
    np.testing.assert_allclose(in_jax(u), expected, atol=2e-3)
    assert np.abs(jax.jvp(in_jax, (RUNS[1, 0],), (WAVE,))[1]).max() < 1e-2
    in_pascal = ts.stabilize(
        lambda p: 1e5 + 40 * unstable((np.asarray(p) - 1e5) / 40), data=1e5 + 40 * RUNS, **QUICK
    ).model
    np.testing.assert_allclose((in_pascal(1e5 + 40 * u) - 1e5) / 40, expected, atol=2e-3)


def test_an_exact_model_is_returned_as_it_is(capsys):
    result = ts.stabilize(shift, data=RUNS, free_steps=60)
    assert (result.model, result.changed, result.after) == (shift, False, result.before)
    assert "No correction helps" in capsys.readouterr().err


def test_growth_in_the_data_s_own_waves_is_held_by_the_ceiling_and_called_no_more_than_bounded():
    def swelling(u):
        return 1.1 * shift(u)

    result = ts.stabilize(swelling, data=RUNS, **QUICK)
    own, judging = runs_from(swelling, RUNS[1::2, 0], 30), RUNS[1::2]
    outside = np.maximum(own - judging.max(), judging.min() - own).max(axis=(0, 2))
    step = np.argmax(outside > 3 * np.ptp(judging))
    assert (result.before.scores.blew_up_at, result.after.scores.blew_up_at) == (step, None)
    last = runs_from(result.model, RUNS[0, 0][None], 200)[0, -1]
    assert np.abs(np.fft.rfft(last))[1] == pytest.approx(2 * N / 4)  # four runs choose
    assert "need not be right" in " ".join(str(result).split())
    without = ts.stabilize(swelling, data=RUNS, ceiling=False, **QUICK)
    assert without.after.scores.blew_up_at and "blows up" in " ".join(str(without).split())


def test_a_solver_makes_the_runs_and_declarations_and_inputs_are_kept():
    def truth(u, push):
        return shift(u) + push

    def net(frames, push):
        first = unstable(frames[-1]) + push
        return np.stack([first, unstable(first) + push])

    model = FixedOperator(net, history=2, predicts=2, name="mine", horizon=0.5, arrays="numpy")
    pushes = np.linspace(-0.01, 0.01, 8)
    result = ts.stabilize(
        model, truth=truth, states=RUNS[:, 0], inputs={"push": pushes}, steps=12, **QUICK
    )
    assert (result.model.declared, model.function) == (model.declared, net)
    assert "restores the mean" not in str(result)
    assert result.after.scores.anomaly_error < 0.05 < 1 < result.before.scores.anomaly_error
    assert result.model(RUNS[:3, :2][0], push=0.0).shape == (2, N)
    assert result.after.fixed["inputs"]["push"] == pytest.approx(pushes[1::2])


def test_a_complex_field_is_cured_in_both_parts():
    runs = RUNS[:4] + 1j * RUNS[4:]
    model = FixedOperator(lambda u: unstable(u.real) + 1j * unstable(u.imag), arrays="numpy")
    cure = ts.stabilize(model, data=runs, **QUICK).model
    np.testing.assert_allclose(cure(runs[0, 0]), runs[0, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"data": RUNS[:1]}, "needs 2 runs or more"),
        ({"data": RUNS[:, :4]}, "needs runs of 5 steps or more, and these have 3 steps"),
        ({"data": RUNS[:, :1].repeat(8, 1)}, "stay at rest"),
        ({"inputs": RUNS[:, 0], "outputs": RUNS[:, 1]}, "steady map"),
        ({"data": RUNS, "ceiling": 2.0}, "True, False or None"),
    ],
)
def test_runs_that_cannot_serve_are_refused_with_the_cause(given, message):
    with pytest.raises(RequestError, match=message):
        ts.stabilize(shift, **given, **QUICK)


def test_true_runs_that_grow_excuse_only_as_much_growth_as_they_show():
    def growing(rate):
        return lambda u: rate * shift(u)

    given = {"data": runs_from(growing(1.01), first_states(8), 30), **QUICK}
    assert not ts.stabilize(growing(1.01), **given).changed
    assert "holds each band" in str(ts.stabilize(growing(1.02), **given | {"free_steps": 200}))
