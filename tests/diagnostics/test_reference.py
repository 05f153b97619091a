"""A reference gives what its solver gives, with no call, and names whatever it does not hold."""

import os
import pickle
import warnings

import numpy as np
import pytest
import torch
from linear import zero_mean_states
from stored_references import step

import tangentscope as ts
from tangentscope import FixedOperator, NotHeldError

U = zero_mean_states(3, 16, top=4)
QUIET = {"on_progress": lambda *_: None}


def rough(u):
    return step(u, 0.45)


class BlackBox:
    """It fails where `fails(u, calls so far)` says so."""

    def __init__(self, fails=lambda u, calls: False, error=RuntimeError):
        self.calls, self.fails, self.error = 0, fails, error

    def __call__(self, u):
        if not isinstance(u, np.ndarray):
            raise TypeError("only NumPy")
        self.calls += 1
        if self.fails(u, self.calls):
            raise self.error("node lost")
        return step(u)


def assert_same(stored, live, rel=1e-6):
    found, expected = ({k: v or 0 for k, v in each.scalars().items()} for each in (stored, live))
    assert found == pytest.approx(expected, rel=rel, abs=1e-7)


@pytest.fixture(scope="module")
def solved():
    solver = BlackBox()
    reference = ts.reference(solver, states=U, steps=12, **QUIET)
    return reference, solver, solver.calls


def test_an_audit_a_run_and_a_card_equal_the_solvers_without_a_call(solved, tmp_path):
    reference, solver, calls = solved
    loaded, model = ts.load(reference.save(tmp_path / "a.tscope")), FixedOperator(rough)
    live = {"truth": BlackBox(), "states": U}
    card = ts.assess(model, truth=pickle.loads(pickle.dumps(loaded)), free_steps=20)
    expected = ts.assess(model, steps=12, free_steps=20, **live)
    assert_same(card, expected)
    assert card.grades == expected.grades and card.scores.gradient_error > 0.01
    assert_same(ts.audit(model=model, truth=tmp_path / "a.tscope"), expected.audit)
    run = ts.rollout(model=model, truth=reference)
    assert run.column("anomaly_error") == pytest.approx(expected.rollout.column("anomaly_error"))
    assert solver.calls == calls


def test_the_forecast_is_near_the_calls_and_the_bytes(solved, tmp_path):
    solver = BlackBox()
    forecast = ts.reference(solver, states=U, steps=12, dry_run=True)
    assert solver.calls < 10
    assert forecast.calls == pytest.approx(solved[2], rel=0.1)
    size = solved[0].save(tmp_path / "a.tscope").stat().st_size
    assert forecast.bytes == pytest.approx(size, rel=0.3)


def test_a_large_black_box_stays_under_its_most_calls_and_keeps_its_spectral_radius():
    def growing(u):
        return 1.2 * solver(u)

    solver, fields = BlackBox(), {"states": zero_mean_states(1, 1040, top=8), "modes": 2}
    own = {"steps": 1, "gradients": False, **fields, **QUIET}
    forecast, reference = (ts.reference(growing, dry_run=dry, **own) for dry in (True, False))
    assert 0.8 * forecast.calls < solver.calls < forecast.most_calls
    report = ts.audit(model=FixedOperator(lambda u: u / 2), truth=reference)
    assert report.stability.spectral_radius.true == pytest.approx(1.2 * 0.94, rel=0.02)


def test_states_rounded_to_float32_are_found_and_others_are_not(solved):
    fields = {"model": FixedOperator(rough), "truth": solved[0]}
    assert_same(ts.audit(states=U.astype("f4"), **fields), ts.audit(**fields), rel=1e-4)
    with pytest.raises(NotHeldError, match="output for this state.*12 steps from 3 states"):
        ts.audit(states=U + 1e-5, **fields)


@pytest.mark.parametrize(
    ("function", "fields", "cause"),
    [
        (ts.rollout, {"steps": 13}, "runs of 13 steps.*steps=13"),
        (ts.rollout, {"tangents": True}, "tangents=True"),
        (ts.adjoint, {}, "adjoint_steps=10"),
        (ts.lyapunov, {}, "Lyapunov"),
        (ts.audit, {"eta": 2.0}, "solved at η = None, and not at 2"),
        (ts.assess, {"data": np.stack([U, U], 1)}, "frames of `data`.*give the solver"),
        (ts.repair, {"model": torch.nn.Linear(16, 16)}, "give the solver"),
        (ts.audit, {"states": 4}, "holds 3 states, not 4"),
        (ts.audit, {"model": FixedOperator(lambda u: u[-1], history=2)}, "tangent.*`history`"),
    ],
)
def test_what_it_does_not_hold_is_refused_by_name(solved, function, fields, cause):
    with pytest.raises(NotHeldError, match=cause):
        function(**{"model": FixedOperator(rough), "truth": solved[0]} | fields)


