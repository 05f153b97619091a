"""The monitor's bounds against errors from plain loops, and its files."""

import json
import zipfile

import numpy as np
import pytest
import torch
from steppers import Flawed, burgers, curvature, rms, runs_of, slope, starts

import tangentscope as ts

NET = Flawed()
RUNS = runs_of(burgers, starts(16), 20)
U = starts(24, seed=1)


@pytest.fixture(scope="module")
def watch():
    return ts.monitor(NET, data=RUNS)


def share_held(run, true, motion, axes=-1):
    errors = np.minimum(rms(np.asarray(run.states) - np.asarray(true), axes) / motion, 1)
    return (errors <= run.error_bound)[:, run.given_frames :].mean()


def test_the_unit_is_the_pooled_motion(watch):
    assert watch.motion == pytest.approx(rms(RUNS - RUNS.mean(1, keepdim=True), None), rel=1e-5)


def test_the_states_are_those_of_a_plain_loop(watch):
    torch.testing.assert_close(watch.run(U[0], 25).states, runs_of(NET, U[:1], 25)[0])


@pytest.mark.parametrize("symmetries", [True, False])
@pytest.mark.parametrize("u", [U, 2 * U, 0.4 * U, U + 0.1 * (-1) ** torch.arange(32)])
def test_the_bound_holds(watch, u, symmetries):
    run = watch.run(u, symmetries=symmetries)
    assert share_held(run, runs_of(burgers, u, 20), watch.motion) >= 0.9


def test_starts_like_the_data_are_trusted_with_a_tight_bound(watch):
    run = watch.run(U)
    errors = rms(run.states - runs_of(burgers, U, 20)) / watch.motion
    assert np.median(run.trusted_steps) == 20
    assert np.median(run.error_bound[:, 1:] / errors[:, 1:]) < 3


def test_the_excess_is_three_times_the_rms_of_a_wave_that_the_data_lacks():
    runs = runs_of(lambda u: u.roll(1, -1), starts(8), 32)
    watch = ts.monitor(lambda u: u.roll(1, -1), data=runs)
    wave = 0.2 * torch.cos(2 * torch.pi * 13 * torch.arange(32) / 32)
    run = watch.run(0.5 * runs[0, 0] + wave, 3)
    assert run.error_bound[1] == pytest.approx(3 * 0.2 / 2**0.5 / watch.motion, rel=1e-3)
    assert "beyond the data's range, most of all in mode 13" in run.reason


def test_a_small_state_multiplies_the_usual_error():
    runs = runs_of(lambda u: u.roll(1, -1), torch.cat([U[:4], -U[:4]]), 5)
    run = ts.monitor(lambda u: 0.97 * u.roll(1, -1), data=runs).check(0.25 * runs[0])
    share = 1 - 0.25 * runs[0, 0].std() / runs.std(-1).min()
    expected = 3 * float(share) * run.signals["usual error"]
    np.testing.assert_allclose(run.signals["shortfall"], expected, rtol=1e-4)
    assert "smaller than any in the data" in run.reason


def test_the_defect_is_the_distance_to_the_mirrored_run():
    def drifting(u):
        return burgers(u) + 0.01 * slope(u)

    watch = ts.monitor(drifting, data=RUNS)
    run = watch.run(U[0])
    mirrored = -runs_of(drifting, -U[:1].flip(-1), 20)[0].flip(-1)
    defect = np.maximum.accumulate(rms(run.states - mirrored))[1:]
    factors = run.signals["symmetry defect"][1:] / defect
    assert watch.symmetries == ["a mirror with a change of sign"]
    np.testing.assert_allclose(factors, factors[0], rtol=1e-3)


def test_there_is_no_bound_past_the_calibration(watch):
    run = watch.run(0.7 * U[0], 25)
    assert run.trusted_steps == 20
    assert np.isinf(run.error_bound[21:]).all()
    assert "calibration ends at step 20" in run.reason


def test_a_model_that_knows_nothing_is_not_trusted():
    watch = ts.monitor(lambda u: 0 * u, data=RUNS)
    assert not watch.run(U).trusted_steps.any()


