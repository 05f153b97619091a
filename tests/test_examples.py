"""Each example, run small: as it is today, and as the release had it."""

import ast
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from scripts import python, script
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tangentscope as ts

EXAMPLES = Path(__file__).parent.parent / "examples"
RELEASED = Path(__file__).parent / "fixtures/released-9ef6b3c"
# A released example that differs from today's only has to run, so it is given the least work.
LEAST = {
    "external_program.py": ("--states", 1, "--steps", 2, "--no-gradients"),
    "fno_2d.py": ("--steps", 10, "--states", 1),
    "fno_burgers.py": ("--steps", 5),
    "fno_darcy.py": ("--steps", 5, "--inputs", 1),
    "mesh_with_a_hole.py": ("--steps", 5, "--inputs", 1),
    "numpy_black_box.py": (),
    "own_solver.py": ("--steps", 20),
    "repair_fno.py": ("--steps", 8, "--minutes", 0.005, "--seeds", 1, "--run", 1),
    "walls_and_history.py": ("--steps", 10, "--states", 1),
}
CHANGED = [
    path.name
    for path in sorted(RELEASED.glob("*.py"))
    if path.read_bytes() != (EXAMPLES / path.name).read_bytes()
]


def scalars(out):
    return ast.literal_eval(re.search(r"^\{'tangent_error.*", out, re.M)[0])


def test_the_tangent_error_is_logged_beside_the_loss(tmp_path):
    example = EXAMPLES / "own_solver.py"
    out = script(example, "--steps", 200, cwd=tmp_path)
    logged = EventAccumulator(str(tmp_path / "runs")).Reload()
    errors = [event.value for event in logged.Scalars("audit/tangent_error")]
    assert len(logged.Scalars("loss")) == 200
    assert len(errors) == 5
    assert errors[-1] < errors[0] / 2
    assert f"tangent error is {errors[-1]:.1%}" in out


def test_the_equation_example_as_a_script_and_as_a_plugin(tmp_path):
    example = EXAMPLES / "new_equation.py"
    out = script(example, "--steps", 20, cwd=tmp_path)
    assert float(re.search(r"closed form by (\S+)", out)[1]) < 1e-6
    command = ("-m", "tangentscope", "audit", "fisher", "--plugin", "new_equation")
    assert "on fisher" in python(*command, cwd=example.parent)


def test_the_numpy_example_finds_the_upwind_scheme_s_diffusion(tmp_path):
    example = EXAMPLES / "numpy_black_box.py"
    out = script(example, cwd=tmp_path)
    k, courant = np.arange(1, 17), 0.8 * 0.5 / 200 * 128
    gains = np.abs(1 - courant * (1 - np.exp(-2j * np.pi * k / 128))) ** 200
    expected = np.linalg.norm((1 - gains) / k) / np.linalg.norm(1 / k)
    assert f"Gains are {expected:.1%} off" in out
    assert "finite_differences" in out


def test_the_fno_example_learns_and_is_audited_by_autograd(tmp_path, needs_neuralop):
    example = EXAMPLES / "fno_burgers.py"
    out = script(example, "--steps", 200, cwd=tmp_path)
    rows = {
        tuple(r[:2]): np.array(r[2:], float)
        for r in re.findall(r"(\w+) +(\w+) +([\d.]+)% +([\d.]+)%", out)
    }
    assert rows["burgers", "smooth"] == pytest.approx([0.41, 0.16], abs=0.011)
    map_error, prediction_error = rows["fno", "smooth"]
    assert prediction_error < map_error < 30  # a model that does nothing is over 400% off
    assert "batched_reverse" in out


def test_the_2d_fno_against_a_jax_solver(tmp_path, needs_neuralop):
    example = EXAMPLES / "fno_2d.py"
    out = script(example, "--steps", 50, "--states", 1, cwd=tmp_path)
    assert "differentiated by jax_autodiff" in out
    assert scalars(out)["prediction_error"] < scalars(out)["tangent_error"] < 1
    assert (tmp_path / "fno_2d.png").read_bytes().startswith(b"\x89PNG")


