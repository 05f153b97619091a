"""Kuramoto–Sivashinsky and Navier–Stokes against closed forms, budgets, exponax and the papers."""

import exponax
import jax
import numpy as np
import pytest

import tangentscope as ts
from tangentscope.core.arrays import relative_distance
from tangentscope.core.growth import Growth
from tangentscope.formats.resampling import resampled

KS, NS = ts.get_equation("kuramoto_sivashinsky"), ts.get_equation("navier_stokes")
FLOW = NS.draw_states(np.random.default_rng(0), 1, NS.default_grid, 0.02, 8)[0]


def by_exponax(make_stepper, steps, fine, state, direction):
    """One step and its tangent in float64, on a finer grid, at the points of the coarse one."""
    with jax.enable_x64(True):
        step = exponax.repeat(make_stepper(), steps)
        pair = (jax.numpy.asarray(resampled(u, fine)[None]) for u in (state, direction))
        results = jax.jvp(step, [next(pair)], [next(pair)])
    every = tuple(slice(None, None, fine[0] // len(state)) for _ in fine)
    return [np.asarray(result)[0][every] for result in results]


def test_kuramoto_sivashinsky_agrees_with_exponax():
    state = KS.named_state("attractor", KS.default_grid, 1.0)
    direction = ts.random_states(0, 1, 64, bandwidth=30)[0]
    tangent = KS.operator(KS.default_grid, 0.9, 1.0).linearize(state)

    def stepper():
        return exponax.stepper.KuramotoSivashinskyConservative(
            1, 22.0, 128, 1 / 1000, fourth_order_scale=0.9, order=4
        )

    output, response = by_exponax(stepper, 1000, (128,), state, direction)
    assert relative_distance(tangent.output, output) < 1e-6
    assert relative_distance(tangent.push(direction[None])[0], response) < 1e-6


def test_its_lyapunov_spectrum_is_the_published_one():
    nothing = ts.FixedOperator(lambda u: u + 0)
    true = ts.lyapunov("kuramoto_sivashinsky", model=nothing, exponents=11, steps=1500).column(
        "true"
    )
    edson = [0.043, 0.003, 0.002, -0.004, -0.008, -0.185, -0.253, -0.296, -0.309, -1.965]
    cvitanovic = [0.048, 0, 0, -0.003, -0.189, -0.256, -0.290, -0.310, -1.963, -1.967]
    assert true[:10] == pytest.approx(edson, abs=0.025)
    assert np.delete(true, 2) == pytest.approx(cvitanovic, abs=0.025)  # they fix the mean


def test_navier_stokes_agrees_with_exponax():
    direction = NS.draw_states(np.random.default_rng(1), 1, NS.default_grid, 0.02, 8)[0]
    tangent = NS.operator(NS.default_grid, 0.01, 0.25).linearize(FLOW)

    def stepper():
        return exponax.stepper.NavierStokesVorticity(
            2, 2 * np.pi, 128, 0.25 / 32, diffusivity=0.01, order=4
        )

    # exponax solves ∇²ψ = w with the same u = (ψ_y, −ψ_x), so its vorticity has the other sign.
    output, response = by_exponax(stepper, 32, (128, 128), -FLOW, direction)
    assert relative_distance(tangent.output, -output) < 1e-4
    assert relative_distance(tangent.push(direction[None])[0], response) < 1e-4


def test_the_taylor_green_vortex_only_decays_also_on_a_rectangle():
    grid = ts.Grid((32, 16), (4.0, 1.0))
    state = NS.named_state("taylor_green", grid, 0.02)
    waves = ts.Basis.on(grid)
    k = waves.waves[np.abs(waves.coefficients(state[None])[0]).argmax()] * 2 * np.pi / grid.length
    assert NS.operator(grid, 0.02, 0.25)(state[None])[0] == pytest.approx(
        state * np.exp(-0.02 * 0.25 * k @ k), abs=1e-4
    )


def test_a_vortex_pair_moves_the_way_that_its_jet_blows():
    """With w > 0 on the left, the flow between the two goes towards larger y."""
    state = NS.named_state("vortex_pair", NS.default_grid, 0.02)
    later = NS.operator(NS.default_grid, 0.02, 0.25)(state[None])[0]
    heights = [(u**2).sum(axis=0) @ np.arange(32) / (u**2).sum() for u in (state, later)]
    assert state[12, 16] > 0
    assert heights[1] > heights[0] + 0.3


def test_the_energy_and_enstrophy_budgets_close():
    grid, nu, times = ts.Grid((64, 64), 2 * np.pi), 0.05, np.linspace(0, 0.2, 5)
    flow, basis = resampled(FLOW, grid.shape)[None], ts.Basis.on(grid)
    run = np.concatenate([flow, *(NS.operator(grid, nu, t)(flow) for t in times[1:])])
    power, k2 = basis.coefficients(run)[:, 1:] ** 2, (basis.waves[1:] ** 2).sum(axis=1)
    simpson = np.array([1, 4, 2, 4, 1]) * times[1] / 3
    for weight in (1 / k2, k2**0):
        lost = (power[0] - power[-1]) @ weight
        assert lost == pytest.approx(2 * nu * simpson @ power @ (weight * k2), rel=1e-3)


def test_its_tangent_pulls_carries_and_grows_consistently():
    grid, rng = ts.Grid((16, 16), 2 * np.pi), np.random.default_rng(0)
    state, (d, w) = NS.draw_states(rng, 1, grid, 0.05, 4), rng.standard_normal((2, 1, 16, 16))
    solver = NS.operator(grid, 0.05, 0.25)
    tangent = solver.linearize(state[0])
    estimate = Growth(tangent, dense=False).first.value
    assert np.vdot(w, tangent.push(d)) == pytest.approx(np.vdot(tangent.pull(w), d), rel=1e-4)
    cheaper = tangent.for_growth
    assert np.vdot(w, cheaper.push(d)) == pytest.approx(np.vdot(cheaper.pull(w), d), rel=1e-5)
    assert relative_distance(solver.push_forward(state, d[None])[1][0], tangent.push(d)) < 2e-4
    assert estimate == pytest.approx(np.abs(tangent.eigenvalues).max(), abs=1e-3)
