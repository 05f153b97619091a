"""Cards, cures and the monitor on a stand-in for a GPU: the same numbers, and few transfers."""

from collections import defaultdict
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from linear import smooth_states
from stand_in import DEVICE, send, stand_in

import tangentscope as ts
from tangentscope.core import growth
from tangentscope.core.tensors import to_device
from tangentscope.cures.stabilize.envelope import Envelope
from tangentscope.diagnostics.studies.scores import ensemble_scores
from tangentscope.models.architectures import Options
from tangentscope.models.loading import model_of
from tangentscope.models.networks.model import NetworkModel
from tangentscope.models.prompts import NO_PROMPT, Prompt
from tangentscope.problems.trajectory import Trajectory

SHAPE = (10, 12)
STEPS, FREE_STEPS = 8, 24
LENGTHS = {"steps": STEPS, "free_steps": FREE_STEPS}
# A step may move this share of its states: a dozen numbers for each field of 120 points.
FEW = 0.1


def runs_from(states):
    return np.stack([np.roll(states, step, -1) for step in range(STEPS + 2)], axis=1)


STATES = smooth_states(4, *SHAPE)
RUNS = runs_from(STATES)
TWO_CHANNELS = runs_from(smooth_states(4, *SHAPE).reshape(2, 2, *SHAPE))
MASKED = ts.Grid(SHAPE, channels=2, mask=np.indices(SHAPE)[0] > 0)
SPHERE = ts.Sphere(np.linspace(-81, 81, 10), np.arange(0, 360, 30))


class Shift(torch.nn.Module):
    """The data's step, times a gain. A bend breaks its symmetry under a change of sign."""

    def __init__(self, gain=0.99, bend=0.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([gain], dtype=torch.float64))
        self.bend = bend

    def forward(self, u):
        return self.gain * u.roll(1, -1) + self.bend * u * u


class WithHistory(Shift):
    def forward(self, frames):
        return super().forward(frames[-1]) + 0.01 * frames[0]


class WithMemory(Shift):
    def forward(self, u, h):
        return super().forward(u) + (0 if h is None else 0.01 * h), u


class InContext(Shift):
    def forward(self, demo_u, demo_v, u):
        return super().forward(u) + 0.01 * (demo_v - demo_u).mean(0)


def operator_on(grid, model):
    return model_of(model).operator(grid, NO_PROMPT, Options(), None)


@pytest.fixture(autouse=True)
def _few_iterations(monkeypatch):
    """Each operation on the stand-in is slow, and Arnoldi's method never settles on a shift."""
    monkeypatch.setattr(growth, "_KRYLOV", 10)
    monkeypatch.setattr(growth, "_RESTARTS", 1)


class Run(NamedTuple):
    """What usually went up and came down between two of its steps, as a share of its frames."""

    steps: int
    up: float
    down: float


@contextmanager
def watching_runs():
    """On the stand-in. Afterwards the list holds each run that anything made meanwhile."""
    advance = Trajectory.advance
    runs = []
    # By each trajectory's id: itself, so that no other takes that id, and the counts at its steps.
    seen = {}
    counts = defaultdict(list)

    def counting(trajectory):
        seen[id(trajectory)] = trajectory
        counts[id(trajectory)].append((moved.up, moved.down))
        return advance(trajectory)

    with stand_in() as moved, mock.patch.object(Trajectory, "advance", counting):
        yield runs
    for key, trajectory in seen.items():
        # The first steps also find out how to call the model.
        if trajectory.steps > 4:
            size = len(trajectory.states) * trajectory.space.size
            up, down = np.median(np.diff(counts[key], axis=0), axis=0) / size
            runs.append(Run(trajectory.steps, up, down))


def assert_no_state_goes_back_and_forth(runs):
    """True frames may go up, or results come down, but no run has both."""
    assert runs
    assert [run for run in runs if min(run.up, run.down) > FEW] == []


def assert_free_runs_move_few_numbers(runs):
    free = [run for run in runs if run.steps == FREE_STEPS]
    assert free
    assert [run for run in free if max(run.up, run.down) > FEW] == []


def assert_same_card(card, expected):
    assert card.grades == expected.grades
    assert card.scalars().keys() == expected.scalars().keys()
    found, wanted = (np.array([*each.scalars().values()], float) for each in (card, expected))
    # An `unseen_share` of zero comes out as the root of a rounding error.
    np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "mixing",
    [
        lambda u: u + torch.ones(3),
        lambda u: torch.cat([torch.ones(3), u]),
        lambda u: torch.ones(3)[u.long()],
        lambda u: u * np.ones(3),
        np.asarray,
    ],
)
def test_the_stand_in_refuses_to_mix_devices(mixing):
    with stand_in(), pytest.raises((RuntimeError, TypeError), match="same device|numpy"):
        mixing(torch.ones(3).to(DEVICE))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_stand_in_counts_each_way_of_moving(mode):
    with stand_in() as moved, mode():
        u = torch.tensor([1.0, 2.0, 3.0], device=DEVICE)
        u[:2] = torch.zeros(2)
        assert float(u[[1, 2]].sum()) == 3
        assert u.cpu().tolist() == [0, 0, 3]
    assert moved.up == 3 + 2 + 2
    assert moved.down == 1 + 3


