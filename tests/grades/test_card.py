"""What a card says besides its grades, and the faults that one run, point or input can hide."""

import numpy as np
import pytest
import torch
import xarray
from worlds import LON, X, follow, moved, waves

import tangentscope as ts

FIRST = waves(np.random.default_rng(0), 16, 32)
RUNS = follow(moved, FIRST, 30)
NU = np.roll(np.linspace(0.01, 0.1, 16), 5)
SHORT = {"free_steps": 100}


def column(values):
    return torch.as_tensor(values)[..., None]


def test_the_card_says_how_the_data_was_read():
    runs = np.stack([RUNS, 280 + RUNS], 2)
    card = ts.assess(moved, data=runs, channels=2, **SHORT)
    read = "Read as 16 runs of 31 frames, with 2 channels on a grid of 32 points."
    assert str(card).splitlines()[1] == read


def test_each_run_has_its_scores_and_the_failures_are_placed_in_the_input():
    def model(u, nu):
        return moved(u) * torch.where(column(nu) < 0.03, 0.97, 1.0).double()

    card = ts.assess(model, data=RUNS, inputs={"nu": NU}, **SHORT)
    table, fails = card.per_run, NU < 0.03
    assert table.nu.to_numpy() == pytest.approx(NU)
    assert table.anomaly_error[fails].to_numpy() == pytest.approx(1 - 0.97**30, rel=0.01)
    assert [*table.valid_steps] == [*np.where(fails, 11, 30)]
    assert fails[card.shown.run]
    assert "(4 of 16) all have nu of 0.028 or less" in " ".join(card.trust)
    titles = [axes.get_title() for axes in card.figure().axes]
    assert any("nu" in title for title in titles)
    assert sum("time mean" in title.lower() for title in titles) >= 2


@pytest.mark.parametrize("place", [0, 23, 47])
def test_one_run_that_explodes_late_is_found_wherever_it_stands(place):
    runs, nu = np.tile(RUNS, (3, 1, 1)), np.roll(np.linspace(0.01, 0.1, 48), place)

    def model(u, nu):  # no forecast shows it
        seeded = moved(u) + 1e-9
        return seeded + (column(nu) == 0.01) * 0.3 * seeded.mean(-1, keepdim=True)

    card = ts.assess(model, data=runs, inputs={"nu": nu}, **SHORT)
    assert (card.grades["forecast"], card.grades["stability"]) == ("good", "poor")
    assert [*card.per_run.dropna(subset="blew_up_at").run] == [place]


def test_a_pole_that_cools_without_limit_is_unstable_though_it_has_no_weight():
    lat = np.linspace(-90, 90, 19)
    cos = np.cos(np.radians(lat))[:, None]
    runs = 250 + 50 * cos**2 + follow(moved, cos * waves(np.random.default_rng(0), 4, 19, 16), 10)
    cooling = column(lat == 90) * 2.0
    card = ts.assess(lambda u: moved(u) - cooling, data=runs, space=ts.Sphere(lat, LON), **SHORT)
    assert card.scalars()["blew_up_at"] == int(3 * np.ptp(runs) / 2) + 1


def test_a_fault_that_only_a_later_start_meets_spoils_the_forecast():
    def step(u, is_right=True):
        return moved(u) + 0.02 + is_right * 0.1 * (u.mean(-1, keepdim=True) > 2.5) * u.sin()

    card = ts.assess(lambda u: step(u, False), data=follow(step, FIRST, 190), **SHORT)
    assert (card.grades["forecast"], card.shown.start > 50) == ("poor", True)


def test_a_wrong_sign_is_measured_against_the_spread():
    runs = np.maximum(RUNS, 0)
    dip = torch.as_tensor(np.cos(2 * np.pi * 16 * X)) / 100
    card = ts.assess(lambda u: moved(u) + dip, data=runs[:, :2], **SHORT)
    lowest = (moved(torch.as_tensor(runs[:, 0])) + dip).min().item()
    assert card.scalars()["physics_error"] == pytest.approx(-lowest / runs[:, :2].std())
    assert (card.grades["physics"], "wrong sign" in card.uses["physics"].text) == ("fair", True)


def test_bounds_hold_for_their_own_channel():
    runs = np.stack([RUNS, np.tanh(9 * RUNS)], 2)
    gain = torch.tensor([[1.0], [1.0005]], dtype=torch.float64)
    given = {"data": runs, "channels": 2, **SHORT}

    def model(u):
        mean = u.mean(-1, keepdim=True)
        return mean + gain * moved(u - mean)

    assert ts.assess(model, **given).grades["physics"] == "good"
    card = ts.assess(model, bounds={1: (-1, 1)}, **given)
    assert card.grades["physics"] != "good"
    assert "of channel 1 passes a bound" in card.uses["physics"].text


