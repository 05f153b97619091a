"""A reference that is resumed or reused holds only what today's solver gives."""

import importlib
import os
import resource
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from linear import zero_mean_states
from saved_runs import SAVED
from stored_references import FOLDER, step, waves

import tangentscope as ts
from tangentscope.diagnostics.reference.journal import Journal
from tangentscope.formats.tscope import SavedFile
from tangentscope.models.external.solver_hash import solver_hash

U = zero_mean_states(4, 16, top=4)
SMALL = {"states": U, "steps": 6, "gradients": False, "on_progress": lambda *_: None}


class Decay:
    """It halves the state, but gives zero for the one state `wrong_at`."""

    def __init__(self, wrong_at=None):
        self.wrong_at, self.calls, self.log = wrong_at, 0, []

    def __call__(self, u):
        self.calls += 1
        self.log.append(self.calls)
        return np.asarray(u) * (0.0 if np.array_equal(u, self.wrong_at) else 0.5)


def test_an_edit_that_shows_at_one_inner_step_of_one_run_is_refused(tmp_path):
    path = tmp_path / "a.tscope"
    ts.reference(Decay(), path=path, **SMALL)
    before = path.read_bytes()
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.reference(Decay(wrong_at=U[2] / 8), path=path, **SMALL)
    assert path.read_bytes() == before
    assert [*tmp_path.iterdir()] == [path]


def test_a_change_outside_the_code_is_found_at_the_extremes(tmp_path):
    def solver(u):
        return np.minimum(np.roll(u, 1), float(np.loadtxt(tmp_path / "limit.txt")))

    given = SMALL | {"states": U * [[0.1], [1], [9], [1]], "path": tmp_path / "a.tscope"}
    (tmp_path / "limit.txt").write_text(str(3 * U.max()))
    ts.reference(solver, **given)
    (tmp_path / "limit.txt").write_text("inf")
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.reference(solver, **given)


def test_a_change_in_a_channel_of_tiny_units_is_refused(tmp_path):
    given = SMALL | {"states": U.reshape(2, 2, 16) * [[1e-7], [1]], "channels": 2, "steps": 1}
    ts.reference(lambda u: np.roll(u, 1, -1), path=tmp_path / "a.tscope", **given)
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.reference(
            lambda u: np.roll(u, 1, -1) * [[1.1], [1]], path=tmp_path / "a.tscope", **given
        )


def test_derivatives_are_solved_again_where_only_they_have_changed(tmp_path):
    """The clip never acts on a run of depths that are zero or more, but it halves a response."""
    given = SMALL | {"states": np.maximum(U, 0), "path": tmp_path / "a.tscope"}
    ts.reference(lambda u: np.roll(u, 1).clip(0), **given)
    reference = ts.reference(lambda u: np.roll(u, 1), **given)
    report = ts.audit(model=ts.FixedOperator(lambda u: u.roll(1, -1)), truth=reference)
    assert report.metrics.tangent_error < 1e-6


@pytest.mark.parametrize("arrays", ["numpy", "torch"])
def test_a_harmless_edit_keeps_every_answer_and_is_checked_once(
    tmp_path, capsys, monkeypatch, arrays
):
    def solver_with(unused):
        def solver(u, speed):
            library = torch if torch.is_tensor(u) else np
            return library.sin(u) + speed * library.roll(u, 1, -1) + 0 * unused

        return ts.FixedOperator(solver, arrays=arrays)

    given = SMALL | {"states": U.reshape(2, 2, 16) * [[1e-3], [1]], "inputs": {"speed": [0.1, 0.2]}}
    given |= {"channels": 2, "gradients": True, "path": tmp_path / "a.tscope"}
    first = ts.reference(solver_with(1), **given).table.rows
    monkeypatch.setattr(Journal, "put", None)  # so that nothing can be solved and stored anew
    assert ts.reference(solver_with(2), **given).table.rows == first
    assert "may have changed" in capsys.readouterr().err
    ts.reference(solver_with(2), **given)
    assert "may have changed" not in capsys.readouterr().err


def test_an_unchanged_solver_that_counts_its_calls_is_asked_only_a_few(tmp_path):
    solver = Decay()
    ts.reference(solver, path=tmp_path / "a.tscope", **SMALL)
    calls = solver.calls
    ts.reference(solver, path=tmp_path / "a.tscope", **SMALL)
    assert solver.calls - calls < 15


def test_calls_that_were_kept_from_an_unfinished_step_are_checked(tmp_path, monkeypatch):
    def solver(u):
        if os.environ["FACTOR"] == "2" and np.array_equal(u, U[3]):
            raise KeyboardInterrupt
        return np.asarray(u) * float(os.environ["FACTOR"])

    given = {"inputs": U, "gradients": False, "path": tmp_path / "a.tscope"}
    monkeypatch.setenv("FACTOR", "2")
    with pytest.raises(KeyboardInterrupt):
        ts.reference(ts.FixedOperator(solver, arrays="numpy"), **given)
    monkeypatch.setenv("FACTOR", "3")
    reference = ts.reference(ts.FixedOperator(solver, arrays="numpy"), **given)
    assert ts.audit(model=lambda u: 3 * u, truth=reference).metrics.anomaly_error < 1e-6


