"""A stored reference of any version gives its numbers for ever, and a damaged one says so."""

import io
import json
import zipfile

import numpy as np
import pytest
import torch
from stored_references import FOLDER, SETUPS, numbers_of, step, waves

import tangentscope as ts
from tangentscope.diagnostics.assessment import misfit_gradients
from tangentscope.diagnostics.audit import probes
from tangentscope.diagnostics.studies import forecasts, gradients
from tangentscope.models.prompts import Stream
from tangentscope.problems import old_references

# What the release of version 1 gave, with the files that it had made.
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def change_every_choice(monkeypatch):
    monkeypatch.setattr(Stream, "seeded", lambda _, seed: np.random.default_rng(seed + 99))
    monkeypatch.setattr(probes, "RANDOM_DIRECTIONS", 7)
    monkeypatch.setattr(probes, "DENSE", 2048)
    monkeypatch.setattr(forecasts, "DIRECTIONS", 3)
    monkeypatch.setattr(gradients, "DISPLACEMENT", 0.2)
    monkeypatch.setattr(misfit_gradients, "_STATES", 1)
    monkeypatch.setattr("tangentscope.diagnostics.assessment.measuring.STEPS", 7)


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("name", SETUPS)
def test_a_file_gives_its_numbers_whatever_the_seeds_and_counts_become(name, version, monkeypatch):
    change_every_choice(monkeypatch)
    found = numbers_of(SETUPS[name], truth=FOLDER / f"{name}-v{version}.tscope")
    assert {key: found[key] for key in EXPECTED[name]} == pytest.approx(EXPECTED[name], abs=1e-9)


def test_those_changes_do_move_a_solvers_numbers(monkeypatch):
    change_every_choice(monkeypatch)
    setup = SETUPS["history"]
    found = numbers_of(setup, truth=setup.solver, **setup.problem)
    for key in ("gradient_error", "carried", "misfit"):
        assert found[key] != pytest.approx(EXPECTED["history"][key], rel=1e-4)


def test_an_old_file_is_saved_again_in_the_new_version(tmp_path):
    path = ts.load(FOLDER / "map-v1.tscope").save(tmp_path / "a.tscope")
    assert "rows" in json.loads(zipfile.ZipFile(path).read("body.json"))
    setup = SETUPS["map"]
    expected = numbers_of(setup, truth=setup.solver, **setup.problem)
    assert numbers_of(setup, truth=path) == pytest.approx(expected, abs=1e-7)


def test_the_radius_of_several_large_steps_is_stored():
    def two_steps(u):
        return torch.stack([step(u, 0.4), step(step(u, 0.4), 0.4)])

    live = {"states": waves(1, 520), "modes": 1, "max_mode": 1}
    contents = {"steps": 1, "predicts": 2, "gradients": False, "adjoint_steps": 0}
    reference = ts.reference(step, on_progress=lambda *_: None, **contents, **live)
    model = ts.FixedOperator(two_steps, predicts=2)
    stored, solved = ts.audit(model, truth=reference), ts.audit(model, truth=step, **live)
    assert stored.scalars() == pytest.approx(solved.scalars())


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def first_jacobian(body):
    return f"arrays/{body['rows'][0]['derivatives']['a']['jacobian']}.npy"


DAMAGES = {
    "lacks the array": lambda body, members: members.pop(first_jacobian(body)),
    "cannot reshape": lambda body, members: members.update({first_jacobian(body): npy([1.0])}),
    "allow_pickle=False": lambda body, members: members.update({first_jacobian(body): npy([{}])}),
    "lacks the run of case 0": lambda body, _: body["rows"].pop(0),
    "one state for each": lambda body, _: body["kept"].pop(),
    "unknown field 'data'": lambda body, _: body["fields"].update(data="runs.h5"),
    "0.place.1: Input should be greater": lambda body, _: body["rows"][0].update(place=[0, -1]),
}


def damaged(source, path, damage):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        body = json.loads(members["body.json"])
        damage(body, members)
        for name, content in (members | {"body.json": json.dumps(body)}).items():
            new.writestr(name, content)
    return path


@pytest.mark.parametrize("cause", DAMAGES)
def test_a_damaged_file_is_refused_with_the_cause(cause, tmp_path):
    path = damaged(FOLDER / "map-v3.tscope", tmp_path / "a.tscope", DAMAGES[cause])
    with pytest.raises(ts.SavedFileError, match=f"a.tscope is damaged.*{cause}"):
        ts.audit(SETUPS["map"].model, truth=path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda body, _: body["answers"].pop(1), "lacks the run of case 1"),
        (lambda body, members: members.pop(f"arrays/{body['answers'][-1]['values']}.npy"), "array"),
    ],
)
def test_a_damaged_file_of_version_1_is_refused_when_it_is_opened(damage, cause, tmp_path):
    path = damaged(FOLDER / "map-v1.tscope", tmp_path / "a.tscope", damage)
    with pytest.raises(ts.SavedFileError, match=f"a.tscope is damaged.*{cause}"):
        ts.load(path)


def test_a_small_old_file_cannot_stand_for_endless_runs(tmp_path, monkeypatch):
    def at_rest(body, _):
        first = next(answer for answer in body["answers"] if answer["kind"] == "output")
        first["values"] = body["states"]
        body["contents"]["steps"] = 100_000

    monkeypatch.setattr(old_references, "_MOST_REPEATED_ROWS", 100)
    path = damaged(FOLDER / "large-v1.tscope", tmp_path / "a.tscope", at_rest)
    with pytest.raises(ts.SavedFileError, match="go round in circles"):
        ts.load(path)
