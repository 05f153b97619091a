"""States as dicts of fields, or with their channels last, against the same with them first."""

import json

import h5py
import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError
from tangentscope.rest.requests import AuditRequest, whole_json

NX, NY = 8, 6
# Three channels in different units: a pressure, and the two components of a velocity.
STATES = np.random.default_rng(0).standard_normal((4, 3, NX, NY)) * np.c_[[100, 1, 2]][..., None]


def step(state, gain=1.0):
    """With channels first. Mixing up any two of its axes gives another result."""
    p, u, v = state.unbind(-3)
    new = 0.9 * p.roll(1, -2) + u, gain * 0.9 * u.roll(1, -1), 0.9 * v + 0.1 * u.roll(1, -2).tanh()
    return torch.stack(new, -3)


def off(state):
    """Only the velocity's first component is wrong."""
    return step(state, 1.05)


def as_fields(states):
    return {"p": states[..., 0, :, :], "u": states[..., 1:, :, :]}


def on_fields(function):
    return lambda s: as_fields(function(torch.cat([s["p"].unsqueeze(-3), s["u"]], -3)))


def on_last(function):
    return lambda state: function(state.movedim(-1, -3)).movedim(-3, -1)


def on_fields_last(function):
    def wrapped(state):
        output = on_last(function)(torch.cat([state["p"][..., None], state["u"]], -1))
        return {"p": output[..., 0], "u": output[..., 1:]}

    return wrapped


def runs_of(states, frames=6):
    run = [torch.tensor(states)]
    while len(run) < frames:
        run.append(step(run[-1]))
    return torch.stack(run, 1).numpy()


RUNS = runs_of(STATES)
LAST = np.moveaxis(RUNS, 2, -1)


@pytest.fixture(scope="module")
def expected():
    return ts.rollout(off, data=RUNS, channels=3).rows


@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        (on_fields(off), {"data": as_fields(RUNS)}),
        (on_fields(off), {"data": {k: torch.tensor(v) for k, v in as_fields(RUNS).items()}}),
        (
            on_fields(off),
            {"data": {"p": LAST[..., 0], "u": LAST[..., 1:]}, "layout": "sample time x y channel"},
        ),
        (on_fields_last(off), {"data": {"p": LAST[..., 0], "u": LAST[..., 1:]}}),
        (off, {"data": LAST, "layout": "sample time x y channel"}),
        (off, {"data": RUNS.transpose(3, 1, 2, 0, 4), "layout": "x time channel sample y"}),
        (
            off,
            {
                "data": RUNS.reshape(2, 2, *RUNS.shape[1:]),
                "layout": "sample sample time channel x y",
            },
        ),
        (on_last(off), {"data": LAST, "layout": "sample time x y channel", "channels_last": True}),
        (on_last(off), {"data": LAST, "channels_last": True}),
        (on_last(off), {"data": RUNS, "channels_last": True}),
        (FixedOperator(on_last(off), channels_last=True), {"data": RUNS, "channels": 3}),
    ],
)
def test_a_rollout_is_the_same_in_every_form(expected, model, keywords):
    assert ts.rollout(model, **keywords).rows[-1] == pytest.approx(expected[-1])


@pytest.mark.parametrize(
    ("wrap", "keywords"),
    [
        (on_fields, {"base": as_fields(STATES[0])}),
        (on_last, {"base": np.moveaxis(STATES[0], 0, -1), "channels_last": True}),
    ],
)
def test_both_jacobians_are_those_with_the_channels_first(wrap, keywords):
    learned, true = ts.jacobians(wrap(off), truth=wrap(step), **keywords)
    exact = [torch.func.jacrev(f)(torch.tensor(STATES[0])).reshape(true.shape) for f in (off, step)]
    assert learned == pytest.approx(exact[0].numpy())
    assert true == pytest.approx(exact[1].numpy())


def test_a_card_and_its_charts_call_the_fields_by_their_names(tmp_path):
    card = ts.assess(
        on_fields(off),
        truth=on_fields(step),
        states=as_fields(STATES),
        steps=5,
        free_steps=5,
        bounds={"u": (-50, 50)},
        noise={"p": 0.0},
    )
    assert "3 channels (p, u_0, u_1)" in card.read
    assert "in u_0, the worst" in card.audit.findings[0].text
    titles = [axes.get_title(side) for axes in card.figure().axes for side in ("left", "center")]
    assert any("u_0" in title for title in titles)
    card.save(tmp_path / "card.tscope")
    assert ts.load(tmp_path / "card.tscope").audit.spaces.output.names == ["p", "u_0", "u_1"]


