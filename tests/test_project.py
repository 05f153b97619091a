"""The examples, the wheel and the docs' links."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_the_numpy_example(tmp_path):
    out = python(ROOT / "examples" / "numpy_black_box.py", cwd=tmp_path)
    assert "finite_differences" in out
    assert "Gains are" in out


def test_the_equation_example_as_a_script_and_as_a_plugin(tmp_path):
    out = python(ROOT / "examples" / "new_equation.py", "--steps", 20, cwd=tmp_path)
    assert float(re.search(r"closed form by (\S+)", out)[1]) < 1e-6
    command = ("-m", "tangentscope", "audit", "fisher", "--plugin", "new_equation")
    assert "on fisher" in python(*command, cwd=ROOT / "examples")


def test_the_fno_example(tmp_path):
    if not (find_spec("neuralop") or os.environ.get("NO_SKIPS")):
        pytest.skip("needs the fno extra: `pip install -e '.[fno]'`")
    out = python(ROOT / "examples" / "fno_burgers.py", "--steps", 60, cwd=tmp_path)
    assert float(re.search(r"fno\s+smooth\s+([\d.]+)%", out)[1]) < 60
    assert "batched_reverse" in out


def test_the_wheel_holds_every_file_and_audits_from_another_folder(tmp_path):
    source = tmp_path / "source"
    skipped = (".*", "build", "dist", "tests", "docs", "examples", "benchmarks", "*.egg-info")
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns("__pycache__", *skipped))
    shipped = {
        f"tangentscope/{path.relative_to(source).as_posix()}"
        for suffix in ("py", "safetensors", "html", "typed")
        for path in source.rglob(f"*.{suffix}")
        if suffix != "html" or path.parent.name == "templates"
    }
    python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert shipped <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    script = "import tangentscope as t; print(t.__file__, t.audit('burgers').findings[0].code)"
    origin, verdict = python("-c", script, cwd=tmp_path / "site").split()
    assert (Path(origin).parent.parent.name, verdict) == ("site", "operator_matches")


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
