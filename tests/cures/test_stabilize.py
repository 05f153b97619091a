"""`stabilize` on linear models, whose right cure is known in closed form."""

import copy
import pickle
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from stabilizing import QUICK, RUNS, WAVE, N, Unstable, first_states, runs_from, shift, unstable

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError
from tangentscope.cures.cure import harms
from tangentscope.cures.stabilize.stabilized import StabilizedFunction


def swelling(u):
    return 1.1 * shift(u)


def printed(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def net():
    return Unstable()


@pytest.fixture(scope="module")
def cured(net):
    return ts.stabilize(net, data=RUNS, **QUICK)


@pytest.fixture(scope="module")
def with_ceiling():
    return ts.stabilize(swelling, data=RUNS, **QUICK)


def test_a_growing_wave_that_the_data_lacks_is_removed_and_the_mean_is_restored(cured):
    assert [card.grades["stability"] for card in cured.cards.values()] == ["poor", "good"]
    u = start = torch.tensor(first_states(3, seed=1), dtype=torch.float32)
    with torch.no_grad():
        for _ in range(2 * N):
            u = cured.model(u)
    np.testing.assert_allclose(u, start, atol=2e-3)
    assert "restores the mean" in str(cured)


def test_the_given_module_is_shared_and_left_as_it_was(net, cured):
    assert cured.model.model is net
    assert net.gain.item() == 1
    assert net.training


def test_there_is_no_ceiling_where_a_filter_is_enough(cured):
    large = 50 * RUNS[:, 0]
    np.testing.assert_allclose(cured.model(torch.tensor(large)).detach(), shift(large), atol=0.05)
    assert "ceiling" not in str(cured)


def test_the_cards_are_those_of_the_runs_that_did_not_choose(net, cured):
    assert cured.before.scalars() == ts.assess(net, data=RUNS[1::2], free_steps=100).scalars()
    other = RUNS.copy()
    other[1::2] *= 3
    again = ts.stabilize(net, data=other, **QUICK)
    u = torch.tensor(RUNS[:, 0] + WAVE)
    np.testing.assert_allclose(again.model(u).detach(), cured.model(u).detach(), atol=5e-3)


def test_a_stabilized_model_is_not_told_to_stabilize(with_ceiling):
    model = with_ceiling.model
    too_weak = StabilizedFunction(swelling, model.correction.with_ceiling(False), model.layout)
    stability = ts.assess(too_weak, data=RUNS, free_steps=60).uses["stability"]
    assert stability.grade == "poor"
    assert "ts.stabilize" not in stability.next_step


def test_a_module_stays_a_differentiable_module_of_one_state_or_a_batch(net, cured):
    model, u = cured.model, torch.tensor(RUNS[:3, 0], dtype=torch.float32)
    assert [*model.parameters()] == [net.gain]
    for same in (model(u[0]), model(u=u)[0], model(u[:, None])[0, 0], torch.vmap(model)(u)[0]):
        torch.testing.assert_close(same, model(u)[0])
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(u), model(u))
    assert model(u.bfloat16()).dtype == torch.bfloat16
    assert torch.autograd.grad(model(u).square().sum(), net.gain)[0] > 0


def test_autocast_does_not_coarsen_the_correction(cured):
    u = torch.tensor(RUNS[:3, 0] + WAVE, dtype=torch.float32)
    with torch.autocast("cpu"):
        under_autocast = cured.model(u)
    torch.testing.assert_close(under_autocast, cured.model(u))


def test_another_grid_is_refused(with_ceiling):
    with pytest.raises(ModelError, match=r"stabilized for states of shape \(32,\)"):
        with_ceiling.model(np.zeros(2 * N))


def test_jax_numpy_and_other_units_give_the_same_cure(cured, tmp_path):
    jax = pytest.importorskip("jax")
    u = RUNS[1, 0] + WAVE
    expected = cured.model(torch.tensor(u)).detach().numpy()
    in_pascal = ts.stabilize(
        lambda p: 1e5 + 40 * unstable((np.asarray(p) - 1e5) / 40), data=1e5 + 40 * RUNS, **QUICK
    )
    np.testing.assert_allclose((in_pascal.model(1e5 + 40 * u) - 1e5) / 40, expected, atol=2e-3)
    in_pascal.save(path := tmp_path / "correction.safetensors")
    in_jax = ts.load_stabilized(lambda p: 1e5 + 40 * unstable((p - 1e5) / 40, jax.numpy), path)
    np.testing.assert_allclose((jax.jit(in_jax)(1e5 + 40 * u) - 1e5) / 40, expected, atol=5e-3)
    assert np.abs(jax.jvp(in_jax, (1e5 + 40 * u,), (WAVE,))[1]).max() < 1e-2


