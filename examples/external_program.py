"""Solve once with an external program, on a Dask cluster, and then judge models without it."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tangentscope as ts

PROGRAM = [sys.executable, "-S", str(Path(__file__).resolve().with_name("burgers_program.py"))]


def solver(u):
    """Calls run at the same time, so each has a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "in.txt"), u)
        subprocess.run([*PROGRAM, "in.txt", "out.txt"], cwd=folder, check=True)
        return np.loadtxt(Path(folder, "out.txt"))


def heat(u):
    """A poor model, which leaves out the nonlinear term."""
    k = 2 * np.pi * np.fft.rfftfreq(len(u), 1 / len(u))
    return np.fft.irfft(np.fft.rfft(u) * np.exp(-0.05 * 0.05 * k**2))


if __name__ == "__main__":
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=4)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--no-gradients", action="store_true")
    options = parser.parse_args()

    # On a real cluster, such as dask_jobqueue's SLURMCluster, only this line changes.
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        ts.reference(
            ts.FixedOperator(solver, arrays="numpy"),
            states=ts.random_states(0, options.states, 16, bandwidth=3),
            steps=options.steps,
            gradients=not options.no_gradients,
            executor=client.get_executor(),
            path="burgers.tscope",
        )

    reference = ts.load("burgers.tscope")
    print(reference)
    print(ts.assess(heat, truth=reference))
