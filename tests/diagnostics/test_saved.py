"""Results open again as they were saved, and a file that is not one says what it is."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from linear import zero_mean_states
from saved_runs import rewritten

import tangentscope as ts
from tangentscope import FixedOperator, SavedFileError
from tangentscope.formats.tscope import SavedFile

U = zero_mean_states(3, 16, top=4)
FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("saved-v*"))
MODEL = FixedOperator(lambda u: 0.45 * (u + u.roll(1, -1)), name="damped")


def upwind(u):
    return (u + torch.roll(u, 1, -1)) / 2


def of_many_runs():
    runs = np.tile(np.stack([U, np.roll(U, 1, -1)], 1), (700, 1, 1))
    return ts.assess(MODEL, data=runs, states=2, free_steps=3)


def of_complex_inputs():
    fields = {"inputs": {"a": U + 1j * U[::-1], "k": [1, 2, 3]}}
    return ts.audit(model=lambda a, k: k * a, truth=lambda a, k: k * a * 1.1, **fields)


def on_a_mask():
    mask = np.arange(16) > 2
    fields = {"states": np.where(mask, U, np.nan), "space": ts.Grid(16, mask=mask)}
    return ts.audit(model=FixedOperator(torch.sin), truth=torch.tanh, **fields)


def of_a_run():
    return ts.rollout(model=MODEL, truth=upwind, states=U, steps=3)


@pytest.mark.parametrize("make", [of_many_runs, of_complex_inputs, on_a_mask, of_a_run])
def test_a_result_opens_as_it_was_saved(make, tmp_path):
    result = make()
    loaded = ts.load(result.save(tmp_path / "runs" / "a.tscope", labels={"epoch": np.int64(3)}))
    again = ts.load(loaded.save(tmp_path / "b.tscope"))
    for each in (loaded, again):
        assert (type(each), repr(each)) == (type(result), repr(result))
        assert each.to_dict() == result.to_dict()
    if make is of_many_runs:
        assert repr(loaded.audit) == repr(result.audit)
    header = SavedFile(tmp_path / "runs" / "a.tscope").header
    assert (header.labels, header.versions["tangentscope"]) == ({"epoch": 3}, ts.__version__)
    assert [len(digest) for digest in header.models.values()] == [64]


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_files_of_every_version_open_whole(folder):
    expected = json.loads((folder / "expected.json").read_text())
    report, run, card = (ts.load(folder / f"{name}.tscope") for name in ("report", "study", "card"))
    assert report.scalars().items() >= expected["report"].items()
    assert (run.summary, card.grades) == (expected["study"], expected["card"])
    assert "damped" in report.title()
    for name in expected.keys() & {"reference", "reference-large"}:
        card = ts.assess(MODEL, truth=folder / f"{name}.tscope", free_steps=3)
        assert card.rollout.rows[0]["prediction_error"] == pytest.approx(0.1)
        assert card.scores.tangent_error == pytest.approx(expected[name], rel=1e-4)


def test_a_card_of_older_rules_keeps_its_numbers_and_is_marked(tmp_path):
    old, new = (ts.load(folder / "card.tscope") for folder in (FIXTURES[0], FIXTURES[-1]))
    stored = SavedFile(FIXTURES[0] / "card.tscope").header.summary
    assert {name: (old.grades | old.scalars())[name] for name in stored} == stored
    assert ("older rules" in str(old), "older rules" in str(new)) == (True, False)
    assert [*ts.compare({"old": old, "new": new}).rules.fillna("")] == ["older", ""]
    assert ts.load(old.save(tmp_path / "again.tscope")).has_older_rules
    assert old.figure().axes[0].has_data()
    with pytest.raises(ts.RequestError, match="Assess the model again"):
        _ = old.per_run


def test_a_result_of_a_plugin_s_equation_prints_and_draws_without_the_plugin(tmp_path):
    def renamed(text):
        return text.replace(b'"equation": null', b'"equation": "fisher"')

    for name, title in (("report", "Gains"), ("study", "Error against time")):
        rewritten(FIXTURES[0] / f"{name}.tscope", tmp_path / "a.tscope", "body.json", renamed)
        result = ts.load(tmp_path / "a.tscope")
        assert "fisher" in result.model_dump_json() and repr(result)
        assert result.figure(title).axes[0].has_data()


@pytest.mark.parametrize("labels", [{"a": np.nan}, {"a": torch.ones(2)}, {"a": None}, {1: 2}, [1]])
def test_a_bad_label_is_refused_and_leaves_the_old_file(tmp_path, labels):
    report = ts.load(FIXTURES[0] / "report.tscope")
    path = report.save(tmp_path / "a.tscope", labels={"loss": torch.tensor(0.5)})
    with pytest.raises(ts.RequestError, match="each with a finite number or a text"):
        report.save(path, labels=labels)
    assert SavedFile(path).header.labels == {"loss": 0.5}


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        (None, lambda content: content[:-200], "cut short"),
        (None, lambda content: content[:35], "cut short"),
        (None, lambda content: b"", "cut short"),
        (None, lambda content: b"x,u\n0,1\n", "not a result"),
        (None, lambda content: content[:900] + bytes(50) + content[950:], "damaged"),
        (
            "tangentscope.json",
            lambda text: text.replace(b'"format": 1', b'"format": 99'),
            "upgrade",
        ),
        ("tangentscope.json", lambda text: text + b" " * 2**21, "too large"),
        ("body.json", lambda text: text.replace(b'"metrics"', b'"other"'), "damaged .metrics"),
        ("body.json", lambda text: b"[1]", "damaged"),
        (
            "tangentscope.json",
            lambda text: text.replace(b'"format": 1', b'"format": "a"'),
            "damaged .format",
        ),
        ("tangentscope.json", lambda text: text.replace(b"7.0", b"NaN"), "damaged .summary"),
        ("tangentscope.json", lambda text: text.replace(b"Model", rb"\ud800"), "damaged"),
    ],
)
def test_a_bad_file_gets_its_own_message(tmp_path, member, change, cause):
    source, path = FIXTURES[0] / "report.tscope", tmp_path / "bad.tscope"
    if member:
        rewritten(source, path, member, change)
    else:
        path.write_bytes(change(source.read_bytes()))
    with pytest.raises(SavedFileError, match=cause):
        ts.load(path)


def test_a_torch_file_is_foreign_and_a_result_is_no_reference(tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "a.tscope")
    with pytest.raises(SavedFileError, match="not a result"):
        ts.load(tmp_path / "a.tscope")
    with pytest.raises(SavedFileError, match="holds a saved report"):
        ts.audit(model=MODEL, truth=FIXTURES[0] / "report.tscope")
    with pytest.raises(SavedFileError, match="No such file"):
        ts.load(tmp_path / "b.tscope")
