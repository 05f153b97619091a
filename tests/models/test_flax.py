"""Flax nnx modules, which change themselves when they are called in train mode."""

import types

import jax
import numpy as np
import pytest
from flax import nnx
from in_training import TEST, N, heat

import tangentscope as ts

my_code = types.ModuleType("my_code")


class Net(nnx.Module):
    def __init__(self, seed=0):
        rngs = nnx.Rngs(seed)
        self.linear, self.norm = nnx.Linear(N, N, rngs=rngs), nnx.BatchNorm(N, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.norm.var[...] = 4 + self.norm.var[...]

    def __call__(self, u, **options):
        return u + self.dropout(self.norm(self.linear(u[None] - 290), **options))[0]


def everything_in(net):
    values = jax.tree.leaves(nnx.state(net, nnx.Not(nnx.RngKey)))
    return nnx.graphdef(net), [np.asarray(each).tobytes() for each in values]


@pytest.mark.parametrize(
    "reached", [lambda net: net, lambda net: lambda u: net(u), lambda _: lambda u: my_code.net(u)]
)
def test_a_module_in_train_mode_is_audited_in_eval_mode_and_left_as_it_was(reached):
    my_code.net = net = Net()
    before, model = everything_in(net), ts.FixedOperator(reached(net))
    learned = ts.jacobians(model=model, truth=heat, base=TEST[0])[0]
    expected = np.eye(N) + np.asarray(net.linear.kernel[...]).T / 5**0.5
    assert learned == pytest.approx(expected, abs=1e-5)
    assert everything_in(net) == before
    assert (net.norm.use_running_average, net.dropout.deterministic) == (False, False)


def test_a_module_that_is_forced_into_train_mode_is_refused_and_left_as_it_was():
    before = everything_in(net := Net())
    with pytest.raises(ts.ModelError, match="use_running_average=True"):
        ts.assess(lambda u: net(u, use_running_average=False), truth=heat, states=TEST)
    assert everything_in(net) == before


def test_the_hash_follows_the_weights():
    reports = (
        ts.audit(model=ts.FixedOperator(Net(seed)), truth=heat, base=TEST[0]) for seed in (0, 1)
    )
    first, second = reports
    assert first.model.sha256 != second.model.sha256
    assert first.differentiation.method == "jax_autodiff"


def test_a_module_behind_nnx_jit_is_audited_and_can_still_be_called():
    before = everything_in(net := Net())
    step = nnx.jit(lambda net, u: net(u))
    learned = ts.jacobians(lambda u: step(net, u), truth=heat, base=TEST[0])[0]
    expected = np.eye(N) + np.asarray(net.linear.kernel[...]).T / 5**0.5
    assert learned == pytest.approx(expected, abs=1e-3)
    assert everything_in(net) == before
    assert step(net, TEST[0]).shape == (N,)


def assert_noisy_identity(model):
    report = ts.audit(model, truth=lambda u: u, base=TEST[0] - 290)
    assert "nondeterministic" in [each.code for each in report.findings]
    assert report.metrics.tangent_error < 1e-3


def test_noise_from_a_flax_stream_is_noise():
    rngs = nnx.Rngs(0)
    assert_noisy_identity(lambda u: u + jax.random.normal(rngs(), u.shape))
    assert rngs.default.count[...] == 0


@pytest.mark.parametrize("new_key", [jax.random.key, jax.random.PRNGKey])
def test_noise_from_a_key_that_the_function_splits_is_noise(new_key):
    key = first = new_key(0)

    def model(u):
        nonlocal key
        key, own = jax.random.split(key)
        return jax.numpy.asarray(u) + jax.random.normal(own, u.shape)

    assert_noisy_identity(ts.FixedOperator(model, arrays="jax"))
    assert key is first


def test_a_module_that_keeps_state_is_refused_and_left_as_it_was():
    class Recurrent(nnx.Module):
        def __init__(self):
            self.hidden = nnx.Variable(jax.numpy.zeros(N))

        def __call__(self, u):
            self.hidden[...] = self.hidden[...] / 2 + jax.numpy.asarray(u)
            return self.hidden[...]

    with pytest.raises(ts.ModelError, match="keeps state"):
        ts.audit(net := Recurrent(), truth=heat, base=TEST[0])
    assert not net.hidden[...].any()