def test_a_reference_of_version_1_is_checked_and_extended(tmp_path):
    path = shutil.copy(SAVED / "reference.tscope", tmp_path)
    old = ts.load(path)
    given = SMALL | {"states": old.states, "steps": old.steps + 1, "path": path}
    with pytest.raises(ts.RequestError, match="gives other outputs"):
        ts.reference(torch.sin, **given)
    longer = ts.reference(lambda u: (u + u.roll(1, -1)) / 2, **given)
    assert longer.steps == old.steps + 1
    assert SavedFile(Path(path)).header.format == 3
    assert all(
        longer.table.rows[place].output == row.output for place, row in old.table.rows.items()
    )
    assert old.table.array_names() <= longer.table.array_names()


def test_an_unfinished_reference_of_version_1_resumes_at_its_last_call(tmp_path):
    """It was interrupted after 400 calls, among the gradients of its first state."""
    shutil.copy(FOLDER / "unfinished-v1.tscope.partial", tmp_path / "a.tscope.partial")
    calls = []

    def solver(u):
        calls.append(u)
        return step(u)

    truth, given = ts.FixedOperator(solver, arrays="numpy"), {"states": waves(2, 8), "steps": 2}
    whole, all_calls, so_far = ts.reference(truth, **given), len(calls), []
    given["on_progress"] = lambda *_: so_far.append(len(calls))
    resumed = ts.reference(truth, path=tmp_path / "a.tscope", **given)
    # Progress begins after the check that the solver is the same.
    assert so_far[-1] - so_far[0] <= all_calls - 400 + 40  # a difference's step is chosen again
    assert resumed.table.rows.keys() == whole.table.rows.keys()
    assert [*tmp_path.iterdir()] == [tmp_path / "a.tscope"]


def hash_of(solver):
    return solver_hash(solver, lambda: solver(U[0]))


def test_the_hash_follows_methods_settings_and_programs(tmp_path):
    def solver_with(limit, setting):
        class Solver:
            def __call__(self, u):
                return self.limited(u)

            limited = limit

        solver = Solver()
        solver.setting = setting
        return solver

    def plain(self, u):
        return u

    (program := tmp_path / "solve.py").write_text("print(1)")
    hashes = [hash_of(solver_with(plain, each)) for each in (program, np.float32(1), np.float32(2))]
    assert hash_of(solver_with(plain, program)) == hashes[0]
    hashes.append(hash_of(solver_with(lambda self, u: -u, program)))
    program.write_text("print(2)")
    hashes.append(hash_of(solver_with(plain, program)))
    assert len(set(hashes)) == 5


def test_the_hash_follows_the_files_that_a_solver_imports_and_no_others(tmp_path, monkeypatch):
    (tmp_path / "flow").mkdir()
    (tmp_path / "flow/limiter.py").write_text("LIMIT = 1")
    (tmp_path / "flow/scheme.py").write_text(
        "def step(u):\n    if u.max() > 99:\n        from . import limiter\n    return u"
    )
    (tmp_path / "flow/network.py").write_text("WIDTH = 1")
    monkeypatch.syspath_prepend(tmp_path)
    scheme, _ = map(importlib.import_module, ("flow.scheme", "flow.network"))
    try:
        first = hash_of(scheme.step)
        (tmp_path / "flow/network.py").write_text("WIDTH = 2")
        assert hash_of(scheme.step) == first
        (tmp_path / "flow/limiter.py").write_text("LIMIT = 2")
        assert hash_of(scheme.step) != first
    finally:
        for name in ("flow", "flow.scheme", "flow.network"):
            del sys.modules[name]


@contextmanager
def room_for(size):
    """No file of this process can grow past this size, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 10_000, 150_000, 400_000, 1_500_000])
def test_a_full_disk_says_so_and_the_same_call_resumes(tmp_path, size):
    path, whole = tmp_path / "a.tscope", Decay()
    expected = ts.reference(whole, **SMALL)
    with pytest.raises(ts.StorageError, match="a.tscope.*the same call resumes"), room_for(size):
        ts.reference(Decay(), path=path, **SMALL)
    resumed = ts.reference(rest := Decay(), path=path, **SMALL)
    assert (resumed.kept, resumed.description.gaps) == (expected.kept, [])
    assert ts.audit(model=ts.FixedOperator(Decay()), truth=resumed).metrics.tangent_error < 1e-6
    assert [*tmp_path.iterdir()] == [path]
    if size > 1_000_000:
        assert rest.calls < whole.calls