def test_a_flax_convolution_gets_an_axis_for_a_single_field():
    from flax import nnx

    layer = nnx.Conv(1, 1, (3,), padding="CIRCULAR", use_bias=False, rngs=nnx.Rngs(0))
    left, middle, right = np.asarray(layer.kernel[...], float).ravel()
    learned, _ = ts.jacobians(layer, truth=torch.sin, base=STATES[0, 1, :, 0], channels_last=True)
    one = np.eye(NX)
    circulant = left * np.roll(one, -1, 1) + middle * one + right * np.roll(one, 1, 1)
    assert learned == pytest.approx(circulant, abs=1e-6)


@pytest.mark.parametrize("axis", [-1, -2])
def test_an_axis_of_one_channel_needs_no_argument(axis):
    runs = np.array([[np.roll(state[1, :, 0], frame) for frame in range(4)] for state in STATES])
    model = lambda u: u.roll(1, -1 if axis == -2 else -2)  # noqa: E731
    assert ts.audit(model, data=np.expand_dims(runs, axis)).metrics.anomaly_error == 0


def test_one_of_our_equations_takes_states_with_an_axis_of_one_channel():
    states = np.sin(2 * np.pi * (np.arange(16) / 16 + np.c_[[0, 0.3]]))
    reports = [ts.audit(torch.tanh, "advection", states=s) for s in (states, states[:, None])]
    assert reports[1].metrics == reports[0].metrics


def test_a_named_input_is_handed_on_as_it_was_given_and_its_gradient_is_taken():
    def forced(state, force):
        return on_last(step)(state) + force * torch.arange(3)

    force = np.moveaxis(STATES[::-1], 1, -1)
    keywords = {"states": LAST[:, 0], "inputs": {"force": force}, "channels_last": True}
    by_force = ts.jacobians(forced, truth=forced, varied="force", **keywords)[0]
    assert by_force == pytest.approx(np.diag(np.arange(3).repeat(NX * NY)))


def test_a_hidden_state_and_past_frames_go_with_a_dict(expected):
    def recurrent(state, hidden):
        return on_fields(off)(state), state

    def from_two_frames(state):
        return on_fields(off)({name: field[-1] for name, field in state.items()})

    result = ts.rollout(FixedOperator(recurrent, hidden=True), data=as_fields(RUNS))
    assert result.rows[-1]["max_error"] == pytest.approx(expected[-1]["max_error"])
    result = ts.rollout(FixedOperator(from_two_frames, history=2), data=as_fields(RUNS))
    later = ts.rollout(off, data=RUNS[:, 1:], channels=3)
    assert result.rows[-1]["max_error"] == pytest.approx(later.rows[-1]["max_error"], rel=0.1)


@pytest.mark.parametrize("truth", ["outputs", "truth"])
def test_a_map_may_return_a_dict_of_numbers_or_of_fields(truth):
    def numbers(a, gain=1.0):
        return {"drag": a.square().mean(), "lift": gain * a[0].mean()}

    def fields(a, gain=1.0):
        return {"T": a.square(), "flux": torch.stack([a, gain * a.roll(1, 0)])}

    inputs = torch.tensor(STATES[:, 1])
    for solve, worst in ((numbers, "lift"), (fields, "flux_1")):
        true = {truth: torch.vmap(solve)(inputs) if truth == "outputs" else solve}
        report = ts.audit(lambda a, solve=solve: solve(a, 1.5), inputs=inputs, **true)
        errors = dict(zip(report.spaces.output.names, report.by_channel.anomaly_error, strict=True))
        assert [name for name, error in errors.items() if error > 1e-9] == [worst]


def test_a_file_names_its_fields_and_stays_unread_until_used(expected, tmp_path):
    def on_scalars(state):
        return dict(zip("puv", off(torch.stack([state[name] for name in "puv"])), strict=True))

    with h5py.File(tmp_path / "runs.h5", "w") as file:
        for channel, name in enumerate("puv"):
            file[name] = RUNS[:, :, channel]
    reading = {"variable": "p,u,v", "layout": "sample time x y"}
    result = ts.rollout(on_scalars, data=tmp_path / "runs.h5", as_dict=True, **reading)
    assert result.rows[-1] == pytest.approx(expected[-1])
    assert result.fields.space.names == ["p", "u", "v"]
    with h5py.File(tmp_path / "runs.h5") as file:
        assert ts.rollout(on_scalars, data=dict(file)).rows[-1] == pytest.approx(expected[-1])


