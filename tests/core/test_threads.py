"""NumPy's threads are held back during an audit, but never from a user's own function."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from linear import smooth_states
from threadpoolctl import ThreadpoolController

import tangentscope as ts
from tangentscope.core.threads import one_blas_thread


@pytest.fixture
def threads():
    pools = ThreadpoolController().select(prefix="libscipy_openblas")
    if not len(pools):
        pytest.skip("this NumPy has no OpenBLAS of its own")
    with pools.limit(limits=2):
        yield lambda: {pool["num_threads"] for pool in pools.info()}


def test_a_solver_in_numpy_keeps_its_threads_and_a_torch_model_gets_the_cores(threads):
    of_the_solver, of_the_model = set(), []

    def solver(u):
        of_the_solver.update(threads())
        return np.roll(np.asarray(u), 1, -1)

    def model(u):
        of_the_model.append(threads())
        return torch.roll(u, 1, -1)

    ts.audit(model, truth=solver, states=smooth_states(2, 16))
    assert of_the_solver == {2}
    assert of_the_model[-1] == {1}
    assert threads() == {2}


def test_work_that_overlaps_in_two_threads_leaves_the_setting_as_it_was(threads):
    second = one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        with one_blas_thread():
            other.submit(second.__enter__).result()
        other.submit(second.__exit__, None, None, None).result()
    assert threads() == {2}
