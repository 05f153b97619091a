"""The paper's whole method at its best in JAX: one jitted function, batched, in float32.

It solves the demos, encodes the prompt once, and pushes 80 waves through the bundled Burgers
network and through 800 RK4 steps.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from tangentscope.solvers import fourier

from .plain import RK4_STEPS

DIRECTIONS = fourier.basis(100, 40).T.astype("f4")


def solve(u, viscosity, horizon):
    q, step = fourier.wavenumbers(100).astype("f4"), horizon / RK4_STEPS

    def rate(v):
        return -viscosity * q**2 * v - 0.5j * q * jnp.fft.rfft(jnp.fft.irfft(v) ** 2)

    def advance(_, v):
        k1 = rate(v)
        k2 = rate(v + step / 2 * k1)
        k3 = rate(v + step / 2 * k2)
        return v + step / 6 * (k1 + 2 * k2 + 2 * k3 + rate(v + step * k3))

    return jnp.fft.irfft(jax.lax.fori_loop(0, RK4_STEPS, advance, jnp.fft.rfft(u)))


def in_jax(network):
    """The compact ICON, as a function from a prompt to the operator that it selects."""
    w = {k: v.numpy() for k, v in (*network.named_parameters(), *network.named_buffers())}
    blocks = [f"blocks.{index}." for index in range(len(network.blocks))]

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-6) * w[f"{name}.weight"]

    def heads(block, name, x):
        x = linear(block + name, norm(block + "attention_norm", x))
        x = rearrange(x, "... t (h d) -> ... h t d", h=network.config.heads)
        turned = jnp.roll(x, x.shape[-1] // 2, -1) * w[block + "sine"]
        return x if name == "value" else x * w[block + "cosine"] + turned

    def advance(block, x, keys, values, bias=0):
        queries = heads(block, "query", x)
        weights = jax.nn.softmax(queries @ keys.mT / math.sqrt(keys.shape[-1]) + bias)
        x = x + linear(block + "mix", rearrange(weights @ values, "... h t d -> ... t (h d)"))
        normed = norm(block + "mlp_norm", x)
        gated = jax.nn.silu(linear(block + "gate", normed)) * linear(block + "up", normed)
        return x + linear(block + "down", gated)

    def encode(demo_u, demo_v):
        windows, memory = w["windows"], []
        x = linear("embed_demo", jnp.concatenate([demo_u[:, windows], demo_v[:, windows]], -1))
        for block in blocks:
            own = [heads(block, name, x) for name in ("key", "value")]
            memory.append([rearrange(part, "f h t d -> h (f t) d") for part in own])
            x = advance(block, x, *own)
        bias = -math.log(len(demo_u)) * (
            np.arange((len(demo_u) + 1) * len(windows)) >= len(windows)
        )

        def operator(query):
            x = linear("embed_query", query[windows])
            for block, prompt in zip(blocks, memory, strict=True):
                own = (heads(block, name, x) for name in ("key", "value"))
                both = (jnp.concatenate(parts, -2) for parts in zip(own, prompt, strict=True))
                x = advance(block, x, *both, bias)
            return linear("head", x).ravel()[w["patch_of_point"]]

        return operator

    return encode


def audit_for(network, report):
    """A function of the viscosity. It is compiled, and checked to give the report's gains."""
    encode, horizon = in_jax(network), report.request.horizon

    @jax.jit
    def gains(viscosity, demo_u, base):
        def truth(u):
            return solve(u, viscosity, horizon)

        def along_waves(function):
            responses = jax.vmap(lambda wave: jax.jvp(function, (base,), (wave,))[1])(DIRECTIONS)
            return jnp.linalg.norm(responses, axis=1)

        return along_waves(encode(demo_u, truth(demo_u))), along_waves(truth)

    def audit(viscosity):
        return jax.block_until_ready(gains(np.float32(viscosity), *given))

    given = np.float32(report.prompt.u), np.float32(report.base)
    for found, side in zip(audit(report.request.eta), ("model", "true"), strict=True):
        expected = getattr(report.gains, side)
        np.testing.assert_allclose(found, np.c_[expected.cos, expected.sin].ravel(), atol=2e-3)
    return audit
