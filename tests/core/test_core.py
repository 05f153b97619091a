"""Bases, tangents and spectral radii against dense linear algebra."""

import numpy as np
import pytest

from tangentscope import Basis, Grid, MatrixTangent, RequestError, Tangent
from tangentscope.core.basis import PodBasis
from tangentscope.core.growth import Growth
from tangentscope.core.stepping import Chain, Frames, Framing, SlidingTangent
from tangentscope.core.trees import Moments
from tangentscope.solvers import fourier

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["fourier", "sine", "cosine"])
@pytest.mark.parametrize("grid", [Grid(9), Grid(8), Grid((6, 5), channels=2), Grid((4, 5, 6))])
def test_a_basis_is_orthonormal_complete_and_ordered(grid, name):
    basis = Basis.on(grid, name)
    columns = basis.columns(np.arange(len(basis)))
    matrix = columns.reshape(grid.size, -1)
    assert matrix @ matrix.T == pytest.approx(np.eye(grid.size), abs=1e-12)
    assert basis.coefficients(columns) == pytest.approx(np.eye(grid.size), abs=1e-12)
    assert (np.diff(basis.shells) >= 0).all()


def test_the_fourier_columns_are_the_waves_that_they_name():
    line = Basis.on(Grid(100))
    assert pytest.approx(fourier.basis(100, 16), abs=1e-12) == line.columns(line.up_to(16)).T
    plane = Basis.on(Grid((32, 16)))
    indices = plane.up_to(6)
    x, y = np.meshgrid(fourier.grid(32), fourier.grid(16), indexing="ij")
    assert len(indices) == 112
    for index, column in zip(indices, plane.columns(indices), strict=True):
        (kx, ky), wave = plane.waves[index], np.sin if plane.is_sine[index] else np.cos
        assert column * 16 == pytest.approx(wave(2 * np.pi * (kx * x + ky * y)), abs=1e-12)


def test_a_pod_basis_spans_its_states_and_no_more():
    states = RNG.standard_normal((20, 3)) @ RNG.standard_normal((3, 30))
    basis = PodBasis(Grid(30), states)
    assert len(basis) == 3
    assert basis.states(basis.coefficients(states)) == pytest.approx(states)


class PushOnly(Tangent):
    def __init__(self, matrix):
        super().__init__(np.zeros(len(matrix)))
        self._matrix = matrix

    def apply(self, directions):
        return directions @ self._matrix.T


def test_composed_tangents_pull_by_their_transpose():
    a, b = RNG.standard_normal((2, 6, 6))
    steps = [MatrixTangent(np.ones(6), a), PushOnly(b)]
    assert Chain(steps).dense() == pytest.approx(b @ a)
    frames = Frames(np.ones(6), steps)
    assert frames.dense() == pytest.approx(np.vstack([np.eye(6), a, b @ a]))
    model = PushOnly(RNG.standard_normal((6, 18)))
    model.input_shape, model.apply = (3, 6), lambda d: d.reshape(-1, 18) @ model._matrix.T
    for tangent in (
        Chain(steps),
        Frames(np.ones(6), steps),
        SlidingTangent(frames.output, model, Framing(3)),
    ):
        d, w = (RNG.standard_normal((1, *s)) for s in (tangent.input_shape, tangent.output.shape))
        assert np.vdot(w, tangent.push(d)) == pytest.approx(np.vdot(tangent.pull(w), d))


def test_a_large_tangent_without_reverse_mode_refuses_to_pull():
    tangent = PushOnly(np.zeros((5000, 1)))
    with pytest.raises(RequestError, match="no reverse mode.*5,000"):
        tangent.pull(np.zeros((1, 5000)))


def test_arnoldi_finds_one_growing_mode_among_many_that_turn():
    gains = np.exp(1j * np.arange(501) * 0.7)
    gains[0], gains[-1], gains[300] = 1, 1, 1.04 * gains[300]
    matrix = np.fft.irfft(gains * np.fft.rfft(np.eye(1000))).T
    assert Growth(PushOnly(matrix), dense=False).first.value == pytest.approx(1.04, abs=2e-3)


@pytest.mark.parametrize("count", [7, 70])
def test_running_moments_skip_what_is_undefined(count):
    values = 1e6 + np.random.default_rng(0).standard_normal((count, 3))
    values[2, 1] = values[: count // 2, 2] = np.nan
    moments = Moments.of({"a": row} for row in values)
    assert moments.mean["a"] == pytest.approx(np.nanmean(values, axis=0))
    assert moments.deviation["a"] == pytest.approx(np.nanstd(values, axis=0, ddof=1))


@pytest.mark.parametrize(
    "kind", ["random", "shift", "rotation", "nilpotent", "close pair", "jordan"]
)
def test_squaring_finds_the_largest_eigenvalue(kind):
    matrix = {
        "random": np.random.default_rng(0).standard_normal((40, 40)),
        "shift": 0.9 * np.roll(np.eye(40), 1, 0),
        "rotation": np.array([[0.3, -50], [0.01, 0.2]]),
        "nilpotent": np.eye(8, k=1),
        "close pair": np.diag([1, 1 - 1e-7, 0.1]),
        "jordan": np.eye(5) / 2 + np.eye(5, k=1),
    }[kind]
    tangent = MatrixTangent(np.zeros(len(matrix)), matrix)
    assert tangent.largest_eigenvalue == pytest.approx(np.abs(tangent.eigenvalues).max(), rel=1e-9)
