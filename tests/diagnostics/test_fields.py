"""Two and three dimensions, channels, walls and history, against closed forms."""

import numpy as np
import pytest
import torch
from linear import codes, model_of, multiplier, smooth_states, wave_vectors, zero_mean_states
from scipy import fft

import tangentscope as ts
from tangentscope import FixedOperator, ModelError, RequestError
from tangentscope.diagnostics.audit import run as audit
from tangentscope.solvers.galerkin import Linearised


def test_a_wrong_shift_on_a_plane_turns_each_wave_by_its_own_angle():
    kx, ky = wave_vectors(16, 20)
    true, extra = np.exp(-2j * np.pi * (kx * 3 / 16 + ky * 0.1)), np.exp(-0.02j * kx + 0.05j * ky)
    report = ts.audit(
        model=model_of(true * extra), truth=multiplier(true), states=smooth_states(2, 16, 20)
    )
    waves = np.array(report.columns.wave)
    assert len(waves) == 112
    assert report.columns.phase_error == pytest.approx(waves @ [0.02, -0.05])
    assert report.metrics.gain_error < 1e-12
    assert "phase_mismatch" in codes(report)


@pytest.mark.parametrize("shape", [(16, 14), (48, 32), (8, 10, 12)])
def test_anisotropic_diffusion_on_a_rectangle_catches_swapped_axes(shape):
    k, rates = wave_vectors(*shape), np.array([0.05, 0.002, 0.01])[: len(shape)]
    true, swapped = (
        np.exp(-sum(r * q**2 for r, q in zip(rs, k, strict=True))) for rs in (rates, rates[::-1])
    )
    states = smooth_states(2, *shape, top=3)
    report = ts.audit(model=model_of(swapped), truth=multiplier(true), states=states)
    squares = np.array(report.columns.wave) ** 2
    assert report.columns.gain.true == pytest.approx(np.exp(-squares @ rates))
    assert report.columns.gain.model == pytest.approx(np.exp(-squares @ rates[::-1]))
    assert codes(report)[:2] == ["operator_wrong", "gain_mismatch"]
    assert np.shape(report.base) == np.shape(report.stability.worst_in_map.true) == shape


def test_a_large_grid_estimates_what_a_dense_audit_would_find():
    shape = (40, 24)
    kx, ky = wave_vectors(*shape)
    heat, states = multiplier(np.exp(-0.004 * (kx**2 + ky**2))), zero_mean_states(1, *shape, top=11)
    fields = {"model": FixedOperator(lambda u: heat(1.05 * torch.sin(u))), "truth": heat}
    report = ts.audit(base=states[0], **fields)
    learned, true = ts.jacobians(base=states[0], **fields)
    basis = ts.Basis.on(ts.Grid(shape))
    weights = np.sqrt(basis.shell_means(basis.coefficients(states)[0] ** 2))
    scaled = basis.columns(np.arange(960)).reshape(960, -1).T * weights
    exact = np.linalg.norm((learned - true) @ scaled) / np.linalg.norm(
        (true - np.eye(960)) @ scaled
    )
    unsure = report.uncertainty
    assert abs(report.metrics.tangent_error - exact) < 4 * unsure.tangent_error < 0.1 * exact
    radius = np.abs(np.linalg.eigvals(learned)).max()
    assert report.metrics.excess_growth == pytest.approx(radius - 1, abs=1e-3)
    assert (report.stability.worst, report.stability.singular_values.true) == (None, [])


def test_jacobians_refuses_a_large_grid_and_jvp_does_not():
    fields = {
        "model": FixedOperator(torch.sin),
        "truth": torch.tanh,
        "base": np.full((128, 128), 0.5),
    }
    with pytest.raises(RequestError, match="16,384 values.*jvp"):
        ts.jacobians(**fields)
    response = ts.jvp(direction=np.eye(128), **fields)
    assert np.array(response.model) == pytest.approx(np.cos(0.5) * np.eye(128))
    with pytest.raises(RequestError, match="128 × 128 finite numbers, got 128"):
        ts.jvp(direction=np.ones(128), **fields)


def wave_system(speed, unit, kind):
    """p_t = −c v_x and v_t = −c p_x, with p in another unit."""
    angle = speed * np.arange(17) * (np.arange(17) < 16)
    own, other = multiplier(np.cos(angle), kind), multiplier(-1j * np.sin(angle), kind)
    stack = torch.stack if kind == "torch" else np.stack
    return lambda u: stack([own(u[0]) + unit * other(u[1]), own(u[1]) + other(u[0]) / unit])


