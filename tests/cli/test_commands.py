import csv
import io
import json
import re
import socket
import sys

import h5py
import numpy as np
import pytest

import tangentscope
from tangentscope.cli.main import main
from tangentscope.models.header import read_header


def test_audit_as_a_summary_and_as_json(run):
    report = tangentscope.audit("burgers", c=0.01, max_mode=20)
    assert json.loads(run("audit burgers --c 0.01 --max-mode=20 --json")[1]) == report.to_dict()
    code, out, _ = run("audit burgers --c 0.01")
    assert (code, f"{report.metrics.map_error:.1%}" in out) == (0, True)
    reply = json.loads(run("audit elliptic --z -0.5,0.3 --layers 2 --json")[1])
    assert reply["encoder"]["z_estimate"] == pytest.approx([-0.5, 0.3])


def test_the_gate_and_the_html_report(run, tmp_path):
    assert run("audit burgers --fail-over map_error=0.05")[0] == 0
    code, _, err = run("audit burgers --corruption 1 --fail-over map_error=0.05 --html out.html")
    assert (code, "Gate failed: map_error" in err) == (1, True)
    assert "The prompt is corrupted" in (tmp_path / "out.html").read_text()


def test_a_model_from_code(run):
    out = run("audit advection --model mine=puppet:make --json")[1]
    assert json.loads(out)["model"]["name"] == "mine"


def test_a_base_is_sliced_from_an_hdf5_file_past_the_upload_limit(run, tmp_path):
    wave = np.sin(2 * np.pi * np.arange(200) / 200)
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("tensor", (100_000, 10, 200), "f8", chunks=(1, 1, 200))[7, 2] = wave
    out = run("audit burgers --base large.h5 --sample 7 --frame 2 --json")[1]
    assert json.loads(out)["base"] == pytest.approx(wave[::2])


def test_evaluate_and_study(run):
    out = run("evaluate advection --prompts 1 --queries 1")[1]
    assert all(text in out for text in ("0.625", "6.04%", "protocols"))
    rows = list(
        csv.DictReader(run("study demos burgers --values 1,5 --contexts 1")[1].splitlines())
    )
    assert float(rows[1]["map_error"]) == tangentscope.audit("burgers").metrics.map_error


def test_a_trained_model_is_listed_audited_and_not_overwritten(run, home):
    command = "train advection --name mine --steps 2 --operators 4 --bandwidth 8 --no-compile"
    code, _, err = run(command + " --corruption 0.5")
    assert (code, err.index("Expected training time") < err.index("loss")) == (0, True)
    header = read_header(home / "models" / "mine.safetensors")
    assert (header.task.bandwidth, header.training["recipe"]["corruption"]) == (8, 0.5)
    assert "mine" in run("models")[1]
    assert tangentscope.audit("advection", model="mine").request.bandwidth == 8
    assert "--force" in run(command)[2]


def test_an_imported_flax_model_is_the_same_model(run, fixtures):
    file = fixtures / "flax_icon_tiny.msgpack"
    assert run(f"models import {file} --equation burgers --name theirs")[0] == 0
    assert (
        tangentscope.audit("burgers", model="theirs").map
        == tangentscope.audit("burgers", model=file).map
    )
    assert "up to 5 demos" in run("audit burgers --model theirs --demos 6")[2]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("audit heat", "choose from"),
        ("audit burgers --c nan", "finite"),
        ("audit burgers --viscosity 1", "unknown field"),
        ("audit burgers --base missing.csv", "missing.csv"),
        ("audit burgers --fail-over speed=1", "map_error"),
        ("audit burgers --model a=nowhere:make", "cannot import"),
        ("train burgers --preset huge", "compact"),
        ("train burgers --name ../x", "letters"),
        ("models import missing.msgpack --equation burgers --name x", "cannot read"),
        ("reproduce --figure 20", "1 to 19"),
        ("reproduce --model burgers=advection", "needs a model of burgers"),
        ("worker", "--redis"),
        ("serve --redis localhost", "redis://"),
    ],
)
def test_bad_input_is_one_line(run, command, cause):
    code, out, err = run(command)
    assert (code, out, len(err.splitlines()), cause in err) == (2, "", 1, True), err


@pytest.mark.parametrize(
    ("command", "own", "foreign"),
    [
        ("audit", "--layers", "--steps"),
        ("lyapunov", "--spin-up", "--bases"),
        ("study", "--bases", "--rate"),
    ],
)
def test_the_help_lists_every_field_of_the_request_once(run, command, own, foreign):
    listed = re.findall(r"^  (--[\w-]+)", run(f"{command} --help")[1], re.M)
    fields = tangentscope.AuditRequest.model_fields.keys() - {
        "equation",
        "prompt",
        "notes",
        "assumed",
    }
    expected = {f"--{name.replace('_', '-')}" for name in fields} | {own, "--nu", "--variable"}
    assert (expected - set(listed), foreign in listed) == (set(), False)
    assert len(listed) == len(set(listed))


def test_a_port_in_use_is_one_line(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "try another --port" in run(f"--port {taken.getsockname()[1]}")[2]


def test_a_report_prints_on_a_cp1252_console(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["audit", "allen_cahn"]) == 0
    assert rb"\u03b7 = 0.05" in console.buffer.getvalue()
