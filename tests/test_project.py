"""The wheel and the docs' links."""

import re
import shutil
import zipfile
from pathlib import Path

from scripts import python

ROOT = Path(__file__).parent.parent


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
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
