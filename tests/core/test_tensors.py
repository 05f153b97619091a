"""Work on a torch model stays on its device. The CPU stands in for one, and is watched like one."""

import numpy as np
import pytest
import skfem
import torch
from linear import smooth_states
from torch.overrides import TorchFunctionMode

import tangentscope as ts
from tangentscope import FixedOperator
from tangentscope.core.basis import PodBasis


class Watched(TorchFunctionMode):
    """Counts the values that come back, and refuses what only works because it is the CPU."""

    fetched = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        assert name != "__array__", "NumPy was given a tensor"
        if name not in ("tensor", "__getitem__", "__setitem__"):
            assert not any(isinstance(each, np.ndarray) for each in args), f"{name} got an array"
        self.fetched += args[0].numel() if name == "numpy" else 0
        return function(*args, **(kwargs or {}))


def flow(u):
    return 0.8 * u.roll(1, -1) + 0.1 * u.tanh()


STATES = smooth_states(4, 48, 48).reshape(2, 2, 48, 48)
MASK = np.indices((48, 48)).sum(axis=0) > 9


@pytest.mark.parametrize(
    "fields",
    [
        {"model": FixedOperator(lambda u: 1.01 * flow(u))},
        {
            "model": FixedOperator(lambda frames: 1.01 * flow(frames[-1]), history=2),
            "basis": "sine",
        },
        {"model": FixedOperator(lambda u: 1.01 * flow(u)), "space": ts.Grid((48, 48), mask=MASK)},
    ],
)
def test_further_steps_and_directions_bring_back_only_reduced_results(fields):
    fields = fields | {"truth": flow, "states": STATES, "channels": 2}

    def to_numpy(work, **settings):
        with Watched() as watched:
            work(**fields, **settings)
        return watched.fetched / STATES[0].size

    # One run of two is filmed, on both sides; a step's states and directions would count 20.
    assert (to_numpy(ts.rollout, steps=14) - to_numpy(ts.rollout, steps=4)) / 10 < 2.3
    few, many = (to_numpy(ts.audit, modes=2, max_mode=top) for top in (2, 5))
    assert many - few < 6


def test_a_monitored_run_brings_back_only_its_signals():
    runs = np.stack([STATES[:, 0], 0.9 * STATES[:, 0]], axis=1).repeat(2, axis=0).repeat(5, axis=1)
    watch = ts.monitor(flow, data=runs, symmetries=False)

    def fetched(steps):
        with Watched() as watched:
            watch.run(torch.tensor(STATES[0, 0]), steps)
        return watched.fetched / STATES[0, 0].size

    fetched(9)  # the adapter now and then checks that the model still gives its first output
    assert (fetched(9) - fetched(1)) / 8 < 0.05


@pytest.mark.parametrize("history", [None, 2])
def test_exponents_and_gradients_bring_back_no_directions(history):
    model = FixedOperator(lambda u: 1.01 * flow(u[-1] if history else u), history=history)

    def to_numpy(work, steps, **settings):
        with Watched() as watched:
            work(model=model, truth=flow, base=STATES[0], channels=2, steps=steps, **settings)
        return watched.fetched / STATES[0].size

    # Ten directions on each side would count 20 a step.
    assert (to_numpy(ts.lyapunov, 14, spin_up=0) - to_numpy(ts.lyapunov, 4, spin_up=0)) / 10 < 1
    # The states seed the gradients. These would count 40 a step between 10 and 30 steps.
    assert (to_numpy(ts.adjoint, 30) - to_numpy(ts.adjoint, 10)) / 20 < 12


class Doubled(torch.autograd.Function):
    """Its forward rule is `slope`, and its backward rule is right."""

    generate_vmap_rule, slope, forward_calls = True, 2, 0
    forward = staticmethod(lambda u: 2 * u)
    setup_context = staticmethod(lambda context, inputs, output: None)
    backward = staticmethod(lambda context, weights: 2 * weights)

    @staticmethod
    def jvp(context, direction):
        Doubled.forward_calls += 1
        return Doubled.slope * direction


@pytest.mark.parametrize(("slope", "is_used"), [(2, True), (3, False), (None, False)])
def test_a_run_takes_forward_mode_only_where_it_is_right(monkeypatch, slope, is_used):
    monkeypatch.setattr(Doubled, "slope", slope)
    monkeypatch.setattr(Doubled, "forward_calls", 0)
    model = FixedOperator(lambda u: 0.505 * Doubled.apply(u))
    result = ts.rollout(model=model, truth=lambda u: 1.0 * u, states=STATES[:, 0], steps=8)
    assert result.column("tangent_error") == pytest.approx(1.01 ** np.arange(1, 9) - 1, rel=1e-3)
    assert (Doubled.forward_calls > 2) == is_used


MESH = skfem.MeshTri().refined(3)


@pytest.mark.parametrize(
    "basis",
    [
        *(ts.Grid((6, 5), channels=2).basis(name) for name in ("fourier", "sine", "cosine")),
        ts.Sphere(np.linspace(-80, 80, 9), np.arange(0, 360, 30), channels=2).basis(),
        ts.Mesh(MESH.p.T, MESH.t.T).basis(),
        PodBasis(ts.Grid(16), smooth_states(4, 16)),
    ],
)
def test_a_basis_gives_a_tensor_what_it_gives_an_array(basis):
    states = np.random.default_rng(0).standard_normal((3, *basis.grid.state_shape))
    expected = [np.bincount(basis.shells, row**2) for row in basis.coefficients(states)]
    with Watched():
        found = basis.shell_energies(torch.tensor(states))
    assert found == pytest.approx(np.array(expected))
    assert basis.shell_energies(states) == pytest.approx(np.array(expected))
