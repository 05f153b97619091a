import csv
from xml.etree import ElementTree

import numpy as np
import pytest

import tangentscope
from tangentscope.cli.main import main
from tangentscope.paper import claims, figures
from tangentscope.paper.experiments import Experiments
from tangentscope.paper.figures import FIGURES


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def measurements():
    """The figures and the claims share them, here with two prompts and two queries."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PROMPTS", "QUERIES"):
            patch.setattr(f"tangentscope.paper.experiments.{name}", 2)
        yield Experiments()


@pytest.mark.parametrize("name", [*map(str, range(1, 20)), *(f"E{k}" for k in range(1, 6))])
def test_a_figure_has_finite_numbers(measurements, name):
    rows = csv.DictReader(FIGURES[name](measurements).table().to_csv().splitlines())
    values = [float(row["value"]) for row in rows if row["value"]]
    assert len(values) >= 4
    assert np.isfinite(values).all()


def test_three_figures_and_the_claims_in_the_docs(
    measurements, tmp_path, pytestconfig, monkeypatch
):
    drawn = {"04": FIGURES["4"], "05": FIGURES["5"], "E2": FIGURES["E2"]}
    monkeypatch.setattr(figures, "FIGURES", {name.lstrip("0"): drawn[name] for name in drawn})
    monkeypatch.setattr("tangentscope.paper.experiments.Experiments", lambda *_: measurements)
    assert main(["reproduce", "--out", str(tmp_path)]) == 0
    for name in drawn:
        assert (tmp_path / f"figure-{name}.png").read_bytes().startswith(b"\x89PNG")
        assert ElementTree.parse(tmp_path / f"figure-{name}.svg").getroot().tag.endswith("svg")
        assert len(table(tmp_path / f"figure-{name}.csv")) >= 4
    # Figure 4's true map is a shift by c T = 0.4: each mode's block is a rotation.
    rows = table(tmp_path / "figure-04.csv")
    true = np.array([r["value"] for r in rows if "A_true" in r["panel"]], dtype=float).reshape(
        32, 32
    )
    angles = 2 * np.pi * 0.4 * np.arange(1, 17)
    assert np.diag(true) == pytest.approx(np.cos(angles).repeat(2), abs=1e-9)
    assert np.diag(true, -1)[::2] == pytest.approx(np.sin(angles), abs=1e-9)
    learned = np.array([r["value"] for r in rows if "ICON" in r["panel"]], dtype=float)
    assert np.linalg.norm(learned - true.ravel()) < 0.03 * np.linalg.norm(true)
    html = (tmp_path / "report.html").read_text()
    assert (html.count('src="data:image/png'), "http:" in html, "https:" in html) == (3, 0, 0)

    documented = (pytestconfig.rootpath / "docs/method/results.md").read_text().splitlines()
    for claim in table(tmp_path / "claims.csv"):
        [line] = [line for line in documented if line.startswith(f"| {claim['claim']} |")]
        assert claim["verdict"] in line.rsplit("|", 2)[1]


def test_one_figure_with_a_swapped_model(tmp_path):
    command = ["reproduce", "--out", str(tmp_path), "--figure", "4", "--model", "advection-8modes"]
    assert main(command) == 0
    assert {path.stem for path in tmp_path.iterdir()} == {"figure-04"}
    learned = [r["value"] for r in table(tmp_path / "figure-04.csv") if "ICON" in r["panel"]]
    expected = tangentscope.audit("advection", model="advection-8modes").map.model
    assert np.array(learned, dtype=float) == pytest.approx(np.ravel(expected))


def test_a_claim_that_fails_is_reported_as_failing():
    swapped = Experiments({"advection": "advection-8modes"})
    assert [claim.verdict for claim in claims._advection(swapped)] == ["fails", "holds", "fails"]