def test_a_run_that_leaves_the_device_is_seen():
    with watching_runs() as runs:
        model = operator_on(ts.Grid(SHAPE), send(Shift()))
        list(Trajectory(model.domain, lambda _: model, STATES).until(6))
    assert runs == [Run(6, up=1, down=1)]


ENERGY = {"energy": lambda u: (u**2).mean()}
# Each takes the function that puts a module on its device.
SET_UPS = {
    "data and a quantity": lambda put: {"model": put(Shift()), "data": RUNS, "quantities": ENERGY},
    "a solver": lambda put: {"model": put(Shift()), "truth": put(Shift(1.0)), "states": STATES[:2]},
    "channels, a mask and a history": lambda put: {
        "model": ts.FixedOperator(put(WithHistory()), history=2),
        "data": TWO_CHANNELS,
        "space": MASKED,
    },
    "a hidden state": lambda put: {
        "model": ts.FixedOperator(put(WithMemory()), hidden=True),
        "data": RUNS[:2],
    },
    "a prompt": lambda put: {"model": put(InContext()), "data": RUNS},
}


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_a_card_is_that_of_the_cpu_and_its_runs_stay_on_the_device(set_up):
    with watching_runs() as runs:
        card = ts.assess(**set_up(send), **LENGTHS)
    assert_same_card(card, ts.assess(**set_up(lambda module: module), **LENGTHS))
    assert_no_state_goes_back_and_forth(runs)
    assert_free_runs_move_few_numbers(runs)


def test_a_quantity_in_numpy_gets_the_frames_that_one_in_torch_gets():
    quantities = ENERGY | {"in NumPy": lambda u: np.mean(np.asarray(u) ** 2)}
    with stand_in():
        card = ts.assess(send(Shift()), data=RUNS[:2], steps=3, free_steps=3, quantities=quantities)
    expected = 0.99**6 * (STATES[:2] ** 2).mean(axis=(1, 2))
    assert card.quantities["energy"].model == pytest.approx(expected)
    assert card.quantities["in NumPy"].model == pytest.approx(expected)


def test_an_ensemble_is_scored_on_the_device():
    space, true = ts.Grid(SHAPE).fitted([STATES]), RUNS[:, :2]
    members = true[:, :, None] + np.random.default_rng(0).normal(size=(4, 2, 5, *SHAPE))
    with stand_in() as moved:
        found = ensemble_scores(space, to_device(members, DEVICE), to_device(true, DEVICE))
    for name, expected in ensemble_scores(space, members, true).items():
        assert found[name] == pytest.approx(expected)
    assert moved.down < FEW * members.size


def test_a_spectral_radius_is_checked_without_bringing_its_vectors_back():
    gains = np.r_[2, np.linspace(0, 0.5, 1999)]
    with stand_in() as moved:
        gains = to_device(gains, DEVICE)
        tangent = operator_on(ts.Grid(2000), lambda u: gains * u).linearize(np.ones(2000))
        before = moved.down
        radius = growth.Growth(tangent, dense=False).checked(1.0)
    assert radius.lowest == pytest.approx(2, rel=1e-3)
    # Two complex eigenvectors and a trial come back, and none of the 20 iterates.
    assert moved.down - before < 7 * 2000


def test_a_module_may_also_hold_a_larger_tensor_on_the_cpu():
    net = send(Shift())
    net.table = torch.zeros(1000)
    with stand_in():
        outputs = operator_on(ts.Grid(SHAPE), net)(STATES)
    assert outputs == pytest.approx(0.99 * RUNS[:, 1])


