"""Each way in which a user's model could give a wrong picture."""

import numpy as np
import pytest
import torch
from torch import nn

import tangentscope
from tangentscope import ContextModel, FixedOperator, ModelError
from tangentscope.core.arrays import relative_distance
from tangentscope.models.external.model import ExternalModel
from tangentscope.solvers import fourier

N = 32
STATE = 0.7 * np.sin(2 * np.pi * fourier.grid(N)) + 0.1
SQUARE = np.diag(2 * STATE)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def examine(function, **declared):
    fields = {"model": FixedOperator(function, **declared), "base": STATE, "n": N}
    report = tangentscope.audit("burgers", **fields)
    codes = {finding.code for finding in report.findings}
    return tangentscope.jacobians("burgers", **fields)[0], report.differentiation.method, codes


def autograd(function, dtype=torch.float32):
    return torch.autograd.functional.jacobian(function, torch.tensor(STATE, dtype=dtype)).numpy()


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(6, dtype=torch.complex64))

    def forward(self, u):
        spectrum = torch.zeros(N // 2 + 1, dtype=torch.complex64)
        spectrum[:6] = torch.fft.rfft(u)[:6] * self.weights
        return torch.fft.irfft(spectrum).tanh()


def test_fused_attention_in_train_mode_is_audited_in_eval_mode_and_left_as_it_was():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.5, batch_first=True)

    def model(u):
        return layer(u.reshape(1, 4, 8)).flatten()

    jacobian, method, codes = examine(model)
    assert all(module.training for module in layer.modules())
    assert all(weights.grad is None for weights in layer.parameters())
    layer.eval()
    assert relative_distance(jacobian, autograd(model)) < 1e-5
    assert (method, codes & {"nondeterministic", "gradient_mismatch"}) == ("batched_reverse", set())


def test_complex_weights_and_a_spectrum_filled_by_slices():
    jacobian, method, _ = examine(model := Spectral())
    assert relative_distance(jacobian, autograd(model)) < 1e-5
    assert (method, model.weights.dtype) == ("batched_reverse", torch.complex64)


def test_a_backward_pass_that_cannot_be_batched_is_looped():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, u):
            context.slope = 2 * u.detach().numpy()
            return u * u

        @staticmethod
        def backward(context, gradient):
            return torch.from_numpy(gradient.numpy() * context.slope)

    jacobian, method, _ = examine(Square.apply)
    assert (relative_distance(jacobian, SQUARE) < 1e-12, method) == (True, "reverse_loop")


@pytest.mark.parametrize(
    "square",
    [
        torch.no_grad()(lambda u: u * u),
        torch.inference_mode()(lambda u: u * u),
        lambda u: (u * u).detach(),
        lambda u: torch.from_numpy(u.detach().numpy() ** 2),
        lambda u: np.square(np.asarray(u)),
        lambda u: [float(value) ** 2 for value in u],
    ],
)
def test_a_black_box_gets_finite_differences(square):
    jacobian, method, _ = examine(square)
    assert (relative_distance(jacobian, SQUARE) < 1e-6, method) == (True, "finite_differences")


def test_a_partly_detached_model_gets_its_real_jacobian_and_a_finding():
    jacobian, _, codes = examine(lambda u: u * u.detach())
    assert relative_distance(jacobian, SQUARE) < 1e-6
    assert "gradient_mismatch" in codes


def test_the_caller_s_own_modes_change_nothing():
    expected = tangentscope.jacobians("burgers")[0]
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        assert (tangentscope.jacobians("burgers")[0] == expected).all()
        assert examine(lambda u: u * u)[1] == "batched_reverse"


def test_hard_wired_dropout_is_a_finding_and_unseedable_noise_an_error():
    before = torch.get_rng_state()
    assert "nondeterministic" in examine(lambda u: nn.functional.dropout(u, 0.3))[2]
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(ModelError, match="nondeterministic"):
        examine(lambda u: np.asarray(u) + np.random.default_rng().normal(size=N) / 100)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_precisions_are_kept_and_a_noise_floor_is_named(dtype):
    layer = nn.Linear(N, N).to(dtype)
    jacobian, _, codes = examine(layer)
    assert relative_distance(jacobian, layer.weight.detach().double().numpy()) < 1e-6
    assert layer.weight.dtype == dtype
    assert ("low_precision" in codes) == (dtype != torch.float64)


def test_tf32_is_off_during_the_audit_and_then_restored(tf32):
    switch, seen = torch.backends.cuda.matmul, set()
    examine(lambda u: seen.add(switch.fp32_precision) or u)
    assert (seen, switch.fp32_precision) == ({"ieee"}, "tf32")


def test_axes_of_length_one_and_writes_into_the_input_do_no_harm():
    assert relative_distance(examine(lambda u: (u * u)[None, None])[0], SQUARE) < 1e-12
    assert relative_distance(examine(lambda u: u.mul_(3))[0], 3 * np.eye(N)) < 1e-12


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda u: u[1:], r"expected an output of shape \(32,\), got \(31,\)"),
        (lambda u: u.sum(), "expected an output of shape"),
        (lambda u: u[:, None] * u, "expected an output of shape"),
        (lambda u: u * float("nan"), "NaN"),
        (lambda u: torch.fft.fft(u), "complex"),
        (lambda u: (u, u), "returned tuple"),
        (lambda u: 1 / 0, "ZeroDivisionError"),
        (lambda u: (u * 50).round().detach(), "do not settle"),
    ],
)
def test_unusable_models_name_the_cause(model, cause):
    with pytest.raises(ModelError, match=cause):
        examine(model)


def test_a_model_with_no_prompt_is_pointed_to_fixed_operator():
    with pytest.raises(ModelError, match="FixedOperator"):
        tangentscope.audit("burgers", model=ContextModel(lambda u: u))


@pytest.mark.parametrize("n", [16, 63, 1024])
def test_an_in_context_callable_on_its_own_grid_and_horizon(n):
    def least_squares_filter(demo_u, demo_v, query):
        u, v = torch.fft.rfft(demo_u), torch.fft.rfft(demo_v)
        transfer = (u.conj() * v).sum(0) / (u.abs().square().sum(0) + 1e-12)
        return torch.fft.irfft(transfer * torch.fft.rfft(query), len(query))

    report = tangentscope.audit("advection", model=least_squares_filter, n=n, horizon=0.123)
    assert report.metrics.map_error < 1e-9
    assert report.prediction.true[0] == pytest.approx(0.7 * np.sin(-2 * np.pi * 0.8 * 0.123))
    assert report.request.modes == min(16, (n - 1) // 2)


def test_a_wrapped_bundled_model_gives_the_bundled_model_s_numbers():
    network = tangentscope.load_model("burgers")
    wrapped = tangentscope.jacobians("burgers", model=ContextModel(lambda *a: network(*a)))[0]
    assert relative_distance(wrapped, tangentscope.jacobians("burgers")[0]) < 1e-5


def test_the_hash_follows_the_weights():
    layer = nn.Linear(N, N)

    def digest():
        return ExternalModel(FixedOperator(lambda u: layer(u))).metadata.sha256

    before = digest()
    assert digest() == before
    layer.bias.data[0] += 1e-6
    assert digest() != before
