"""`symmetrize` against averages that are written out by hand, and its exported modules."""

import copy
import io

import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
import torch
from steppers import Flawed, burgers, curvature, rms, runs_of, slope, starts
from torch import nn

import tangentscope as ts

NET = Flawed()
RUNS = runs_of(burgers, starts(8), 10)
U = starts(5, seed=1)


def symmetrize(model, **keywords):
    return ts.symmetrize(model, free_steps=10, quiet=True, **keywords)


@pytest.fixture(scope="module")
def better():
    return symmetrize(NET, data=RUNS)


def test_it_is_the_mean_over_four_shifts_and_the_mirror(better):
    def shifted(u):
        return sum(NET(u.roll(cells, -1)).roll(-cells, -1) for cells in (0, 9, 18, 27)) / 4

    torch.testing.assert_close(better.model(U), (shifted(U) - shifted(-U.flip(-1)).flip(-1)) / 2)


def test_it_lowers_the_error_from_new_starts(better):
    true = runs_of(burgers, U, 20)[:, -1]
    errors = [rms(runs_of(model, U, 20)[:, -1] - true, None) for model in (NET, better.model)]
    assert errors[1] < 0.6 * errors[0]


def test_it_says_what_it_found_and_what_that_costs(better):
    assert better.symmetries == ["a shift", "a mirror with a change of sign"]
    assert better.calls == 8
    assert "costs 8 times as much" in str(better)
    assert better.after.scores.anomaly_error < better.before.scores.anomaly_error


def test_max_calls_limits_the_cost():
    calls = []
    result = symmetrize(lambda u: calls.append(1) or NET(u), data=RUNS[:, :4], max_calls=3)
    calls.clear()
    result.model(U)
    assert len(calls) == result.calls <= 3


def test_the_module_shares_its_weights_and_has_gradients(better):
    (gradient,) = torch.autograd.grad(better.model(U)[0, 0], NET.matrix)
    assert gradient.any()


def test_its_state_dict_holds_all_that_it_computes(better):
    other = copy.deepcopy(better.model)
    for tensor in other.state_dict().values():
        tensor.zero_()
    other.load_state_dict(better.model.state_dict())
    assert torch.equal(other(U), better.model(U))