def test_stabilize_on_a_sphere_sends_its_correction_once(tmp_path, monkeypatch):
    filters = Envelope.filters
    monkeypatch.setattr(Envelope, "filters", lambda envelope: islice(filters(envelope), 1))
    net = send(Shift(1.2))
    with watching_runs() as runs:
        result = ts.stabilize(lambda u: net(u), data=RUNS, space=SPHERE, quiet=True, **LENGTHS)
    assert result.changed
    assert_no_state_goes_back_and_forth(runs)
    assert_free_runs_move_few_numbers(runs)

    with stand_in() as moved:
        result.save(tmp_path / "cure.safetensors")
        module = ts.load_stabilized(net, tmp_path / "cure.safetensors")
        u = to_device(STATES[0], DEVICE)
        outputs = [result.model(u)]
        before = moved.up
        outputs += [result.model(u), module(u)]
        assert moved.up == before
        torch.testing.assert_close(outputs[2].cpu(), outputs[0].cpu())


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: net.forward], ids=["module", "f"])
def test_a_symmetrized_model_stays_on_the_device(wrap):
    with watching_runs() as runs:
        result = ts.symmetrize(
            wrap(send(Shift(bend=0.05))), data=RUNS, max_calls=2, quiet=True, **LENGTHS
        )
    assert result.symmetries == ["a change of sign"]
    assert_no_state_goes_back_and_forth(runs)
    assert_free_runs_move_few_numbers(runs)

    with stand_in() as moved:
        u = to_device(STATES[0], DEVICE)
        result.model(u)
        before = moved.up
        output = result.model(u).detach().cpu().numpy()
    assert output == pytest.approx(0.99 * RUNS[0, 1])
    assert moved.up == before


@pytest.mark.parametrize("has_solver", [False, True])
def test_a_repair_trains_a_copy_on_the_device(has_solver):
    def repaired(put):
        truth = {"truth": put(Shift(1.0)), "states": STATES} if has_solver else {"data": RUNS}
        problem = ts.Problem(**truth, **LENGTHS)
        return ts.repair(put(Shift(0.9)), problem, steps=3, rate=0.02, on_progress=lambda *_: None)

    with watching_runs() as runs:
        result = repaired(send)
        gain = result.model.gain.item()
    assert result.changed
    assert result.model.gain.device == DEVICE
    assert gain == pytest.approx(repaired(lambda module: module).model.gain.item())
    assert_no_state_goes_back_and_forth(runs)


def test_a_tangent_loss_takes_its_batch_and_its_eta_from_the_device():
    def loss_on(device, net):
        loss = ts.TangentLoss(truth=lambda u, eta: eta * u.roll(1, -1))
        value = loss(net, to_device(STATES, device), eta=torch.tensor(0.5, device=device))
        value.backward()
        return value.item(), net.gain.grad.item()

    with stand_in():
        found = loss_on(DEVICE, send(Shift()))
    assert found == pytest.approx(loss_on(torch.device("cpu"), Shift()))


def test_a_monitor_gives_the_bounds_of_the_cpu_and_brings_back_only_its_run():
    def bound_of(net):
        return ts.monitor(net, data=RUNS).run(STATES[0], steps=FREE_STEPS).error_bound

    with watching_runs() as runs:
        bound = bound_of(send(Shift(bend=0.02)))
    assert bound == pytest.approx(bound_of(Shift(bend=0.02)))
    assert max(run.down for run in runs) < 1.5
    assert max(run.up for run in runs if run.steps == FREE_STEPS) < 0.5


def operator_of(network, *, is_private):
    """A network that nobody else holds has a derivative that is written out."""
    demos = smooth_states(4, 100).reshape(2, 2, 100) / 10
    model = NetworkModel(network, network.origin[0], private=is_private)
    return model.operator(ts.Grid(100), Prompt.of(*demos), model.metadata.options(), None)


@pytest.mark.parametrize(
    ("name", "is_private"), [("burgers", True), ("burgers", False), ("elliptic", True)]
)
def test_a_bundled_network_s_run_and_its_tangents_stay_on_the_device(name, is_private):
    states = smooth_states(2, 100) / 10

    def run_of(network):
        operator = operator_of(network, is_private=is_private)
        run = Trajectory(ts.Grid(100), lambda _: operator, states, on_device=True)
        run.advance()
        run.directions = states[[1, 0], None]
        run.advance()
        return run

    with stand_in() as moved:
        run = run_of(send(ts.load_model(name)))
        up, down = moved.up, moved.down
        run.advance()
        run.directions, directions = None, run.directions
        run.advance()
        assert moved.up == up
        assert moved.down - down < 10
        run.states[0] = run.states[0].clone()  # as is done with a run that has blown up
        found = run.states.cpu().numpy(), directions.cpu().numpy()
    on_cpu = run_of(ts.load_model(name))
    on_cpu.advance()
    assert found[1] == pytest.approx(on_cpu.directions, rel=1e-4, abs=1e-6)
    on_cpu.advance()
    assert found[0] == pytest.approx(on_cpu.states, rel=1e-4, abs=1e-6)


def test_a_bundled_network_s_audit_is_that_of_the_cpu():
    network = send(ts.load_model("burgers"))
    with stand_in():
        report = ts.audit(NetworkModel(network, network.origin[0], private=True), "burgers")
    assert report.scalars() == pytest.approx(ts.audit("burgers").scalars(), rel=1e-3, nan_ok=True)
