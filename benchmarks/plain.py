"""The baseline: a Burgers audit's two Jacobians, the obvious way in eager torch."""

import torch
from torch.func import jvp, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from tangentscope.solvers import fourier

DIRECTIONS = torch.tensor(fourier.basis(100, 40).T.copy())
RK4_STEPS = 800


def model_responses(whole_pass, report):
    """One JVP for each of 80 waves, each through the whole prompt."""
    u, v, base = map(torch.tensor, (report.prompt.u, report.prompt.v, report.base))
    with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no forward mode
        return torch.stack(
            [jvp(lambda q: whole_pass(u, v, q), (base,), (d.float(),))[1] for d in DIRECTIONS]
        )


def true_responses(report):
    q, step = torch.tensor(fourier.wavenumbers(100)), report.request.horizon / RK4_STEPS

    def rate(u):
        diffusion = -report.request.eta * q**2 * torch.fft.rfft(u)
        return torch.fft.irfft(diffusion - 0.5j * q * torch.fft.rfft(u * u))

    def solve(u):
        for _ in range(RK4_STEPS):
            k1 = rate(u)
            k2 = rate(u + step / 2 * k1)
            k3 = rate(u + step / 2 * k2)
            u = u + step / 6 * (k1 + 2 * k2 + 2 * k3 + rate(u + step * k3))
        return u

    base = torch.tensor(report.base, dtype=torch.float64)
    return vmap(lambda direction: jvp(solve, (base,), (direction,))[1])(DIRECTIONS)


def audit(whole_pass, report):
    """Also checks that the baseline computes the gains of the report."""
    sides = {"model": model_responses(whole_pass, report), "true": true_responses(report)}
    for side, responses in sides.items():
        expected = torch.tensor(getattr(report.gains, side).cos)
        torch.testing.assert_close(
            responses[::2].norm(dim=1).float(), expected, atol=2e-3, rtol=1e-3
        )
