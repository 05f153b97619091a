import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tangentscope import RequestError, get_equation
from tangentscope.core.arrays import relative_distance
from tangentscope.core.grid import Grid
from tangentscope.solvers import fourier
from tangentscope.solvers.registry import equations
from tangentscope.solvers.semilinear import Resolution, SemilinearEquation

X, Q = fourier.grid(100), 2 * np.pi * np.arange(1, 17)

ON_A_LINE = [each for each in equations() if each.default_grid.dimensions == 1]


def random_state(equation, seed=0, n=100):
    rng = np.random.default_rng(seed)
    return fourier.random_states(
        rng, 1, n, bandwidth=min(16, n // 4), amplitude=equation.amplitude
    )[0]


def projected(jacobian):
    basis = fourier.basis(len(jacobian), 16)
    return basis.T @ jacobian @ basis


@pytest.mark.parametrize(
    ("name", "eta", "base", "expected"),
    [
        ("burgers", 0.02, "smooth", (0.461110, 0.967012, 0.082372, 1.367193)),
        ("burgers", 0.005, "near_shock", (0.672199, 2.029248, 0.387250, 2.564400)),
        ("allen_cahn", 0.05, "moderate", (0.632413, 1.174394, 0.763100, 2.989904)),
        ("allen_cahn", 0.02, "interface", (0.824297, 0.849770, 0.758612, 3.538265)),
    ],
)
def test_values_from_an_independent_solver(name, eta, base, expected):
    equation = get_equation(name)
    truth = equation.linearize(equation.base_states[base](X), eta, equation.horizon)
    gains = np.linalg.norm(truth.jacobian @ fourier.basis(100, 16), axis=0)
    found = truth.state[25], gains[0], gains[7], np.linalg.norm(projected(truth.jacobian))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("equation", ON_A_LINE, ids=lambda equation: equation.name)
@pytest.mark.parametrize("n", [100, 33])
def test_the_jacobian_is_the_derivative_of_the_solution(equation, n):
    eta, horizon = equation.parameter.default, equation.horizon
    state = random_state(equation, n=n) + 0.2
    direction = np.random.default_rng(1).standard_normal(n)
    steps = np.array([[0], [1e-5], [-1e-5]])
    middle, above, below = equation.solve(
        state + steps * direction, eta, horizon, accuracy=1e-8
    ).states
    truth = equation.linearize(state, eta, horizon)
    assert relative_distance(truth.state, middle) < 1e-6
    assert relative_distance(truth.jacobian @ direction, (above - below) / 2e-5) < 1e-6
    assert truth.error < 1e-6


def test_advection_shifts_between_grid_points_without_loss():
    truth = get_equation("advection").linearize(np.sin(32 * np.pi * X), 0.75, 0.5)
    assert truth.state == pytest.approx(np.sin(32 * np.pi * (X - 0.375)), abs=1e-12)
    assert np.linalg.svdvals(projected(truth.jacobian)) == pytest.approx(1)


@pytest.mark.parametrize("mean", [0, 0.4])
def test_burgers_against_a_closed_form(mean):
    def exact(t, c=0.03):
        decay, angle = np.exp(-c * 4 * np.pi**2 * t), 2 * np.pi * (X - mean * t)
        return mean + 4 * np.pi * c * decay * np.sin(angle) / (1.5 + decay * np.cos(angle))

    found = get_equation("burgers").linearize(exact(0), 0.03, 0.25).state
    assert found == pytest.approx(exact(0.25), abs=1e-10)


def test_burgers_at_a_viscosity_whose_weights_would_underflow():
    # Before the shock forms, the flow is within O(c) of the one that characteristics give.
    c, horizon, u = 1e-4, 0.1, np.zeros(100)
    for _ in range(100):
        u = 0.7 * np.sin(2 * np.pi * (X - u * horizon))
    found = get_equation("burgers").linearize(0.7 * np.sin(2 * np.pi * X), c, horizon).state
    assert 1e-5 < np.abs(found - u).max() < 10 * c


@pytest.mark.parametrize("c", [0.005, 0.05])
def test_cole_hopf_agrees_with_etdrk4(c):
    burgers = get_equation("burgers")
    state = burgers.base_states["steep"](X) + 0.1
    exact = burgers.linearize(state, c, 0.25)
    stepped = SemilinearEquation.solver(burgers, Grid(100), c, 0.25, 1e-6).linearize(state)
    assert relative_distance(stepped.output, exact.state) < 1e-6
    assert relative_distance(stepped.dense(), exact.jacobian) < 1e-6


@pytest.mark.parametrize(("name", "steps"), [("allen_cahn", 16), ("kdv", 64)])
def test_the_integrators_are_of_fourth_order(name, steps):
    equation = get_equation(name)
    state = random_state(equation)[None]
    coarse, fine, exact = (
        equation.advance(state, equation.parameter.default, equation.horizon, Resolution(2, s))
        for s in (steps, 2 * steps, 32 * steps)
    )
    order = np.log2(relative_distance(coarse, exact) / relative_distance(fine, exact))
    assert order == pytest.approx(4, abs=0.35)


def test_allen_cahn_from_a_constant_follows_the_logistic_law():
    found = get_equation("allen_cahn").linearize(np.full(100, 0.3), 0.05, 0.25)
    spread = 0.09 + 0.91 * np.exp(-0.5)
    assert found.state == pytest.approx(0.3 / np.sqrt(spread), rel=1e-7)
    gains = np.exp(-0.5) / spread**1.5 * np.exp(-((0.05 * Q) ** 2) * 0.25)
    assert projected(found.jacobian) == pytest.approx(np.diag(gains.repeat(2)), abs=1e-6)


@pytest.mark.parametrize("name", ["allen_cahn", "cahn_hilliard", "kdv"])
def test_against_a_general_purpose_integrator(name):
    equation = get_equation(name)
    eta, state, q = equation.parameter.default, random_state(equation), fourier.wavenumbers(300)

    def derivative(u, order):
        return np.fft.irfft((1j * q) ** order * np.fft.rfft(u, axis=0).T).T

    right_sides = {
        "allen_cahn": lambda _, u: eta**2 * derivative(u, 2) + u - u**3,
        "cahn_hilliard": lambda _, u: derivative(u**3 - u - eta**2 * derivative(u, 2), 2),
        "kdv": lambda _, u: -u * derivative(u, 1) - eta * derivative(u, 3),
    }
    method = "LSODA" if name == "cahn_hilliard" else "DOP853"
    span, start = (0, equation.horizon), fourier.resample(state, 300)
    exact = solve_ivp(right_sides[name], span, start, method, rtol=1e-9, atol=1e-10).y[::3, -1]
    assert relative_distance(equation.linearize(state, eta, equation.horizon).state, exact) < 1e-6


@pytest.mark.parametrize(("n", "horizon"), [(256, 0.01), (512, 0.2)])
def test_a_kdv_soliton_keeps_its_shape(n, horizon):
    def soliton(t, eta=1e-4, height=1.5):
        return height / np.cosh(np.sqrt(height / (12 * eta)) * (x - 0.5 - height / 3 * t)) ** 2

    x = fourier.grid(n)
    found = get_equation("kdv").solve(soliton(0)[None], 1e-4, horizon).states[0]
    assert relative_distance(found, soliton(horizon)) < 1e-6


def test_kdv_turns_each_mode_at_its_own_speed():
    blocks = projected(get_equation("kdv").linearize(np.full(100, 0.5), 3e-4, 0.01).jacobian)
    turns = np.diag(blocks)[::2] + 1j * np.diag(blocks, -1)[::2]
    assert turns == pytest.approx(np.exp(1j * 0.01 * (0.5 * Q - 3e-4 * Q**3)), abs=1e-6)


@pytest.mark.parametrize("level", [0, 0.3, 0.8])
def test_cahn_hilliard_growth_rates_about_a_constant(level):
    jacobian = get_equation("cahn_hilliard").linearize(np.full(100, level), 0.02, 5e-4).jacobian
    rates = Q**2 * (1 - 3 * level**2) - 0.02**2 * Q**4
    assert np.diag(projected(jacobian))[::2] == pytest.approx(np.exp(5e-4 * rates), abs=1e-6)


def test_cahn_hilliard_keeps_its_mass():
    equation = get_equation("cahn_hilliard")
    truth = equation.linearize(random_state(equation) + 0.1, 0.02, 5e-4)
    assert truth.state.mean() == pytest.approx(0.1, abs=1e-9)
    assert truth.jacobian.sum(axis=0) == pytest.approx(1, abs=1e-7)


def test_elliptic_converges_to_a_manufactured_solution_at_second_order():
    def error(n):
        angle, size = 2 * np.pi * fourier.grid(n), 0.5 * 0.8 / np.sqrt(2)
        source = 4 * np.pi**2 * np.sin(angle) * (1 + 2 * size * np.cos(angle)) + np.sin(angle)
        found = get_equation("elliptic").solve(source[None], (0.5, 0.0), 0).states[0]
        return relative_distance(found, np.sin(angle))

    assert error(50) / error(100) == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("equation", ON_A_LINE, ids=lambda equation: equation.name)
def test_declared_symmetries_hold(equation):
    def solve(state):
        return equation.solve(state[None], equation.parameter.default, equation.horizon).states[0]

    state = random_state(equation)
    for symmetry in equation.symmetries:
        points = np.arange(100) * (-1 if symmetry.reflect else 1)
        mirrored = solve(symmetry.sign * state[points])
        assert mirrored == pytest.approx(symmetry.sign * solve(state)[points], abs=1e-6)
    commutes = np.allclose(solve(np.roll(state, 7)), np.roll(solve(state), 7), atol=1e-6)
    assert commutes == equation.shift_invariant


@pytest.mark.parametrize(
    ("z", "cause"), [((3.0, 0.0), "must be positive"), ((0.1,) * 3, "even number"), (0.5, "a list")]
)
def test_bad_coefficients_are_refused(z, cause):
    with pytest.raises(RequestError, match=cause):
        get_equation("elliptic").check(z)