def test_two_channels_with_a_history_between_walls(tmp_path):
    example = EXAMPLES / "walls_and_history.py"
    out = script(example, "--steps", 200, "--states", 1, cwd=tmp_path)
    found = scalars(out)
    assert found["tangent_error"] < 0.6
    assert "phase_error" not in found
    assert np.shape(ast.literal_eval(re.search(r"channel to channel: (.*)", out)[1])) == (2, 2)


def test_the_repaired_fno_has_a_better_jacobian_than_the_plain_one(tmp_path, needs_neuralop):
    example = EXAMPLES / "repair_fno.py"
    small = ("--steps", 40, "--minutes", 0.1, "--seeds", 1, "--run", 2)
    out = script(example, *small, cwd=tmp_path)
    whole = {row[0]: float(row[4]) for row in map(str.split, out.splitlines()[1:])}
    assert whole["repaired"] < whole["plain"]


def test_an_external_program_is_solved_on_a_dask_cluster(tmp_path):
    example = EXAMPLES / "external_program.py"
    out = python(example, "--states", 1, "--steps", 2, "--no-gradients", cwd=tmp_path)
    assert "Model heat against solver" in out

    def in_numpy(u):
        for _ in range(50):
            left, right = np.roll(u, 1), np.roll(u, -1)
            u = u + 1e-3 * (0.05 * 256 * (left - 2 * u + right) - 4 * (right**2 - left**2))
        return u

    report = ts.audit(model=ts.FixedOperator(in_numpy), truth=tmp_path / "burgers.tscope")
    assert report.metrics.tangent_error < 1e-6


def test_an_fno_on_darcy_flow_is_audited_as_a_map(tmp_path, needs_neuralop):
    example = EXAMPLES / "fno_darcy.py"
    out = script(example, "--steps", 60, "--inputs", 2, cwd=tmp_path)
    found = scalars(out)
    assert found["prediction_error"] < found["anomaly_error"] < min(found["tangent_error"], 0.8)
    assert not re.search("step|grow|compounded", out)
    assert (tmp_path / "fno_darcy.png").read_bytes().startswith(b"\x89PNG")


def test_a_network_on_a_mesh_has_an_error_for_each_input(tmp_path):
    example = EXAMPLES / "mesh_with_a_hole.py"
    found = scalars(script(example, "--steps", 150, "--inputs", 2, cwd=tmp_path))
    assert found["tangent_error_f"] < found["tangent_error_a"] == found["tangent_error"]
    assert found["anomaly_error"] < 0.5


def test_the_notebook_goes_from_a_model_to_a_card_a_cure_and_a_figure(tmp_path):
    notebook = nbformat.read(EXAMPLES / "card_cure_and_figure.ipynb", as_version=4)
    NotebookClient(notebook, timeout=None).execute(cwd=tmp_path)
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    assert any("it blows up at step" in each.get("text/plain", "") for each in shown)
    assert sum("image/png" in each for each in shown) == 1
    plain, cured = (ts.load(tmp_path / f"runs/{name}.tscope") for name in ("plain", "stabilized"))
    assert plain.scores.bounded_steps < cured.scores.bounded_steps == 1000
    assert (tmp_path / "cure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", CHANGED)
def test_a_released_example_still_runs(name, tmp_path, request):
    if "fno" in name:
        request.getfixturevalue("needs_neuralop")
    out = script(RELEASED / name, *LEAST[name], cwd=tmp_path)
    assert re.search(r"^Model \w+ (on|against) |whole Jacobian", out, re.M)


def test_the_plates_are_judged_by_their_flux(tmp_path):
    example = EXAMPLES / "plates_with_a_moving_hole.py"
    out = script(example, "--steps", 200, "--plates", 8, cwd=tmp_path)
    assert "8 cases with their own points" in out
    assert float(re.search(r"correlation\s+(\S+)\.\s", out)[1]) > 0.5
    assert (tmp_path / "plates.png").exists()


def test_long_work_shows_a_bar_in_a_notebook_without_widgets():
    code = """
import sys, time
sys.modules["ipywidgets"] = None
from tangentscope import progress
progress.BAR_AFTER = 0.01
with progress.progress("assess", logged=False) as update:
    for done in (1, 2):
        time.sleep(0.15)
        update(done, 4)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook).execute()
    shown = "".join(out.text for out in notebook.cells[0].outputs)
    assert re.search(r"\rassess  50%\|.*\| \d\d:\d\d left", shown)
    assert "Warning" not in shown