def test_one_run_that_fails_leaves_the_others_alone():
    watch = ts.monitor(lambda u: NET(u) + 0 * (9 - u).sqrt(), data=RUNS)
    run = watch.run(torch.stack([0.7 * U[0], 30 * U[1]]), 5)
    assert run.states[1, 1:].isnan().all()
    assert run.trusted_steps.tolist() == [5, 0]
    assert "not finite" in run.reason[1]


def test_check_gives_the_bound_of_a_run_without_symmetries(watch):
    run = watch.run(U[:3].numpy(), symmetries=False)
    np.testing.assert_allclose(watch.check(run.states).error_bound, run.error_bound)
    np.testing.assert_allclose(watch.check(run.states[1]).error_bound, run.error_bound[1])


def test_units_and_channels_do_not_change_the_bound(watch):
    scale, zero = torch.tensor([[1e3], [1e-2]]).double(), torch.tensor([[1e5], [0.0]]).double()

    def model(w):
        return zero + scale * NET(((w - zero) / scale).float())

    both = ts.monitor(model, data=zero + scale * RUNS[:, :, None], channels=2, symmetries=False)
    run = both.run(zero + scale * 1.3 * U[:4, None])
    np.testing.assert_allclose(
        run.error_bound, watch.check(runs_of(NET, 1.3 * U[:4], 20)).error_bound, rtol=0.01
    )
    np.testing.assert_allclose(both.motion, watch.motion * scale.ravel(), rtol=1e-4)


def test_a_history_and_several_predicted_frames():
    def two_steps(frames):
        first = NET(frames[..., -1, :])
        return torch.stack([first, NET(first)], dim=-2)

    watch = ts.monitor(ts.FixedOperator(two_steps, history=3, predicts=2), data=RUNS)
    true = runs_of(burgers, U, 17)
    run = watch.run(true[:, :3], 15)
    torch.testing.assert_close(run.states[:, 2:], runs_of(NET, true[:, 2], 15))
    assert not run.error_bound[:, :3].any()
    assert share_held(run, true, watch.motion) >= 0.9


def forced(u, nu, force):
    return u + nu[..., None] * curvature(u) + force


@pytest.fixture(scope="module")
def forced_watch():
    nu, force = torch.linspace(0.1, 0.3, 8), 0.02 * starts(80, seed=2).reshape(8, 10, 32)
    frames = [starts(8)]
    for step in range(10):
        frames.append(forced(frames[-1], nu, force[:, step]))
    inputs = {"nu": nu, "force": force, "gain": [1.002]}
    return ts.monitor(
        lambda u, nu, force, gain: gain[..., None] * forced(u, nu, force),
        data=torch.stack(frames, 1),
        inputs=inputs,
    )


def test_a_forcing_is_followed_and_a_constant_input_may_be_left_out(forced_watch):
    force, u = 0.01 * starts(4, seed=3), 0.5 * U[0]
    run = forced_watch.run(u, 4, nu=0.2, force=force)
    for step in range(4):
        u = 1.002 * forced(u, torch.tensor(0.2), force[step])
    torch.testing.assert_close(run.states[-1], u)
    assert run.reason is None


def test_an_input_outside_the_data_is_a_reason_of_its_own(forced_watch):
    run = forced_watch.run(0.5 * U[:2], 4, inputs={"nu": [0.2, 0.45], "force": torch.zeros(32)})
    assert run.trusted_steps.tolist() == [4, 0]
    assert "nu is 0.45, outside the data's range of 0.1 to 0.3" in run.reason[1]


def test_a_forcing_that_grows_ends_the_trust_when_it_does(forced_watch):
    force = starts(4, seed=3) * torch.tensor([0.01, 0.01, 0.1, 0.01])[:, None]
    run = forced_watch.run(0.5 * U[0], 4, nu=0.2, force=force)
    assert run.trusted_steps == 2
    assert "force goes beyond" in run.reason


