"""The wheel and the manual."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
from scripts import python

import tangentscope as ts
from tangentscope.backend.app import create_app

ROOT = Path(__file__).resolve().parent.parent
MANUAL = [page for page in ROOT.glob("docs/**/*.md") if page.parent.name != "generated"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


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


def anchors_of(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / (target or page.name)).resolve(), anchor


def test_the_manual_s_links_lead_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links_of(ROOT / "README.md")}
    pages = {page for page in MANUAL if page.name != "index.md"}
    assert pages - linked == set()


def test_the_manual_names_every_route():
    page = (ROOT / "docs/reference/rest.md").read_text()
    missing = [route for route in create_app().openapi()["paths"] if f"{route}`" not in page]
    assert missing == []


def test_the_tutorial_finds_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "tutorial"}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S):
        exec(code, names)
    assert names["report"].metrics.anomaly_error == pytest.approx(0.01, abs=0.005)
    assert names["report"].metrics.tangent_error == pytest.approx(0.19, abs=0.05)
    assert ts.load("runs/plain.tscope").grades["stability"] == "poor"
    assert ts.load("runs/stabilized.tscope").scalars()["bounded_steps"] == 1000