def test_a_file_s_channels_go_by_their_names(tmp_path):
    axes = "sample", "time", "x"
    fields = xarray.Dataset({"wind": (axes, RUNS), "cloud": (axes, np.tanh(9 * RUNS))})
    fields.to_netcdf(path := tmp_path / "runs.nc")
    given = {"data": path, "variable": "wind,cloud", **SHORT}
    card = ts.assess(lambda u: 1.01 * moved(u), bounds={"cloud": (-1, 1)}, **given)
    assert "of cloud passes a bound" in card.uses["physics"].text
    with pytest.raises(ts.RequestError, match="choose from 0, 1, wind, cloud"):
        ts.assess(moved, noise={"rain": 0.1}, **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bounds": (1, 0)}, "least value comes first"),
        ({"bounds": 3}, "None for an open end"),
        ({"bounds": {4: (0, 1)}}, "names the channel '4'"),
        ({"noise": -1}, "noise"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(ts.RequestError, match=message):
        ts.assess(moved, data=RUNS, **given)


def test_stated_noise_excuses_the_truth_and_not_a_useless_model():
    runs = RUNS + 0.15 * np.random.default_rng(1).normal(size=RUNS.shape)
    assert ts.assess(moved, data=runs, noise=0.15, **SHORT).grades["forecast"] is None
    assert ts.assess(torch.clone, data=runs, noise=0.15, **SHORT).grades["forecast"] == "poor"


def test_stationary_decides_which_part_of_the_free_run_is_judged():
    given = {"data": RUNS, "free_steps": 600}
    late, early = (
        ts.assess(lambda u: 0.998 * moved(u), stationary=each, **given) for each in (True, False)
    )
    assert (late.grades["statistics"], early.grades["statistics"]) == ("poor", "good")
    assert "only for the first 30 steps" in early.uses["statistics"].text


def test_a_free_run_ends_with_its_forcing():
    def step(u, f):
        return 0.99 * u + 0.1 * f

    push = np.cos(0.3 * np.arange(150)[:, None] + np.arange(8)[:, None, None]) * FIRST[0]
    runs = follow(step, FIRST[:8], 40, f=push)
    long, short = (ts.assess(step, data=runs, inputs={"f": f}) for f in (push, push[:, :40]))
    assert (long.grades["stability"], long.scalars()["bounded_steps"]) == ("good", 150)
    assert (short.grades["stability"], short.scalars()["bounded_steps"]) == (None, 40)


def heat(u, nu):
    return torch.fft.irfft(torch.fft.rfft(u) * torch.exp(-column(nu) * torch.arange(17) ** 2))


def test_a_model_that_is_deaf_to_an_input_has_poor_gradients():
    given = {"truth": heat, "states": FIRST[:4], "inputs": {"nu": np.linspace(4e-3, 6e-3, 4)}}
    card = ts.assess(lambda u, nu: heat(u, 5e-3 + 0 * nu), steps=10, free_steps=10, **given)
    assert (card.grades["gradients"], card.derivatives["nu"].sign_right) == ("poor", 0)


def test_parameter_sensitivity_takes_a_named_input():
    given = {"truth": heat, "states": FIRST[:4], "inputs": {"nu": np.linspace(4e-3, 6e-3, 4)}}
    study = ts.parameter_sensitivity(lambda u, nu: heat(u, 0.5 * nu + 2.5e-3), **given)
    assert [row["eta"] for row in study.rows] == [*given["inputs"]["nu"]]
    assert {row["input"] for row in study.rows} == {"nu"}
    assert [row["norm_ratio"] for row in study.rows] == pytest.approx([0.5] * 4, rel=0.01)


def test_an_offset_of_a_map_is_no_error_of_its_gradient():
    p = np.random.default_rng(0).normal(size=(8, 3))
    card = ts.assess(lambda p: p.sum() + 0.2, truth=torch.sum, inputs=p, space=ts.Numbers(3))
    assert card.scalars()["gradient_error"] == pytest.approx(0, abs=1e-6)


def test_an_exception_late_in_a_run_is_no_blow_up():
    def model(u):
        if u.mean() > 0.5:
            raise MemoryError("out of memory")
        return moved(u) + 0.01

    card = ts.assess(model, data=RUNS, **SHORT)
    assert (card.grades["stability"], "out of memory" in card.uses["stability"].text) == (
        None,
        True,
    )


@pytest.mark.parametrize("unit", [1e-170, 1e-30, 1e20])
def test_no_unit_changes_a_score(unit):
    plain, scaled = (
        ts.assess(lambda u: 0.99 * moved(u), data=each * RUNS, **SHORT) for each in (1, unit)
    )
    assert scaled.scalars()["anomaly_error"] == pytest.approx(plain.scalars()["anomaly_error"])
    assert scaled.grades == plain.grades


def test_a_single_nan_at_any_call_still_gives_a_card():
    calls = []

    def model_failing_at(call):
        def model(u):
            calls.append(None)
            return moved(u) * (torch.nan if len(calls) == call else 1)

        calls.clear()
        return model

    given = {"truth": moved, "states": FIRST[:2], "steps": 3, "free_steps": 3}
    ts.assess(model_failing_at(0), **given)
    cards = [ts.assess(model_failing_at(call), **given) for call in range(1, len(calls) + 1, 3)]
    assert any("There is no audit" in " ".join(card.notes) for card in cards)
    assert any("could not be compared" in card.uses["gradients"].text for card in cards)
