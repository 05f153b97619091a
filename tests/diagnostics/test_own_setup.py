"""The user's units, solver, test set and prompt."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier

import tangentscope as ts
from tangentscope import ContextModel, FixedOperator, ModelError, RequestError
from tangentscope.formats import store

N = 32
K = np.arange(N // 2 + 1)
HEAT = np.exp(-0.01 * K**2)
STATES = ts.random_states(0, 5, N, bandwidth=6)
NOTHING = FixedOperator(lambda u: u + 0)


@pytest.mark.parametrize(
    ("equation", "eta", "rescaled", "size"),
    [
        ("advection", 0.8, lambda eta, L, T: eta * L / T, lambda L, T: 30),
        ("burgers", 0.02, lambda eta, L, T: eta * L**2 / T, lambda L, T: L / T),
    ],
)
def test_the_same_flow_in_other_units_has_the_same_jacobian(equation, eta, rescaled, size):
    L, T, horizon = 2000.0, 50.0, ts.get_equation(equation).horizon
    plain = ts.jacobians(equation, model=NOTHING, eta=eta, base=STATES[0])[1]
    units = {"eta": rescaled(eta, L, T), "length": L, "horizon": horizon * T}
    scaled = ts.jacobians(equation, model=NOTHING, base=size(L, T) * STATES[0], **units)[1]
    assert scaled == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("equation", ["allen_cahn", "kdv", "cahn_hilliard", "kuramoto_sivashinsky"])
def test_about_zero_the_length_only_scales_the_wave_numbers(equation):
    chosen, length, horizon = ts.get_equation(equation), 7.0, 0.01
    report = ts.audit(equation, model=NOTHING, base=np.zeros(N), length=length, horizon=horizon)
    q, eta, zero = 2 * np.pi * K[1:16] / length, chosen.parameter.default, np.zeros(1)
    slope = (chosen.nonlinear(zero + 1e-6, eta) - chosen.nonlinear(zero - 1e-6, eta)) / 2e-6
    rate = chosen.linear(q, eta) + chosen.outer(q, eta) * slope
    assert report.gains.true.cos == pytest.approx(np.exp(horizon * rate.real), rel=1e-5)
    assert (report.x[1], report.assumptions) == (length / N, [])


def test_a_low_viscosity_is_ordinary():
    report = ts.audit("burgers", c=0.0005, model=NOTHING, n=64)
    assert report.truth_error < 1e-6


@pytest.mark.parametrize("field", [{"length": 2.0}, {"horizon": 0.1}])
def test_a_bundled_model_belongs_to_its_own_setup(field):
    with pytest.raises(RequestError, match=f"this model's {[*field][0]} is"):
        ts.audit("burgers", **field)


def test_evaluate_uses_the_model_s_range_and_then_shows_no_published_row():
    def shift(u, c):
        return multiplier(np.exp(-2j * np.pi * K * c * 0.5))(u)

    model = FixedOperator(shift, trained_range=(2.0, 4.0), n=N)
    table = ts.evaluate("advection", model=model, queries=2)
    assert table.distinct("eta") == [2, 2.5, 3, 3.5, 4]
    assert (table.column("map_error").max() < 1e-9, table.distinct("published_map_error")) == (
        True,
        [None],
    )
    assert ts.evaluate("advection", prompts=1, queries=1).rows[0]["published_map_error"] == 0.069


@pytest.mark.parametrize(
    ("kind", "method", "dtype"),
    [
        ("torch", "batched_reverse", "float64"),
        ("numpy", "finite_differences", "float64"),
        ("jax", "jax_autodiff", "float32"),
    ],
)
def test_a_solver_of_any_kind_is_the_truth(kind, method, dtype):
    heat = multiplier(HEAT, kind)
    report = ts.audit(model=NOTHING, truth=lambda u: heat(u * u), base=STATES[0])
    made = report.truth_differentiation
    assert (made.method, made.dtype, report.request.equation) == (method, dtype, None)
    true = ts.jacobians(model=NOTHING, truth=lambda u: heat(u * u), base=STATES[0])[1]
    assert true == pytest.approx(multiplier(HEAT, "numpy")(np.diag(2 * STATES[0])).T, abs=1e-5)


def test_the_truth_is_checked_like_a_model():
    report = ts.audit(model=NOTHING, truth=lambda u: u + u.detach() ** 2, base=STATES[0])
    assert "truth_gradient_mismatch" in codes(report)
    fresh = np.random.default_rng
    with pytest.raises(ModelError, match="the truth is nondeterministic"):
        ts.audit(model=NOTHING, truth=lambda u: np.asarray(u) + fresh().random(N), base=STATES[0])
    with pytest.raises(ModelError, match="the truth returned NaN or infinity for state 0"):
        ts.audit(model=NOTHING, truth=torch.log, states=STATES)


def test_a_test_set_gives_means_spread_and_the_worst_state():
    fields = {"model": FixedOperator(lambda u: torch.tanh(u) / 2), "truth": lambda u: u / 2}
    report = ts.audit(states=torch.tensor(STATES), **fields)
    alone = [ts.audit(base=state, **fields).metrics.map_error for state in STATES]
    table = report.to_pandas()
    assert [*table.map_error] == pytest.approx(alone)
    assert report.metrics.map_error == pytest.approx(np.mean(alone))
    assert report.scalars()["map_error_std"] == pytest.approx(np.std(alone, ddof=1))
    assert report.base == STATES[table.tangent_error.idxmax()].tolist()
    assert ts.audit(states=STATES, shown=2, **fields).base == STATES[2].tolist()
    assert ts.compare({"a": report}).loc["a", "map_error"] == report.metrics.map_error


def test_a_stored_stack_and_a_resent_request_give_the_same_report(tmp_path):
    np.save(tmp_path / "test.npy", states := ts.random_states(1, 3, 100))
    stack = ts.read_states(tmp_path / "test.npy")
    report = ts.audit("burgers", states=states)
    assert ts.audit(**report.to_dict()["request"]) == report
    stored = ts.audit("burgers", states=store.save(stack, "test", stack=True).id)
    assert stored.per_state == report.per_state
    assert any("Read 3 states" in finding.text for finding in stored.findings)


def test_memory_stays_flat_with_the_number_of_states():
    def peak(count):
        states = ts.random_states(0, count, 128)
        tracemalloc.start()
        ts.audit(model=FixedOperator(lambda u: u / 2), truth=lambda u: u / 2, states=states)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(2)
    # Jacobians of this size are formed 32 at a time.
    assert peak(128)[0] < 1.3 * peak(40)[0]


def test_the_user_s_prompt_is_what_the_model_sees():
    def by_ratio(u, v, query):
        return query * (v[0] @ u[0]) / (u[0] @ u[0])

    report = ts.audit(
        model=by_ratio, truth=lambda u: u / 2, base=STATES[0], prompt=(STATES, STATES / 4)
    )
    assert (report.request.demos, report.metrics.map_error) == (5, pytest.approx(0.5))
    drawn = ts.audit(model=by_ratio, truth=lambda u: u / 2, states=STATES)
    assert drawn.metrics.map_error < 1e-12
    assert "give yours as `prompt`" in drawn.assumptions[0]


def test_a_model_without_a_prompt_has_no_spread_over_prompts():
    report = ts.audit("burgers", model=FixedOperator(torch.tanh), contexts=10)
    assert report.spread.metrics.map_error is None


@pytest.mark.parametrize("field", ["base", "states"])
def test_a_repeated_end_point_is_dropped_from_an_array_as_from_a_file(field):
    closed = 0.7 * np.sin(2 * np.pi * np.linspace(0, 1, 101))
    report = ts.audit("burgers", **{field: closed if field == "base" else [closed, -closed]})
    assert np.abs(report.base) == pytest.approx(np.abs(closed[:100]), abs=1e-12)
    assert any("repeated end point" in finding.text for finding in report.findings)


def test_the_reader_s_notes_reach_the_report():
    x = np.linspace(0, 6, 51)
    text = "x,u\n" + "\n".join(f"{a},{np.sin(np.pi * a / 3)}" for a in x)
    report = ts.audit("burgers", base=ts.read_state(text.encode()))
    assert any("length=6" in finding.text for finding in report.findings)


def test_a_model_of_100_points_still_takes_a_finer_state():
    layer = torch.nn.Linear(100, 100)
    assert ts.audit("burgers", model=FixedOperator(layer), base=STATES[0]).request.n == 100
    assert ts.audit("burgers", model=NOTHING, base=STATES[0]).request.n == N


def test_two_lambdas_are_two_models():
    pair = [NOTHING, FixedOperator(lambda u: u / 2)]
    table = ts.compare_models("burgers", models=pair, values=[0.02])
    alone = [ts.audit("burgers", model=model).metrics.map_error for model in pair]
    assert (table.distinct("model"), [*table.column("map_error")]) == (
        ["lambda", "lambda 2"],
        alone,
    )


def test_wrapped_elliptic_weights_take_any_number_of_components():
    z = (0.3, -0.2, 0.1, 0.2, -0.1, 0.15)
    report = ts.audit("elliptic", z=z, model=ContextModel(ts.load_model("elliptic")))
    assert report.metrics.map_error < 1e-6


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"truth": None}, "name an equation"),
        ({"model": None}, "give `model`"),
        ({"truth": "solver"}, "truth must be a callable"),
        ({"base": STATES[0]}, "either `base`"),
        ({"states": STATES[0]}, "single one is given as `base`"),
        ({"states": STATES[:, None, None]}, "drop its axes of length 1"),
        ({"states": np.stack([STATES, STATES], 1)}, "give channels=2"),
        ({"states": np.stack([STATES, STATES], 2), "channels": 2}, "give channels_last=True"),
        ({"states": np.where(np.eye(5, N, 3), np.nan, STATES)}, "index 0, 3 is nan"),
        ({"states": [STATES[0], STATES[1][:5]]}, "differ in shape"),
        ({"states": STATES + 1j, "truth": None, "equation": "burgers"}, "complex"),
        ({"states": "test.h5"}, "read_states"),
        ({"states": 10_001}, "1 to 10,000"),
        ({"shown": 5}, "0 to 4"),
        ({"length": -1}, "positive"),
        ({"length": (1, 2)}, "length has 2 numbers"),
        ({"prompt": (STATES, STATES)}, "takes no prompt"),
        ({"truth": lambda u, nu: u}, "give its value as `eta`"),
    ],
)
def test_bad_setups_name_their_cause(fields, cause):
    with pytest.raises(RequestError, match=cause):
        ts.audit(**{"model": model_of(HEAT), "truth": multiplier(HEAT), "states": STATES} | fields)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_size_of_the_units_changes_no_metric(unit):
    fields = {"model": model_of(HEAT**1.1), "truth": multiplier(HEAT)}
    plain, scaled = (ts.audit(states=size * STATES, **fields) for size in (1, unit))
    assert scaled.scalars() == pytest.approx(plain.scalars(), abs=1e-9)
    assert pickle.loads(pickle.dumps(scaled)) == scaled