def test_a_map_has_one_bound_for_each_case():
    def model(load, width):
        return width[..., None] * burgers(load) + 0.01 * load**3

    loads, widths = starts(64), torch.linspace(1, 2, 64)
    outputs = widths[:, None] * burgers(loads)
    watch = ts.monitor(model, inputs={"load": loads, "width": widths}, outputs=outputs)
    run = watch.run({"load": torch.cat([U, 4 * U[:1]]), "width": 1.5})
    errors = rms(0.01 * U**3) / rms(outputs - outputs.mean(0), None)
    torch.testing.assert_close(run.outputs[:-1], model(U, torch.tensor(1.5)))
    assert (errors <= run.error_bound[:-1]).mean() >= 0.9
    assert run.trusted[:-1].mean() > 0.8
    assert "load goes beyond" in run.reason[-1]
    assert "width is 3" in watch.check(load=U[0], width=3).reason


def mesh():
    x, y = np.indices((5, 4)).reshape(2, -1)
    corners = np.flatnonzero((x < 4) & (y < 3))[:, None]
    return ts.Mesh(np.c_[x, y], np.r_[corners + [0, 1, 4], corners + [1, 4, 5]])


@pytest.mark.parametrize(
    "space",
    [
        mesh(),
        ts.Sphere(np.linspace(-75, 75, 8), np.arange(12) * 30, channels=2),
        ts.Grid((8, 10), mask=np.indices((8, 10)).sum(0) > 2),
        ts.Numbers(3),
        ts.Grid(16).with_channels(None, is_complex=True),
    ],
    ids=["mesh", "sphere", "mask", "numbers", "complex"],
)
def test_every_space_and_its_file(space, tmp_path):
    rng, shape = np.random.default_rng(0), (24, 1, *space.given_shape)
    first = rng.uniform(-1, 1, shape) + (1j * rng.uniform(-1, 1, shape) if space.is_complex else 0)
    runs = space.filled(first * 0.8 ** np.arange(7).reshape(-1, *[1] * (first.ndim - 2)), np.nan)

    def model(u):
        return 0.805 * u

    watch = ts.monitor(model, data=runs[:16], space=space)
    loaded = ts.load(watch.save(tmp_path / "watch.tscope"), model=model)
    u = np.concatenate([0.5 * runs[16:, 0], 5 * runs[:1, 0]])
    run = loaded.run(u)
    assert run.trusted_steps.tolist() == [6] * 8 + [0]
    np.testing.assert_allclose(run.error_bound, watch.run(u).error_bound)
    np.testing.assert_allclose(space.filled(run.states[:, 2]), space.filled(0.805**2 * u))


def test_a_solver_a_problem_and_one_long_run_calibrate_too(watch):
    problem = ts.Problem(truth=burgers, states=RUNS[:, 0])
    bounds = ts.monitor(NET, problem, steps=20, symmetries=False).run(U).error_bound
    np.testing.assert_allclose(bounds, watch.run(U, symmetries=False).error_bound, rtol=0.01)
    assert "16 runs of 20 steps" in str(ts.monitor(NET, data=runs_of(burgers, U[:1], 80)))


def test_a_random_model_follows_its_seed():
    watch = ts.monitor(lambda u: burgers(u) + 0.003 * torch.randn_like(u), data=RUNS[:, :6])
    first, again, other = (watch.run(U[:8], seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first.states, again.states)
    assert not torch.equal(first.states, other.states)
    assert share_held(other, runs_of(burgers, U[:8], 5), watch.motion) >= 0.85


def test_the_figure_draws_the_bound(watch):
    run = watch.run(U[0], 25)
    line = run.figure().axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata()[:20], run.error_bound[1:21])


