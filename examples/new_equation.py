"""Add an equation from outside the package, train a model on it and audit that.

Afterwards `tangentscope serve --plugin new_equation`, run in this folder, puts it on the page.
"""

import argparse

import numpy as np

import tangentscope


class Fisher(tangentscope.SemilinearEquation):
    name = "fisher"
    title = "Fisher–KPP"
    formula = "uₜ = d uₓₓ + u − u²"
    parameter = tangentscope.Parameter(
        name="d", meaning="diffusivity", default=2e-3, trained=(5e-4, 5e-3), accepted=(1e-4, 5e-2)
    )
    horizon = 0.25
    amplitude = 0.3  # large negative states blow up
    base_states = {"wave": lambda x: 0.4 * np.sin(2 * np.pi * x)}
    symmetries = (tangentscope.Symmetry(reflect=True),)
    preset = "narrow"

    def linear(self, q, eta):
        return 1 - eta * q**2

    def nonlinear(self, u, eta):
        return -u * u


tangentscope.register_equation(Fisher())

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    tangentscope.train("fisher", steps=steps, operators=steps // 4, compiled=False, force=True)
    print(tangentscope.audit("fisher", d=2e-3))

    # About u = 0 each mode grows or decays by itself, which checks the truth.
    gains = tangentscope.audit("fisher", d=2e-3, base=np.zeros(100)).gains
    exact = np.exp(0.25 * (1 - 2e-3 * (2 * np.pi * np.array(gains.k)) ** 2))
    print(
        f"The true gains differ from their closed form by {abs(gains.true.cos - exact).max():.1e}"
    )
