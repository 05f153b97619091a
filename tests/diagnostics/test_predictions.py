"""Saved predictions get the grades that their model gets, and are refused if they do not match."""

import h5py
import numpy as np
import pytest

import tangentscope as ts
from tangentscope.cli.main import main

X = np.arange(16) / 16
STATES = 280 + np.sin(2 * np.pi * (X + np.arange(6)[:, None] / 7)) * np.arange(3, 9)[:, None]


def shift(u):
    return np.roll(np.asarray(u), 1, -1)


def blurred(u):
    return 0.97 * shift(u) + 0.03 * np.asarray(u)


def follow(step, steps, first=STATES):
    frames = [first]
    for _ in range(steps):
        frames.append(step(frames[-1]))
    return np.stack(frames, axis=1)


RUNS, SAVED = follow(shift, 20), follow(blurred, 20)
COMPARED = ("anomaly_error", "valid_steps", "vrmse", "statistics_error", "physics_error")


def numbers(card):
    return [card.scalars()[name] for name in COMPARED]


@pytest.fixture(scope="module")
def of_the_model():
    return numbers(ts.assess(blurred, data=RUNS, free_steps=20))


@pytest.mark.parametrize(
    "saved",
    [SAVED, SAVED[:, 1:], SAVED[:, :, None], SAVED.tolist()],
    ids=["whole", "without the start", "with a channel", "lists"],
)
def test_they_get_the_numbers_of_their_model(saved, of_the_model):
    card = ts.assess(predictions=saved, data=RUNS)
    assert numbers(card) == pytest.approx(of_the_model)
    assert card.grades["gradients"] is None
    assert "model itself" in card.uses["gradients"].text


def test_files_work_in_python_and_on_the_command_line(tmp_path, of_the_model):
    for name, runs in (("true", RUNS), ("saved", SAVED)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file[name] = runs
    files = {"predictions": tmp_path / "saved.h5", "data": tmp_path / "true.h5"}
    assert numbers(ts.assess(**files, layout="sample time x")) == pytest.approx(of_the_model)
    options = [f"--{name}={path}" for name, path in files.items()]
    saved = tmp_path / "card.tscope"
    assert main(["assess", *options, "--layout=sample time x", f"--save={saved}"]) == 0
    assert numbers(ts.load(saved)) == pytest.approx(of_the_model)


def test_the_truth_is_good_for_as_long_as_it_lasts_and_a_frozen_run_is_poor():
    card = ts.assess(predictions=follow(shift, 120), data=RUNS)
    assert set(card.grades.values()) == {"good", None}
    assert card.scalars()["bounded_steps"] == 120
    assert ts.assess(predictions=RUNS, data=RUNS).grades["stability"] is None
    assert ts.assess(predictions=follow(np.copy, 20), data=RUNS).grades["forecast"] == "poor"


def test_the_frames_of_a_history_do_not_count_as_forecasts():
    saved = np.concatenate([RUNS[:, :2], follow(blurred, 18, RUNS[:, 2])], axis=1)
    model = ts.FixedOperator(lambda frames: blurred(frames[-1]), history=3)
    expected = ts.assess(model, data=RUNS, free_steps=18)
    assert numbers(ts.assess(predictions=saved, data=RUNS)) == pytest.approx(numbers(expected))


@pytest.mark.parametrize("as_file", [False, True])
def test_a_late_blow_up_is_found_in_any_run(as_file, tmp_path):
    first = np.tile(STATES, (8, 1)) + np.arange(48)[:, None] / 100
    saved = follow(shift, 110, first)
    saved[29, 105:] = np.nan
    np.save(tmp_path / "saved.npy", saved)
    np.save(tmp_path / "true.npy", saved[:, :11])
    given = {"predictions": saved, "data": saved[:, :11]}
    if as_file:
        given = {"predictions": tmp_path / "saved.npy", "data": tmp_path / "true.npy"}
        given["layout"] = "sample time x"
    assert "at step 105, in run 29" in ts.assess(**given).uses["stability"].text


@pytest.mark.parametrize("members", [6, 8])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_ensemble_is_graded_by_its_spread(axis, members):
    rng = np.random.default_rng(0)

    def noisy(u):
        return shift(u) + 0.5 * rng.standard_normal(u.shape)

    true = follow(noisy, 12)
    saved = np.stack([follow(noisy, 12) for _ in range(members)], axis)
    card = ts.assess(predictions=saved, data=true)
    assert card.grades["forecast"] == "good"
    assert card.scalars()["spread_ratio"] == pytest.approx(1, abs=0.25)


def test_a_maps_outputs_are_graded_as_its_model_is():
    given = {"inputs": STATES, "outputs": shift(STATES)}
    card = ts.assess(predictions=blurred(STATES), **given)
    expected = ts.assess(blurred, **given).scalars()["anomaly_error"]
    assert card.scalars()["anomaly_error"] == pytest.approx(expected)
    with pytest.raises(ts.RequestError, match="prediction 0 matches case 5"):
        ts.assess(predictions=shift(STATES)[::-1], **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"predictions": SAVED[:5]}, "has 5 runs, and the data has 6"),
        (
            {"predictions": SAVED[..., :8]},
            r"shape \(6, 21, 8\), and the data needs \(runs, frames, 16",
        ),
        ({"predictions": follow(blurred, 21)[:, 1:]}, "frame 0 of prediction 0 is not frame 0"),
        ({"predictions": SAVED[[0, 2, 1, 3, 4, 5]]}, "prediction 1 matches run 2"),
        ({"predictions": SAVED[::-1, 1:]}, "prediction 0 matches run 5"),
        ({"predictions": SAVED[:, :1]}, "no step"),
        ({"predictions": SAVED, "free_steps": 30}, "last 20 steps"),
        ({"predictions": SAVED, "model": blurred}, "either a model or"),
    ],
)
def test_the_first_mismatch_is_named(given, message):
    with pytest.raises(ts.RequestError, match=message):
        ts.assess(data=RUNS, **given)