def test_a_function_s_correction_is_sent_to_a_device_only_once(with_ceiling, monkeypatch):
    model = StabilizedFunction(torch.sin, with_ceiling.model.correction, with_ceiling.model.layout)
    model(u := torch.zeros(N, device="meta"))
    monkeypatch.setattr(torch, "from_numpy", sending := Mock())
    model(u)
    assert not sending.called


@pytest.mark.parametrize("noise", [0, 0.02])
def test_an_exact_model_is_returned_as_it_is(capsys, noise):
    runs = RUNS + noise * np.random.default_rng(0).standard_normal(RUNS.shape)
    result = ts.stabilize(shift, data=runs, free_steps=20)
    assert result.model is shift
    assert not result.changed
    assert result.after is result.before
    assert "No correction helps" in capsys.readouterr().err


def test_growth_in_the_data_s_own_waves_is_held_by_the_ceiling(with_ceiling):
    assert with_ceiling.before.scores.blew_up_at
    assert with_ceiling.after.scores.blew_up_at is None
    last = runs_from(with_ceiling.model, RUNS[0, 0][None], 200)[0, -1]
    assert np.abs(np.fft.rfft(last))[1] == pytest.approx(2 * N / 4)  # four runs choose
    assert "need not be right" in printed(with_ceiling)


def test_without_the_ceiling_such_a_model_is_said_to_blow_up():
    result = ts.stabilize(swelling, data=RUNS, ceiling=False, **QUICK)
    assert result.after.scores.blew_up_at
    assert "blows up" in printed(result)


@pytest.mark.parametrize(("factor", "allowed"), [(0.9, 0.9), (1.0, 1.0), (1.1, 1.0)])
def test_a_state_over_the_ceiling_may_stay_or_decay_but_not_grow(with_ceiling, factor, allowed):
    unfiltered = with_ceiling.model.correction.with_filter(np.ones((1, N)))
    model = StabilizedFunction(lambda u: factor * shift(u), unfiltered, with_ceiling.model.layout)
    large = 20 * (RUNS[0, 0] - RUNS[0, 0].mean())
    np.testing.assert_allclose(model(large), allowed * shift(large), atol=1e-9)


def test_the_ceiling_s_derivative_is_right(with_ceiling):
    model = copy.copy(with_ceiling.model)
    model.model = lambda u: 1.1 * u.roll(1, -1)
    assert torch.autograd.gradcheck(model, torch.tensor(5 * RUNS[0, 0], requires_grad=True))


def test_a_correction_that_does_harm_on_the_judging_runs_is_not_returned():
    """Only those runs hold mode 13, so the filter that the others choose would wipe it out."""

    def noisy(u):
        return shift(u) + 0.01 * WAVE

    starts = first_states(8)
    starts[1::2] += 3 * WAVE
    result = ts.stabilize(noisy, data=runs_from(shift, starts), **QUICK)
    assert result.model is noisy
    assert "did harm" in printed(result)
    assert "its forecast went from good" in printed(result)


def test_a_model_that_no_correction_helps_is_returned_as_it_is():
    result = ts.stabilize(lambda u: np.nan * u, data=RUNS, **QUICK)
    assert not result.changed
    assert "It blows up at step 1." in printed(result)


def test_a_rise_of_the_error_within_a_grade_is_harm():
    def card(gain):
        return ts.assess(lambda u: gain * shift(u), data=RUNS, free_steps=12)

    before, after = card(0.999), card(0.998)
    assert after.grades == before.grades
    old, new = (each.scores.anomaly_error for each in (before, after))
    assert harms(before, after) == [f"its error rose from {old:.1%} to {new:.1%}"]
    assert harms(after, before) == []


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
    assert result.model.declared == model.declared
    assert model.function is net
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


@pytest.mark.parametrize(("rate", "has_ceiling"), [(1.0099, False), (1.02, True)])
def test_true_runs_that_grow_excuse_only_as_much_growth_as_they_show(rate, has_ceiling):
    runs = runs_from(lambda u: 1.01 * shift(u), first_states(8), 30)
    result = ts.stabilize(lambda u: rate * shift(u), data=runs, free_steps=200, quiet=True)
    assert ("lets no band" in str(result)) == has_ceiling


def test_a_hidden_state_passes_by_the_correction(tmp_path):
    def counting(u, count):
        return unstable(np.asarray(u)), np.ones(1) if count is None else count + 1

    model = FixedOperator(counting, hidden=True, arrays="numpy")
    ts.stabilize(model, data=RUNS, **QUICK).save(path := tmp_path / "correction.safetensors")
    state, count = ts.load_stabilized(model, path)(RUNS[0, 0] + WAVE, np.ones(1))
    np.testing.assert_allclose(state, RUNS[0, 1], atol=1e-6)
    assert count == 2