def test_a_model_that_was_trained_on_is_refused():
    net = Flawed()
    watch = ts.monitor(net, data=RUNS[:, :3], symmetries=False)
    net.matrix.data *= 1.2
    with pytest.raises(ts.RequestError, match="has changed since it was calibrated"):
        watch.run(U[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.run(U[:, :16]), r"shape \(24, 16\).* calibrated for \(32,\)"),
        (lambda w: w.run(RUNS), "or a batch of those"),
        (lambda w: w.run("state"), "array of numbers"),
        (lambda w: w.run(U, 0), "from 1 up"),
        (lambda w: w.run(U, nu=1), "no input 'nu'"),
        (lambda w: w.check(U[0]), r"\(frames, 32\)"),
        (lambda w: ts.monitor(NET, data=RUNS[:2, :2]), "at least 4"),
        (lambda w: ts.monitor(NET, data=RUNS, steps=21), "allow 20 steps"),
    ],
)
def test_bad_calls_name_their_cause(watch, call, message):
    with pytest.raises(ts.RequestError, match=message):
        call(watch)


def test_missing_and_short_inputs_are_refused(forced_watch):
    with pytest.raises(ts.RequestError, match="needs nu"):
        forced_watch.run(U[0], force=U[0])
    with pytest.raises(ts.RequestError, match="3 frames, and 10 steps need 10"):
        forced_watch.run(U[0], nu=0.2, force=U[:3])


def stored_model(u):
    return burgers(u) + 0.01 * slope(u) + 0.002 * u * torch.cos(torch.arange(32))


def test_a_file_of_version_1_gives_the_bounds_that_it_gave(fixtures):
    watch = ts.load(fixtures / "monitor-v1" / "burgers.tscope", model=stored_model)
    then = json.loads((fixtures / "monitor-v1" / "bounds.json").read_text())
    run = watch.run(np.array(then["start"]))
    np.testing.assert_allclose(run.error_bound, then["error_bound"], rtol=1e-3)
    assert len(watch.symmetries) == 2


def test_a_file_knows_its_model(watch, tmp_path):
    path = watch.save(tmp_path / "watch.tscope")
    matrix = NET.matrix.detach().double()
    same = ts.load(path, model=lambda u: burgers(u.double()) + u.double() @ matrix)
    np.testing.assert_allclose(same.run(U).error_bound, watch.run(U).error_bound, rtol=1e-3)
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.load(path, model=Flawed(seed=1))
    with pytest.raises(ts.RequestError, match="cannot be called like it"):
        ts.load(path, model=Flawed(points=16))


def test_without_its_model_a_file_only_checks(watch, tmp_path):
    alone = ts.load(watch.save(tmp_path / "watch.tscope"))
    np.testing.assert_array_equal(alone.check(RUNS).error_bound, watch.check(RUNS).error_bound)
    with pytest.raises(ts.RequestError, match="without its model"):
        alone.run(U)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade tangentscope"),
        ({"factor": 0.1}, "damaged"),
        ({"bases": {}}, "damaged"),
        ({"framing": {"history": 4}}, "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(fixtures, tmp_path, change, message):
    with (
        zipfile.ZipFile(fixtures / "monitor-v1" / "burgers.tscope") as old,
        zipfile.ZipFile(tmp_path / "new.tscope", "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            if name == "body.json":
                content = json.dumps(json.loads(content) | change)
            new.writestr(name, content)
    with pytest.raises(ts.SavedFileError, match=message):
        ts.load(tmp_path / "new.tscope")


def test_a_hidden_state_is_carried_along():
    def step(u, last):
        return burgers(u) + (0 if last is None else 0.01 * (u - last)), u

    run = ts.monitor(ts.FixedOperator(step, hidden=True), data=RUNS[:8, :4]).run(U[0])
    u, last = U[0], None
    for _ in range(3):
        u, last = step(u, last)
    torch.testing.assert_close(run.states[-1], u)


def test_a_model_with_its_channels_last_takes_and_gives_them_so(tmp_path):
    model = ts.FixedOperator(lambda u: NET(u.movedim(-1, -2)).movedim(-2, -1), channels_last=True)
    watch = ts.monitor(model, data=torch.stack([RUNS[:8, :4], RUNS[8:, :4]], 2), channels=2)
    run = ts.load(watch.save(tmp_path / "watch.tscope"), model=model).run(U[:2].T)
    torch.testing.assert_close(run.states, runs_of(NET, U[:2], 3).permute(1, 2, 0))