def test_it_is_exported_with_any_batch_size():
    model = symmetrize(NET, data=RUNS[:, :4], max_calls=2).model.eval()
    program = torch.export.export(model, (U[:2],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.testing.assert_close(program.module()(U), model(U))
    torch.onnx.export(program, verbose=False, optimize=False).save(file := io.BytesIO())
    session = onnxruntime.InferenceSession(file.getvalue())
    (output,) = session.run(None, {session.get_inputs()[0].name: U.numpy()})
    np.testing.assert_allclose(output, model(U).detach(), atol=1e-5)


def test_another_grid_is_refused(better):
    with pytest.raises(ts.ModelError, match=r"symmetrized for states of shape \(32,\)"):
        better.model(torch.zeros(2, 64))


def test_the_truth_is_left_alone():
    result = symmetrize(burgers, data=RUNS)
    assert result.model is burgers
    assert not result.changed
    assert "has these already: a shift; a mirror with a change of sign" in str(result)


def test_a_random_model_is_left_alone():
    assert not symmetrize(lambda u: NET(u) + 0.01 * torch.randn_like(u), data=RUNS[:, :3]).changed


def test_an_average_that_harms_the_judging_runs_is_not_returned():
    """The model is wrong only for large negative values, which only mirrored runs of those have."""

    def model(u):
        return NET(u) + 0.3 * (u + 3).clamp(max=0)

    first = starts(8) + torch.tensor([0, 4.0] * 4)[:, None]
    result = symmetrize(model, data=runs_of(lambda u: burgers(u), first, 4), max_calls=2)
    assert result.model is model
    assert "with the average its" in str(result)


def test_walls_get_a_mirror_and_stay_fixed():
    inside = torch.ones(32).index_fill(0, torch.tensor([0, 31]), 0)

    def heat(u):
        return u + inside * (0.2 * curvature(u) + 0.05 * u**2)

    result = symmetrize(
        lambda u: heat(u) + 0.01 * inside * slope(u), data=runs_of(heat, inside * starts(8), 5)
    )
    assert result.symmetries == ["a mirror"]
    torch.testing.assert_close(result.model(inside * U), heat(inside * U))


def test_a_square_gets_all_eight_turns_and_mirrors():
    def heat(u):
        return u + 0.1 * (curvature(u) + curvature(u, -2)) + 0.05 * u**2

    class Skewed(nn.Module):
        def forward(self, u):
            return heat(u) + 0.01 * (slope(u) + slope(u, -2) + curvature(u) - curvature(u, -2))

    u = torch.randn(4, 8, 8, generator=torch.Generator().manual_seed(0))
    result = symmetrize(Skewed(), data=runs_of(heat, u, 4))
    assert result.calls == 8
    torch.testing.assert_close(result.model(u), heat(u))


@pytest.mark.parametrize(("library", "arrays"), [(np, "numpy"), (jnp, "jax")])
def test_a_history_and_a_velocity_in_numpy_and_jax(library, arrays):
    def step(u, speed, bias=0.0):
        rolled = library.roll(u, -1, -1) - library.roll(u, 1, -1)
        return u - (speed + bias) * rolled / 2 - 0.02 * u**2

    speeds, frames = np.linspace(-0.3, 0.3, 8), [starts(8).numpy()]
    for _ in range(5):
        frames.append(step(frames[-1], speeds[:, None]))
    model = ts.FixedOperator(lambda u, speed: step(u[-1], speed, 0.02), history=2, arrays=arrays)
    result = symmetrize(model, data=np.stack(frames, 1), inputs={"speed": speeds})
    u = library.asarray(U[:2].numpy())
    np.testing.assert_allclose(result.model(u, 0.2), step(u[1], 0.2), atol=1e-5)
    np.testing.assert_allclose(result.model(u, speed=0.2), step(u[1], 0.2), atol=1e-5)


def test_a_complex_field_is_mirrored():
    def step(u):
        return u + 0.1j * curvature(u) + 0.05 * u**2

    u = starts(8) + 1j * starts(8, seed=2)
    result = symmetrize(lambda u: step(u) + 0.01 * slope(u), data=runs_of(step, u, 3))
    torch.testing.assert_close(result.model(u), step(u))


def test_a_map_is_averaged_too():
    loads = 1 + starts(12) ** 2
    result = ts.symmetrize(
        lambda load: load.log() + 0.05 * slope(load), inputs=loads, outputs=loads.log(), quiet=True
    )
    torch.testing.assert_close(result.model(1 + U**2), (1 + U**2).log())


def waves(state):
    """With the height and the velocity on the last axis."""
    h, u = state.unbind(-1)
    return state - 0.2 * torch.stack([slope(h * u), slope(h)], -1)


def test_a_mirror_reverses_one_channel_of_a_model_that_has_them_last():
    first = torch.stack([3 + starts(8), starts(8, seed=2)], -1)
    model = ts.FixedOperator(lambda w: waves(w) + 0.01 * slope(w, -2), channels_last=True)
    result = symmetrize(model, data=runs_of(waves, first, 3).movedim(-1, 2), channels=2)
    assert result.symmetries == ["a mirror with a change of sign of channel 1"]
    torch.testing.assert_close(result.model(first), waves(first))


def test_a_dict_of_fields_is_averaged_and_monitored():
    def model(state):
        h, u = waves(torch.stack([state["h"], state["u"]], -1)).unbind(-1)
        return {"h": h + 0.01 * slope(state["h"]), "u": u}

    runs = runs_of(waves, torch.stack([3 + starts(8), starts(8, seed=2)], -1), 3)
    data = {"h": runs[..., 0], "u": runs[..., 1]}
    result = symmetrize(model, data=data)
    run = ts.monitor(result.model, data=data).run({name: each[0, 0] for name, each in data.items()})
    assert result.symmetries == ["a mirror with a change of sign of u"]
    torch.testing.assert_close(run.states, {name: each[0] for name, each in data.items()})


def test_a_field_of_velocities_with_its_channels_last_is_mirrored_too():
    def step(state, wind, bias=0.0):
        return state - (wind + bias) * slope(state, -2) + 0.02 * state**2

    first, wind = (torch.stack([starts(8, s), starts(8, s + 1)], -1) for s in (0, 2))
    result = symmetrize(
        lambda state, wind: step(state, wind, 0.01),
        data=runs_of(step, first, 3, wind=0.2 * wind),
        inputs={"wind": 0.2 * wind},
        layout="sample time x channel",
        channels_last=True,
    )
    torch.testing.assert_close(result.model(first, 0.1 * wind), step(first, 0.1 * wind))


@pytest.mark.parametrize("is_map", [False, True])
def test_following_the_card_lowers_its_number(is_map):
    def model(u):
        return burgers(u) + (0.5 if is_map else 0.04) * slope(u)

    given = {"inputs": RUNS[:, 0], "outputs": RUNS[:, 1]} if is_map else {"data": RUNS[:, :4]}
    card = ts.assess(model, **given, free_steps=None if is_map else 10)
    line = card.uses["forecast"].next_step
    assert line.startswith("better = ts.symmetrize(model, ")
    names = {"ts": ts, "model": model, "runs": RUNS[:, :4], **given}
    exec(line if is_map else line.replace(")", ", free_steps=10)"), names)
    assert names["better"].after.scores.anomaly_error < 0.01 * card.scores.anomaly_error


def test_the_card_is_silent_about_a_model_that_has_the_symmetries():
    card = ts.assess(lambda u: burgers(u) + 0.1 * curvature(u), data=RUNS[:, :4], free_steps=10)
    assert card.uses["forecast"].next_step
    assert "symmetrize" not in str(card)
