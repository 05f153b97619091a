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