def test_a_subset_of_a_problem_has_the_solvers_audit_and_the_stored_first_guesses(solved):
    problem, model = ts.Problem(truth=solved[0], free_steps=3), FixedOperator(rough)
    card = ts.assess(model, problem.subset([2, 0]))
    assert_same(card.audit, ts.audit(model, truth=step, states=U[[2, 0]]))
    errors = [ts.assess(model, problem.subset([case])).scores.gradient_error for case in (2, 0)]
    assert card.scores.gradient_error == pytest.approx(np.mean(errors))


def test_a_model_of_half_the_step_is_found_out():
    reference = ts.reference(lambda u: step(step(u)), states=U, steps=1, adjoint_steps=0, **QUIET)
    assert ts.audit(FixedOperator(step), truth=reference).setup_mismatch.time_factor == 0.5


def test_a_problem_gives_its_solver_its_states_and_its_steps():
    problem = ts.Problem(truth=step, states=U, horizon=0.25, steps=3, free_steps=3).subset([1, 2])
    reference = ts.reference(problem, adjoint_steps=0, **QUIET)
    assert np.array_equal(reference.states, U[1:])
    stored = ts.assess(rough, truth=reference, free_steps=3)
    assert_same(stored, ts.assess(rough, problem))
    assert stored.audit.request.horizon == 0.25
    with pytest.raises(ts.RequestError, match="no equation and no data"):
        ts.reference(ts.Problem("burgers", states=2))


def in_a_dict(speed):
    return lambda fields: {"p": step(fields["p"], speed), "q": fields["q"] - 0.1 * fields["p"]}


def to_a_dict(speed):
    return lambda u: {"lift": (speed * u**2).sum(), "drag": (speed + u).exp().mean()}


def with_channels_last(speed):
    return lambda u: step(u.T, speed).T + 0.1 * u.flip(-1)


@pytest.mark.parametrize(
    ("function", "live"),
    [
        (in_a_dict, {"states": {"p": U, "q": U[::-1]}}),
        (to_a_dict, {"inputs": U}),
        (with_channels_last, {"states": np.stack([U, 2 * U[::-1]], -1), "channels_last": True}),
    ],
)
def test_it_brings_the_form_of_its_states_and_outputs(function, live, tmp_path):
    short = {"steps": 1, "adjoint_steps": 0} if "states" in live else {}
    path, model = tmp_path / "a.tscope", FixedOperator(function(0.3))
    ts.reference(function(0.5), gradients=False, path=path, **short, **live, **QUIET)
    expected = ts.audit(model, truth=function(0.5), **live)
    assert_same(ts.audit(model, truth=path), expected)
    assert_same(ts.audit(model, truth=path, **live), expected)


def test_large_states_in_two_units_are_answered_from_stored_directions():
    zero, unit = (torch.tensor(x, dtype=torch.float64)[:, None] for x in ([0, 300], [1e-6, 2]))

    def in_units(function):
        def wrapped(u):
            own = (u - zero) / unit
            return zero + unit * (function(own) + 0.1 * own.flip(0))

        return wrapped

    fields = zero_mean_states(4, 640, top=30).reshape(2, 2, 640)
    live = {
        "states": zero.numpy() + unit.numpy() * fields,
        "channels": 2,
        "modes": 3,
        "max_mode": 3,
    }
    truth, model = in_units(step), FixedOperator(in_units(rough))
    reference = ts.reference(truth, steps=3, tangents=True, adjoint_steps=3, **live, **QUIET)
    report, expected = (
        ts.audit(model=model, truth=reference),
        ts.audit(model=model, truth=truth, **live),
    )
    assert_same(report, expected)
    assert report.stability.spectral_radius.true == pytest.approx(
        expected.stability.spectral_radius.true
    )
    for study, column in ((ts.rollout, "tangent_error"), (ts.adjoint, "error")):
        stored, solved = (
            study(model=model, steps=3, **own).column(column)
            for own in ({"truth": reference}, {"truth": truth, **live})
        )
        assert stored == pytest.approx(solved)
    for other in ({"modes": 6}, {"states": 1}):
        with pytest.raises(NotHeldError, match="response to these perturbations"):
            ts.audit(model=model, truth=reference, **other)

    # At a threshold the solver would be asked for more directions.
    def on_the_edge(u):
        return truth(u) + 0.05 / expected.metrics.tangent_error * (model(u) - truth(u))

    unsure = ts.audit(model=FixedOperator(on_the_edge), truth=reference)
    assert unsure.metrics.tangent_error == pytest.approx(0.05)
    assert unsure.uncertainty.tangent_error > 0