@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        (on_fields(off), {"data": as_fields(RUNS)}),
        (on_last(off), {"data": LAST, "layout": "sample time x y channel", "channels_last": True}),
    ],
)
def test_a_subset_keeps_the_form(model, keywords):
    subset = ts.Problem(**keywords).subset([1, 3])
    plain = ts.rollout(off, data=RUNS[[1, 3]], channels=3)
    assert ts.rollout(model, subset, modes=2).rows[-1] == pytest.approx(plain.rows[-1])


@pytest.mark.parametrize("members", [False, True])
@pytest.mark.parametrize(
    ("form", "keywords"),
    [
        (as_fields, {}),
        (lambda runs: np.moveaxis(runs, -3, -1), {"layout": "sample time x y channel"}),
    ],
)
def test_saved_predictions_have_the_form_of_the_data(form, keywords, members):
    saved = np.concatenate([RUNS[:, :1], 1.01 * RUNS[:, 1:]], axis=1)
    saved = np.stack([saved, saved], axis=1) if members else saved
    card = ts.assess(predictions=form(saved), data=form(RUNS), **keywords)
    plain = ts.assess(predictions=saved, data=RUNS, channels=3)
    assert card.scalars()["vrmse"] == pytest.approx(plain.scalars()["vrmse"])


def test_a_quantity_gets_the_dict_and_is_differentiated_through_it():
    def solve(width, depth):
        return {"T": width * torch.ones(NX), "flux": depth * torch.arange(NX)}

    inputs = {"width": np.linspace(1, 2, 8), "depth": np.linspace(2, 1, 8) ** 2}
    heat = {"heat": lambda fields, depth: depth * fields["T"].sum()}
    card = ts.assess(solve, truth=solve, inputs=inputs, quantities=heat)
    by_depth = card.quantities["heat"].derivatives["depth"]
    assert by_depth.model == pytest.approx(NX * inputs["width"])


def test_a_request_in_json_is_arranged_once():
    fields = {"p": LAST[..., 0].tolist(), "u": LAST[..., 1:].tolist()}
    request = AuditRequest.parse(None, {"data": fields, "channels_last": "true"})
    again = AuditRequest.parse(None, json.loads(whole_json(request)))
    assert np.array_equal(again.data.values, RUNS)
    assert again.form == request.form
    assert again.form.field_shapes((3, NX, NY)) == {"p": (NX, NY), "u": (NX, NY, 2)}


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"data": {"p": RUNS[:, :, 0], "u": RUNS[:, 1:, 1]}}, r"u of `data` has the shape \(4, 5,"),
        ({"data": {"p": RUNS[:, :, 0], "u": "text"}}, "the field u of `data`: expected an array"),
        ({"data": {}}, "one or more fields"),
        ({"data": LAST, "layout": "sample time x channel"}, "names 4 axes"),
        ({"data": LAST, "layout": "sample sample x y channel"}, "needs `time`"),
        ({"data": LAST, "layout": "batch time x y channel"}, "one of the words"),
        ({"data": LAST, "layout": "sample time x y channel", "channels": 2}, "`data` has 3"),
        ({"data": RUNS[..., :3], "channels_last": True}, "first or last"),
        ({"data": RUNS, "channels": 3, "channel_names": ["p", "u"]}, "each of 3 channels"),
        ({"data": RUNS, "channels": 3, "as_dict": True}, "needs an axis of channels with names"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_with_the_cause(keywords, cause):
    with pytest.raises(RequestError, match=cause):
        ts.rollout(off, **keywords)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda s: s["p"], "returned Tensor; return a dict with the fields p, u"),
        (lambda s: {"p": s["p"]}, "returned no 'u'"),
        (lambda s: s | {"T": s["p"]}, "returned 'T', which the data lacks"),
        (lambda s: s | {"u": s["p"]}, r"shape \(2, 8, 6\), got \(8, 6\) from the model's field u"),
        (lambda u: 2 * u, "it was given a dict with the shapes"),
    ],
)
def test_a_model_that_does_not_fit_a_dict_is_told_why(model, cause):
    with pytest.raises(ModelError, match=cause):
        ts.rollout(model, data=as_fields(RUNS))
