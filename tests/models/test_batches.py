"""States go through a model together where that gives what they give one by one."""

import numpy as np
import pytest
import torch
from linear import codes, zero_mean_states
from torch import nn

import tangentscope as ts
from tangentscope import FixedOperator

U = zero_mean_states(12, 16)


class Sliced(nn.Module):
    """It fills a spectrum by slices, as an FNO does, which plain vmap cannot batch."""

    def __init__(self):
        super().__init__()
        self.calls, self.gain = 0, nn.Parameter(torch.tensor(0.9, dtype=torch.float64))

    def forward(self, u):
        self.calls += 1
        batch, channels, points = u.shape
        spectrum = torch.zeros(batch, channels, points // 2 + 1, dtype=torch.complex128)
        spectrum[..., :4] = self.gain * torch.fft.rfft(u)[..., :4]
        return torch.fft.irfft(spectrum).tanh()


@pytest.mark.parametrize("tangents", [True, False])
def test_a_run_calls_the_model_about_once_a_step(tangents):
    net = Sliced()
    model = FixedOperator(net if tangents else lambda u: net(u[None, None])[0, 0])
    fields = {"model": model, "truth": torch.sin, "steps": 40, "tangents": tangents}
    run = ts.rollout(states=U, **fields)
    assert net.calls < 2 * 40 + 30
    looped = FixedOperator(lambda u: net(u[None, None])[0, 0] + 0 * u[0].item())
    expected = ts.rollout(states=U, **fields | {"model": looped, "steps": 4})
    for column in ("prediction_error", "tangent_error"):
        assert run.column(column)[:4] == pytest.approx(expected.column(column), nan_ok=True)


@pytest.mark.parametrize(("dtype", "most_calls"), [(torch.float32, 14), (torch.float64, 12)])
def test_a_smooth_derivative_is_confirmed_without_a_ladder_of_steps(dtype, most_calls):
    calls = []

    def model(u):
        calls.append(1)
        return u.to(dtype).sin()

    report = ts.audit(model=FixedOperator(model), truth=torch.sin, base=U[0])
    assert len(calls) <= most_calls
    assert report.metrics.tangent_error < 1e-5


def test_a_gradient_that_is_one_percent_off_is_still_caught():
    def model(u):
        return (0.99 * u.sin() + 0.01 * u.sin().detach()).float()

    report = ts.audit(model=FixedOperator(model), truth=torch.sin, base=U[0])
    assert "gradient_mismatch" in codes(report)
    assert report.metrics.tangent_error < 1e-3


def test_a_module_that_mixes_a_batch_only_at_some_states_is_called_state_by_state():
    class Gated(nn.Module):
        def forward(self, u):
            batch, _ = u.shape
            return u / 2 + torch.relu(u.mean() - 1) * u

    states = np.concatenate([U[:1], U[:1] + 2])
    report = ts.audit(
        model=FixedOperator(Gated()), truth=lambda u: Gated()(u[None])[0], states=states
    )
    assert (codes(report)[0], report.metrics.map_error) == ("operator_matches", pytest.approx(0))


@pytest.mark.parametrize("twice", [True, False])
def test_a_jax_function_with_only_a_reverse_mode_keeps_it(twice):
    import jax

    @jax.custom_vjp
    def square(u):
        return u * u

    def backward(u, weights):
        if twice:
            return (2 * u * weights,)
        looped = jax.lax.while_loop(
            lambda s: s[0] < 1, lambda s: (s[0] + 1, 2 * u * s[1]), (0, weights)
        )
        return (looped[1],)

    square.defvjp(lambda u: (u * u, u), backward)
    report = ts.audit(model=FixedOperator(square, arrays="jax"), truth=torch.square, base=U[0])
    assert (report.differentiation.method, report.metrics.map_error < 1e-6) == (
        "jax_autodiff",
        True,
    )


def test_a_device_may_be_an_object_or_have_a_number():
    assert codes(ts.audit("burgers", device=torch.device("cpu"))) == ["operator_matches"]
    with pytest.raises(ts.RequestError, match="CUDA device"):
        ts.audit("burgers", device="cuda:63")
    with pytest.raises(ts.RequestError, match="unknown device 'gpu'"):
        ts.audit("burgers", device="gpu")


def test_a_function_that_is_batched_by_copies_can_still_be_trained():
    net = Sliced()
    ts.TangentLoss(truth=torch.sin)(lambda u: net(u[None, None])[0, 0], U).backward()
    assert net.gain.grad.abs() > 0


@pytest.mark.parametrize(
    "read", [np.asarray, torch.Tensor.numpy, torch.Tensor.tolist, np.from_dlpack]
)
def test_a_function_that_reads_a_tensor_through_numpy_is_called_state_by_state(read):
    def mixed(u):
        return u - 0.1 * torch.tensor(np.roll(read(u.detach()), 1))

    runs = np.random.default_rng(0).standard_normal((32, 1, 8))
    runs = np.concatenate([runs, runs - 0.1 * np.roll(runs, 1, -1)], axis=1)
    assert ts.rollout(mixed, data=runs).rows[0]["max_error"] < 1e-12
