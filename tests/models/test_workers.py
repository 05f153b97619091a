"""A black box's calls on other processes and threads give what they give in turn."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from linear import zero_mean_states

import tangentscope as ts
from tangentscope import FixedOperator

U = zero_mean_states(3, 16, top=4)
MODEL = FixedOperator(lambda u: 0.45 * (u + u.roll(1)))


def test_workers_run_a_closure_elsewhere_and_outlive_a_crash(tmp_path):
    here, fatal = os.getpid(), U[1]

    def solver(u, crashes=False):
        (tmp_path / str(os.getpid())).touch()
        if crashes and (u == fatal).all() and os.getpid() != here:
            os._exit(1)
        return np.tanh(u + np.roll(u, 1)) / 2

    fields = {"model": MODEL, "truth": FixedOperator(solver, arrays="numpy"), "states": U}
    report = ts.audit(workers=2, **fields)
    assert str(here) not in os.listdir(tmp_path) and os.listdir(tmp_path)
    assert report.to_dict() == ts.audit(**fields).to_dict()
    crashing = FixedOperator(lambda u: solver(u, crashes=True), arrays="numpy")
    with pytest.warns(UserWarning, match="no. 1 is left out.*Terminated"):
        reference = ts.reference(crashing, states=U, steps=2, gradients=False, workers=2)
    assert reference.kept == [0, 2]


def test_a_studys_calls_are_made_at_the_same_time():
    """The last of the states that go together arrives while the first still waits."""
    arrived, waited = threading.Event(), []

    def solver(u):
        if np.array_equal(u, U[2] / 2):
            arrived.set()
        elif np.array_equal(u, U[0] / 2):
            waited.append(arrived.wait(20))
        return u / 2

    fields = {"model": MODEL, "truth": FixedOperator(solver, arrays="numpy"), "states": U}
    with ThreadPoolExecutor(3) as executor:
        run = ts.rollout(steps=2, tangents=False, executor=executor, **fields)
    assert waited == [True]
    assert run.rows == ts.rollout(steps=2, tangents=False, **fields).rows


@pytest.fixture(scope="module")
def dask_executor():
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        yield client.get_executor()


@pytest.mark.parametrize("noise", ["fresh", "own generator"])
def test_a_random_solver_is_refused_through_dask_and_on_workers(dask_executor, noise):
    own = np.random.default_rng(0)

    def solver(u):
        return u + (np.random.default_rng() if noise == "fresh" else own).normal(size=u.shape)

    truth = FixedOperator(solver, arrays="numpy")
    for spread in ({"executor": dask_executor}, {"workers": 2}):
        with pytest.raises(ts.ModelError, match="nondeterministic|is random"):
            ts.reference(truth, states=U, steps=1, gradients=False, **spread)


def test_an_input_may_have_the_name_of_one_of_dask_s_options(dask_executor):
    truth = FixedOperator(lambda u, key: np.asarray(key) * u, arrays="numpy")
    fields = {"model": lambda u, key: u, "truth": truth, "states": U, "inputs": {"key": [1, 2, 3]}}
    assert ts.audit(executor=dask_executor, **fields).scalars() == ts.audit(**fields).scalars()


def test_a_solver_on_workers_may_reuse_its_array():
    out = np.empty(16)
    truth = FixedOperator(lambda u: np.multiply(u, 0.5, out=out), arrays="numpy")
    report = ts.audit(model=FixedOperator(lambda u: u / 2), truth=truth, states=U, workers=2)
    assert report.metrics.tangent_error < 1e-6


RUNS = np.stack([np.roll(U, step, axis=1) for step in range(7)], axis=1)


def test_a_model_is_sent_to_each_worker_once_and_gives_the_same_audit(tmp_path):
    log = tmp_path / "arrivals"

    class Model:
        def __init__(self):
            self.gain = 0.9

        def __setstate__(self, state):
            vars(self).update(state)
            with log.open("a") as file:
                print(os.getpid(), file=file)

        def __call__(self, u):
            return self.gain * np.tanh(np.roll(u, 1))

    fields = {"model": FixedOperator(Model(), arrays="numpy"), "truth": MODEL, "states": U}
    report = ts.audit(model_workers=2, **fields)
    arrivals = log.read_text().split()
    assert 1 <= len(arrivals) <= 2
    assert str(os.getpid()) not in arrivals
    assert report.scalars() == ts.audit(**fields).scalars()


def lopsided(u):
    """It notes the threads that call it."""
    lopsided.threads.add(threading.current_thread())
    return 1.02 * np.roll(u, 1) + 0.05 * u**2


@pytest.mark.parametrize(
    "card_of",
    [
        ts.assess,
        lambda *given, **keywords: ts.stabilize(*given, quiet=True, **keywords).cards["after"],
        lambda *given, **keywords: ts.symmetrize(*given, quiet=True, **keywords).cards["after"],
    ],
    ids=["assess", "stabilize", "symmetrize"],
)
def test_an_executor_makes_all_of_a_model_s_calls_and_the_card_is_the_same(card_of):
    model, problem = FixedOperator(lopsided, arrays="numpy"), ts.Problem(data=RUNS, free_steps=8)
    lopsided.threads = set()
    with ThreadPoolExecutor(2) as executor:
        card = card_of(model, problem, model_executor=executor)
    assert threading.current_thread() not in lopsided.threads
    assert card.scalars() == card_of(model, problem).scalars()


def test_a_monitor_outlives_the_executor_of_its_problem():
    lopsided.threads = set()
    with ThreadPoolExecutor(2) as executor:
        problem = ts.Problem(data=RUNS, model_executor=executor)
        watch = ts.monitor(FixedOperator(lopsided, arrays="numpy"), problem)
    assert threading.current_thread() not in lopsided.threads
    assert watch.run(U[0], steps=1).states[1] == pytest.approx(lopsided(U[0]))


def test_a_model_in_torch_leaves_the_executor_alone():
    closed = ThreadPoolExecutor(1)
    closed.shutdown()
    report = ts.audit(model=MODEL, truth=MODEL, states=U, model_executor=closed)
    assert report.metrics.tangent_error == 0


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"model_workers": 0}, "model_workers must be from 1"),
        ({"model_executor": 2}, "model_executor must be a concurrent"),
        ({"model_workers": 2, "model_executor": 2}, "either `model_workers` or `model_executor`"),
        (
            {"model_workers": 2, "model": FixedOperator(lambda u, h: (u, h), hidden=True)},
            "hidden state runs in your own process",
        ),
    ],
)
def test_a_model_s_workers_are_checked(keywords, cause):
    with pytest.raises(ts.RequestError, match=cause):
        ts.assess(**{"model": MODEL, "data": RUNS} | keywords)


def test_a_random_model_is_refused_on_an_executor():
    rng = np.random.default_rng(0)
    model = FixedOperator(lambda u: u + rng.normal(size=u.shape), arrays="numpy")
    with ThreadPoolExecutor(1) as executor, pytest.raises(ts.ModelError, match="`model_executor`"):
        ts.assess(model, data=RUNS, model_executor=executor)
