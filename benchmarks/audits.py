"""Cold and cached audits over HTTP, against the paper's method in JAX and in eager torch.

Each figure is the median of 30 requests over loopback, each with a new η and prompt. The JAX rival
runs in turns with them, and its compilation is not counted. Eager torch takes 80 JVPs one by one
through the whole prompt, and batched JVPs through 800 RK4 steps. Both are checked to give our
gains. Launch is to the first reply, with the page.
"""

import statistics
import time
from collections import defaultdict

import torch

import tangentscope
from tests.support.processes import Lab

from . import jax_rival, plain
from .timing import median_seconds, seconds

REPEATS = 30


def run():
    times = defaultdict(list)
    model, report = tangentscope.load_model("burgers"), tangentscope.audit("burgers")
    rival = jax_rival.audit_for(model, report)
    with Lab(threads=torch.get_num_threads()) as lab:
        start = time.perf_counter()
        http = lab.serve().http
        http.get("/audit/burgers").raise_for_status()
        launch = time.perf_counter() - start
        for index in range(REPEATS):  # a new η and prompt each time, over the trained range
            for name in ("burgers", "allen_cahn", "advection"):
                eta = tangentscope.get_equation(name).parameter.at((index + 0.5) / REPEATS)
                target = f"/audit/{name}?eta={eta}&seed={index}"
                times[name].append(seconds(lambda t=target: http.get(t).raise_for_status()))
                times["hit"].append(seconds(http.get, target))
                if name == "burgers":  # in turns, since a shared machine's speed drifts
                    times["jax"].append(seconds(rival, eta))
    median = {name: statistics.median(values) for name, values in times.items()}
    cold = median["burgers"]
    slow = median_seconds(lambda: plain.audit(model, report), 1)

    ratio = median["jax"] / cold
    measured = f"{1000 * cold:.0f} ms against {1000 * median['jax']:.0f} ms: {ratio:.1f}×"
    yield "Cold Burgers audit, against the method in JAX", measured, "6×", ratio >= 6
    measured = f"{1000 * cold:.0f} ms against {slow:.1f} s: {slow / cold:.0f}×"
    yield "Cold Burgers audit, against eager torch", measured, "100×", slow / cold >= 100
    for name in ("allen_cahn", "advection"):
        ratio = median[name] / cold
        measured = f"{1000 * median[name]:.0f} ms: {ratio:.2f}×"
        yield f"Cold {name} audit, against Burgers", measured, "within 2×", ratio <= 2
    ratio = cold / median["hit"]
    measured = f"{1000 * median['hit']:.1f} ms: {ratio:.0f}×"
    yield "Cache hit, against a cold audit", measured, "5×", ratio >= 5
    yield "Launch to the first audit", f"{launch:.1f} s", "", None