@pytest.mark.parametrize("kind", ["torch", "numpy"])
def test_a_wave_system_s_channels_are_coupled_whatever_their_units(kind):
    def audited(unit):
        state = zero_mean_states(1, 32)[0]
        states = np.array([[unit * state, state], [unit * state, -state]])
        model = FixedOperator(wave_system(0.11, unit, kind))
        return ts.audit(model=model, truth=wave_system(0.1, unit, kind), states=states, channels=2)

    report, angles = audited(1), 0.1 * np.arange(1, 16)
    kept, passed = (np.sqrt(np.mean(f(angles) ** 2)) for f in (np.cos, np.sin))
    assert np.array(report.channels.true) == pytest.approx(
        np.array([[kept, passed], [passed, kept]])
    )
    assert audited(1e9).scalars() == pytest.approx(report.scalars(), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("basis", ["sine", "cosine"])
def test_heat_between_walls_is_diagonal_in_its_own_basis(basis):
    def heat(rate):
        def step(u):
            ghosts = np.pad(np.asarray(u), 1, mode="edge")
            if basis == "sine":
                ghosts[[0, -1]] *= -1
                ghosts[:, [0, -1]] *= -1
            sides = ghosts[2:, 1:-1] + ghosts[:-2, 1:-1] + ghosts[1:-1, 2:] + ghosts[1:-1, :-2]
            return np.asarray(u) * (1 - 4 * rate) + rate * sides

        return step

    states = fft.idctn(np.random.default_rng(0).standard_normal((2, 4, 4)), s=(12, 10), axes=(1, 2))
    report = ts.audit(model=FixedOperator(heat(0.105)), truth=heat(0.1), states=states, basis=basis)
    waves = np.array(report.columns.wave)
    expected = 1 - 0.4 * (np.sin(np.pi * waves / [24, 20]) ** 2).sum(axis=1)
    assert np.array(report.map.true) == pytest.approx(np.diag(expected), abs=1e-8)
    assert (report.metrics.tangent_error, report.metrics.phase_error) == (pytest.approx(0.05), None)


def test_the_pod_basis_needs_no_order_of_the_points():
    k, states = np.arange(17), smooth_states(12, 32)
    order = np.random.default_rng(0).permutation(32)

    def audited(order):
        def heat(rate):
            return lambda u: multiplier(np.exp(-rate * k**2))(u[np.argsort(order)])[order]

        fields = {"states": states[:, order], "basis": "pod"}
        return ts.audit(model=FixedOperator(heat(0.011)), truth=heat(0.01), **fields)

    report = audited(order)
    assert report.scalars() == pytest.approx(audited(np.arange(32)).scalars(), abs=1e-9)
    assert (len(report.map.true), report.metrics.tangent_error) == (9, pytest.approx(0.1, abs=0.02))


def test_a_history_is_made_by_the_truth_and_grows_by_its_own_recurrence():
    def leapfrog(frames):
        return 1.5 * frames[1] - 0.54 * frames[0]  # its roots are 0.9 and 0.6

    def unstable(frames):
        return -0.3 * frames[1] + 1.08 * frames[0]  # 0.9 and −1.2

    fields = {"truth": lambda u: 0.9 * u, "states": smooth_states(2, 16)}
    good, bad = (
        ts.audit(model=FixedOperator(f, history=2), **fields) for f in (leapfrog, unstable)
    )
    assert good.gains.true.cos == pytest.approx([0.81] * 7)
    assert max(good.metrics.tangent_error, bad.metrics.tangent_error) < 1e-12
    assert (good.metrics.excess_growth, bad.metrics.excess_growth) == pytest.approx((-0.1, 0.2))
    idle = ts.audit(model=FixedOperator(lambda frames: frames[-1], history=3), **fields)
    assert idle.metrics.tangent_error == pytest.approx(1)


def test_a_wrong_output_gets_both_shapes_and_the_remedy():
    with pytest.raises(ModelError, match=r"shape \(8, 6\), got \(6, 8\).*order"):
        ts.audit(
            model=FixedOperator(lambda u: u.T), truth=torch.sin, base=smooth_states(1, 8, 6)[0]
        )
    with pytest.raises(RequestError, match=r"shape \(nx, ny\) for `base`, got \(32,\)"):
        ts.audit("navier_stokes", base=np.ones(32))


def test_a_field_is_resampled_to_the_model_s_grid():
    def field(nx, ny):
        return np.outer(
            np.sin(2 * np.pi * np.arange(nx) / nx), np.cos(4 * np.pi * np.arange(ny) / ny)
        )

    report = ts.audit(
        model=FixedOperator(torch.sin, n=(12, 16)), truth=torch.sin, base=field(30, 9)
    )
    assert np.array(report.base) == pytest.approx(field(12, 16))
    assert "from 30 × 9 to 12 × 16" in report.findings[-1].text


def test_a_new_prompt_does_not_solve_the_flow_s_tangents_again(monkeypatch):
    fields = {"model": FixedOperator(torch.sin), "n": 24, "base": "taylor_green", "modes": 2}
    monkeypatch.setattr(audit, "find_mismatches", lambda *_: [])
    first = ts.audit("navier_stokes", **fields)
    monkeypatch.setattr(Linearised, "__call__", None)
    again = ts.audit("navier_stokes", corruption=0.5, **fields)
    assert (again.map.true, again.stability.spectral_radius) == (
        first.map.true,
        first.stability.spectral_radius,
    )


@pytest.mark.parametrize("study", ["eta", "gains"])
def test_the_sweeps_run_on_a_plane(study):
    kx, ky = wave_vectors(8, 6)

    def heat(u, nu):
        return multiplier(np.exp(-nu * (kx**2 + ky**2)))(u)

    model = FixedOperator(lambda u, nu: 1.01 * heat(u, nu))
    result = ts.study(
        study, model=model, truth=heat, states=smooth_states(2, 8, 6), values=[0.1, 0.2]
    )
    errors = result.column("map_error" if study == "eta" else "error_cos")
    assert (result.distinct("eta"), errors) == ([0.1, 0.2], pytest.approx(0.01))