def test_a_map_of_named_inputs_on_a_mask():
    mask = np.arange(16) > 2

    def solve(a, f):
        return np.nan_to_num(np.asarray(a)) ** 2 + np.nan_to_num(np.asarray(f))

    def model(a, f):
        return 1.1 * a.nan_to_num() ** 2 + f.nan_to_num()

    inputs = {"a": np.where(mask, 2 + U, np.nan), "f": U[::-1]}
    live = {"inputs": inputs, "space": ts.Grid(16, mask=mask)}
    card = ts.assess(model, truth=ts.reference(solve, **live, **QUIET))
    assert_same(card, ts.assess(model, truth=solve, **live))
    assert card.audit.by_input["a"].tangent_error == pytest.approx(0.1)


def test_a_model_with_a_history_and_a_parameter_for_each_state():
    model = FixedOperator(lambda u, speed: step(u[-1], speed) + 0.01 * u[0], history=2)
    live = {"states": U, "inputs": {"speed": [0.2, 0.5, 0.7]}, "steps": 4}
    reference = ts.reference(step, history=2, adjoint_steps=0, **live, **QUIET)
    card = ts.assess(model, truth=reference, free_steps=5)
    assert_same(card, ts.assess(model, truth=step, free_steps=5, **live))
    assert card.scores.gradient_error > 0


SMALL = {"states": U, "steps": 3, "gradients": False, **QUIET}


def while_broken(fails):
    """The solver fails for a cause outside its code."""
    return lambda u, calls: "BROKEN_NODE" in os.environ and fails(u, calls)


def test_an_interrupted_reference_resumes_at_its_last_call(tmp_path, monkeypatch):
    def solver():
        return BlackBox(while_broken(lambda _, calls: calls > 100), KeyboardInterrupt)

    monkeypatch.setenv("BROKEN_NODE", "1")
    path, whole = tmp_path / "a.tscope", BlackBox()
    expected = ts.reference(whole, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        ts.reference(solver(), path=path, **SMALL)
    monkeypatch.delenv("BROKEN_NODE")
    with pytest.raises(ts.RequestError, match="other states"):
        ts.reference(BlackBox(), path=path, **SMALL | {"states": 2 * U})
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.reference(rough, path=path, **SMALL)
    resumed = ts.reference(rest := solver(), path=path, **SMALL)
    assert rest.calls <= whole.calls - 100 + 40  # the step of a difference is chosen again
    assert [*tmp_path.iterdir()] == [path]
    model = FixedOperator(rough)
    assert_same(ts.audit(model=model, truth=resumed), ts.audit(model=model, truth=expected))
    longer = ts.reference(more := solver(), path=path, **SMALL | {"steps": 5})
    assert (longer.steps, more.calls < 25) == (5, True)


@pytest.mark.parametrize("where", ["run", "tangent"])
def test_a_failing_call_leaves_out_one_state_and_is_tried_again_alone(tmp_path, monkeypatch, where):
    def fails(u, _):
        apart = np.abs(u - (step(U[1]) if where == "run" else U[1]))
        return (
            apart.max() == 0 if where == "run" else 0 < apart.max() < 1e-2 and apart.argmax() == 5
        )

    path, model = tmp_path / "a.tscope", FixedOperator(rough)
    monkeypatch.setenv("BROKEN_NODE", "1")
    with pytest.warns(UserWarning, match="no. 1 is left out.*node lost"):
        partial = ts.reference(BlackBox(while_broken(fails)), path=path, **SMALL)
    monkeypatch.delenv("BROKEN_NODE")
    assert (partial.kept, [*partial.failures]) == ([0, 2], [1])
    assert_same(
        ts.audit(model=model, truth=partial), ts.audit(model=model, truth=step, states=U[::2])
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        whole = ts.reference(again := BlackBox(while_broken(fails)), path=path, **SMALL)
    assert (whole.kept, again.calls < 90) == ([0, 1, 2], True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"states": None}, "needs `states`"),
        ({"steps": 0}, "steps"),
        ({"workers": 0}, "workers must be from 1"),
        ({"executor": 4}, "concurrent.futures.Executor"),
        ({"demos": 3}, "takes no 'demos'"),
        ({"states": None, "inputs": U}, "takes no steps"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(fields, cause):
    with pytest.raises(ts.RequestError, match=cause):
        ts.reference(solver := BlackBox(), **SMALL | fields)
    assert not solver.calls
