"""The routes of saved results, as `tangentscope view` serves them."""

import os
import shutil
import tracemalloc

import pytest
from fastapi.testclient import TestClient
from saved_runs import SAVED, rewritten, save_bad_files, save_epoch

import tangentscope as ts
from tangentscope.backend.app import create_viewer
from tangentscope.backend.settings import Settings
from tangentscope.backend.shelf import Shelf
from tangentscope.formats.folder import MAX_DROPPED_BYTES, Folder
from tangentscope.formats.tscope import SavedFile


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs"


@pytest.fixture
def http(runs, tmp_path):
    app = create_viewer(Settings(token="key"), Shelf(tmp_path / "dropped", Folder(runs)))
    return TestClient(app, "http://localhost", headers={"Authorization": "Bearer key"})


def column(http, name, **query):
    return [row.get(name) for row in http.get("/results", params=query).json()["rows"]]


def test_bad_files_and_a_reference_hide_no_result(http, runs):
    causes = save_bad_files(runs)
    shutil.copytree(SAVED, runs / "old")
    shutil.copy(SAVED / "card.tscope", runs / os.fsdecode(b"caf\xe9.tscope"))
    (runs / "._card.tscope").write_text("what macOS leaves beside a file")
    os.mkfifo(runs / "pipe.tscope")
    listing = http.get("/results").json()
    assert [row["kind"] for row in listing["rows"]] == ["card", "card", "report", "study"]
    assert listing["references"] == ["old/reference-large.tscope", "old/reference.tscope"]
    assert listing["problems"].keys() == causes.keys()
    assert all(listing["problems"][name].startswith(cause) for name, cause in causes.items())
    for row in listing["rows"]:
        assert http.get("/results/content", params={"file": row["file"]}).is_success
    card = http.get("/results/content?file=old/card.tscope").json()["result"]
    assert card["grades"] == ts.load(SAVED / "card.tscope").grades


def test_the_list_follows_the_folder(http, runs):
    assert column(http, "epoch") == []
    first = save_epoch(runs, "fno", 1, 0.5)
    save_epoch(runs, "fno", 2, 0.4)
    assert column(http, "gradient_error") == [0.5, 0.4]
    save_epoch(runs, "fno", 2, 0.3)
    first.unlink()
    assert column(http, "gradient_error") == [0.3]


def test_a_request_reads_nothing_outside_the_folder(http, runs, tmp_path):
    outside = save_epoch(tmp_path / "runs-of-others", "secret", 1, 0.5)
    (runs / "file.tscope").symlink_to(outside)
    (runs / "folder").symlink_to(outside.parent)
    (runs / "best.tscope").symlink_to(save_epoch(runs, "fno", 1, 0.5))
    (runs / "loop").symlink_to(runs)
    listing = http.get("/results").json()
    assert [row["file"] for row in listing["rows"]] == ["best.tscope", "fno-epoch-0001.tscope"]
    assert [*listing["problems"]] == ["file.tscope", "folder"]
    climbing = f"../runs-of-others/{outside.name}"
    for name in (outside, climbing, f"(dropped)/{climbing}", f"folder/{outside.name}", "\0"):
        for method, route in (("GET", "/results/content"), ("DELETE", "/results")):
            assert http.request(method, route, params={"file": str(name)}).status_code == 404
    assert "out of the folder" in http.get("/results/content?file=file.tscope").json()["detail"]
    assert http.delete("/results?file=best.tscope").status_code == 422


def test_every_route_needs_the_token_and_refuses_other_sites(http):
    routes = [("GET", f"/results{end}") for end in ("", "/csv", "/latex", "/content?file=a")]
    for method, route in [*routes, ("POST", "/results"), ("DELETE", "/results?file=a")]:
        assert http.request(method, route, headers={"Authorization": ""}).status_code == 401
        foreign = {"Sec-Fetch-Site": "cross-site"}
        assert http.request(method, route, headers=foreign).status_code == 403


def test_dropped_files_keep_each_other_and_leave_the_folder_alone(http, runs, tmp_path):
    def drop(name, path):
        return http.post("/results", files={"file": (name, path.read_bytes())}).json()

    card, report = SAVED / "card.tscope", SAVED / "report.tscope"
    added = [drop("../a.tscope", each)["file"] for each in (card, report, card)]
    assert added == ["(dropped)/a.tscope", "(dropped)/a (2).tscope", "(dropped)/a.tscope"]
    assert http.delete("/results", params={"file": added[0]}).status_code == 204
    assert column(http, "kind") == ["report"]
    assert "holds a reference" in drop("r.tscope", SAVED / "reference.tscope")["detail"]
    rewritten(card, tmp_path / "bad.tscope", "body.json", lambda _: b"{}")
    assert "b.tscope is damaged" in drop("b.tscope", tmp_path / "bad.tscope")["detail"]
    for name, cause in save_bad_files(tmp_path).items():
        assert drop(name, tmp_path / name)["detail"].startswith(cause)
    declared = {"Content-Length": str(2 * MAX_DROPPED_BYTES)}
    assert "too large" in http.post("/results", headers=declared).json()["detail"]
    assert ([*runs.iterdir()], len(column(http, "kind"))) == ([], 1)


def test_a_small_file_that_unpacks_to_millions_of_values_is_refused_unparsed(http, runs):
    rewritten(SAVED / "card.tscope", runs / "a.tscope", "body.json", lambda _: b"[]," * 2**24)
    tracemalloc.start()
    dropped = http.post("/results", files={"file": ("a.tscope", (runs / "a.tscope").read_bytes())})
    opened = http.get("/results/content?file=a.tscope")
    with pytest.raises(ts.SavedFileError, match="too large"):
        ts.load(runs / "a.tscope")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26
    for reply in (dropped, opened):
        assert "a.tscope is too large" in reply.json()["detail"]


def test_a_real_result_that_just_fits_in_bytes_has_not_too_many_values():
    file = SavedFile(SAVED / "card.tscope")
    text = file.body_text()
    assert file.body_text(max_bytes=len(text)) == text


def test_rows_sort_by_grade_and_by_number_with_the_unmeasured_last(http, runs):
    save_epoch(runs, "run-10", 9, 0.2, "fair")
    save_epoch(runs, "run-10", 10, 0.01, "good")
    save_epoch(runs, "run-9", 1, 0.9, "poor")
    save_epoch(runs / "seed-2", "run-9", 0, None, None)
    assert column(http, "epoch") == [0, 1, 9, 10]
    assert column(http, "gradients", sort="gradients") == ["good", "fair", "poor", None]
    assert column(http, "epoch", sort="gradient_error", descending=True) == [1, 9, 10, 0]
    assert column(http, "epoch", latest=True) == [0, 1, 10]
    assert column(http, "epoch", find="RUN-9 seed") == [0]
    assert "choose from model, kind, epoch, step" in http.get("/results?sort=x").json()["detail"]
    table = http.get("/results/csv?columns=model,gradient_error&latest=true&sort=gradients").text
    assert table.splitlines() == [
        "model,gradient_error,rules",
        "run-10,0.01,older",
        "run-9,0.9,older",
        "run-9,,older",
    ]
