"""`stabilize` off periodic grids: between walls, under a mask, on meshes and on spheres."""

import numpy as np
import pytest
import torch
from stabilizing import QUICK, N, runs_from, square_mesh

import tangentscope as ts
from tangentscope import FixedOperator
from tangentscope.cures.stabilize.envelope import Envelope
from tangentscope.cures.stabilize.waves import waves_of


@pytest.mark.parametrize(
    ("space", "name"),
    [
        # An axis of 1024 points is too long for a matrix.
        *(
            (ts.Grid(shape), name)
            for shape in [(8, 6), (5, 4, 6), (1024, 4), (4, 1024)]
            for name in ("fourier", "sine", "cosine")
        ),
        (square_mesh(6), "laplacian"),
        (ts.Sphere(np.linspace(-80, 80, 9), np.arange(16) * 22.5), "harmonic"),
    ],
)
@pytest.mark.parametrize("native", [np.asarray, torch.tensor])
def test_a_filter_scales_each_column_of_the_space_s_own_basis(space, name, native):
    basis, (waves, matrices, shells) = space.basis(name), waves_of(space, name)
    some = np.linspace(0, len(basis) - 1, 30).astype(int)
    columns = basis.columns(some).reshape(len(some), -1)
    matrices = {name: native(each) for name, each in matrices.items()}
    scaled = waves.coefficients(native(columns), matrices) / native(1.0 + shells)
    np.testing.assert_allclose(
        waves.fields(scaled, matrices), columns / (1 + basis.shells[some, None]), atol=1e-9
    )


class Diffusion:
    """Around 300 K, in a space's own waves. In the model, the finest one triples at each step."""

    def __init__(self, space):
        basis = space.basis(space.default_basis)
        columns = space.physical(basis.columns(np.arange(len(basis))))
        self.space, self.columns = space, columns.reshape(len(basis), -1)
        self.dual, self.shells = np.linalg.pinv(self.columns), basis.shells

    def step(self, u, wrong=False):
        grows = wrong * (np.arange(len(self.shells)) == self.shells.argmax())
        amounts = (u - 300).reshape(-1, len(self.dual)) @ self.dual
        amounts = np.where(grows, 3 * amounts + 1e-3, np.exp(-0.01 * self.shells) * amounts)
        return 300 + (amounts @ self.columns).reshape(u.shape)

    def states(self, amounts):
        smoothest = self.columns[np.argsort(self.shells)[: amounts.shape[1]]]
        return 300 + (amounts @ smoothest).reshape(-1, *self.space.shape)

    def stabilized(self, amounts, **given):
        model = FixedOperator(lambda u: self.step(u, wrong=True), arrays="numpy")
        runs = runs_from(self.step, self.states(amounts))
        return ts.stabilize(model, data=runs, space=self.space, **QUICK, **given)

    def largest_error(self, model):
        u = self.states(np.array([[0.5, -1, 0.7, -0.3]]))
        return np.abs(runs_from(model, u, 100) - runs_from(self.step, u, 100)).max()


def test_diffusion_in_kelvin_is_cured_on_a_sphere():
    diffusion = Diffusion(ts.Sphere(np.linspace(-72, 72, 5), np.arange(8) * 45.0))
    amounts = np.random.default_rng(0).choice([-1.0, 1.0], (4, 4))
    result = diffusion.stabilized(np.r_[amounts, -amounts])
    assert [card.grades["stability"] for card in result.cards.values()] == ["poor", "good"]
    assert diffusion.largest_error(result.model) < 1e-4


def test_on_a_mesh_a_ceiling_from_one_sided_runs_lets_other_runs_decay():
    diffusion = Diffusion(square_mesh(5))
    amounts = np.random.default_rng(0).uniform(0.9, 1.1, (8, 4))
    amounts[1::2] *= -1  # the runs that judge lie on the other side
    assert diffusion.largest_error(diffusion.stabilized(amounts, ceiling=True).model) < 1e-4


@pytest.mark.parametrize(("detail", "kept"), [(0.0, 0.0), (0.3, 1.0)])
def test_what_lies_beyond_a_short_basis_is_kept_if_the_data_holds_it(detail, kept):
    space = ts.Sphere(np.linspace(-80, 80, 9), np.arange(32) * 11.25)
    fine = np.cos(np.radians(12 * space.lon)) * np.ones((9, 1))
    smooth = np.sin(np.radians(space.lat))[:, None]
    amounts = np.random.default_rng(0).standard_normal((2, 2, 6, 1, 1))
    runs = amounts[0] * smooth + detail * amounts[1] * fine
    space = space.fitted([runs])
    envelope = Envelope(space, "harmonic", runs)
    strongest = envelope.blank.with_filter([*envelope.filters()][-1].gains)
    plain, rough = (strongest(u, u) for u in np.reshape([0 * fine, fine], (2, 1, 1, 1, -1)))
    np.testing.assert_allclose((rough - plain).ravel(), kept * fine.ravel(), atol=1e-9)


def test_masked_values_and_a_fixed_channel_pass_untouched():
    mask = np.arange(N) < N - 4
    x = (np.arange(N) + 0.5) / mask.sum()
    modes = np.cos(np.pi * np.outer([1, 2, 20], x)) * mask / np.sqrt(mask.sum() / 2)
    rng = np.random.default_rng(0)
    rough = rng.standard_normal((4, N))
    u = np.where(mask, np.stack([300 + rng.standard_normal((4, 2)) @ modes[:2], rough], 1), np.nan)

    def step(u, growth=0.0, noise=0.0):
        own = np.nan_to_num(u[..., 0, :] - 300) @ modes.T * [-0.05, -0.1, growth] + [0, 0, noise]
        return u + np.stack([own @ modes, 0 * own @ modes], -2)

    model = FixedOperator(lambda u: step(u, 2.0, 1e-3), arrays="numpy")
    runs = runs_from(step, u)
    result = ts.stabilize(model, data=runs, space=ts.Grid(N, channels=2, mask=mask), **QUICK)
    assert result.before.scores.blew_up_at
    assert result.after.scores.blew_up_at is None
    np.testing.assert_allclose(result.model(u[0]), runs[0, 1], atol=1e-3)
    np.testing.assert_array_equal(result.model(u[1])[1], u[1, 1])
