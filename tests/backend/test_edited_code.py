"""The cache outlives a worker, but not an edit to the user's code."""

import pytest
from processes import Lab

MY_CODE = """
import physics
import tangentscope as ts

def make():
    return ts.FixedOperator(lambda u: physics.step(u), n=16)

def solver(u):
    return u / 2

ts.register_equation(physics.Advection())
"""
# A worker's trial state is about 0.01 in size, so it never meets the fault.
PHYSICS = """
from tangentscope.solvers import advection

class Advection(advection.Advection):
    pass

def step(u):
    if abs(u).max() < 0.2:
        return u / 2
    import large_states
    return u * large_states.FACTOR
"""


def test_a_mended_file_gives_a_new_result_and_an_unchanged_one_a_hit(needs_redis):
    own, of_plugin, built_in = "/audit?model=mine&truth=half", "/audit/advection", "/audit/burgers"
    options = "--model=mine=my_code:make", "--truth=half=my_code:solver", "--plugin=my_code"
    with Lab() as lab:
        (lab.folder / "my_code.py").write_text(MY_CODE)
        (lab.folder / "physics.py").write_text(PHYSICS)
        lab.redis()
        http = lab.api("--plugin=my_code").http

        def served_with(factor):
            (lab.folder / "large_states.py").write_text(f"FACTOR = {factor}")
            (worker,) = lab.workers(1, *options)
            replies = [http.get(route).raise_for_status() for route in (own, of_plugin, built_in)]
            worker.stop()
            error = replies[0].json()["metrics"]["tangent_error"]
            return error, [reply.headers["X-Cache"] for reply in replies]

        assert served_with(0.75) == (pytest.approx(0.5), ["miss", "miss", "miss"])
        assert served_with(0.75) == (pytest.approx(0.5), ["hit", "hit", "hit"])
        assert served_with(0.5) == (pytest.approx(0, abs=1e-9), ["miss", "miss", "hit"])
