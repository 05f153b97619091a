"""Tables for papers, from Python and from the command line."""

import csv
import io

import pandas as pd
import pytest
from saved_runs import ODD_NAME, SAVED, save_bad_files, save_epoch

import tangentscope as ts
from tangentscope.diagnostics.escapes import latex_number, latex_text

IN_LATEX = (
    r"=1+1 \textless{}img src=x onerror=alert(1)\textgreater{} 5\% \& "
    r"\$\$\textbackslash{}input\{x\}\$\$ $\eta$\_2"
)


def test_a_folder_s_table_is_the_same_from_python_and_from_the_command(run, tmp_path):
    save_epoch(tmp_path, "fno", 1, 0.123456789)
    save_epoch(tmp_path, "fno", 2, 2.5e-7, "good")
    causes = save_bad_files(tmp_path)
    with pytest.warns(UserWarning, match="tscope") as warned:
        frame = ts.compare(tmp_path)
    code, printed, said = run("table .")
    assert (code, len(warned)) == (0, 4) and all(cause in said for cause in causes.values())
    assert printed == frame.to_csv(lineterminator="\n")
    assert [*pd.read_csv(io.StringIO(printed)).gradient_error] == [0.123456789, 2.5e-7]
    assert run("table . --columns model,statistics,gradient_error --out t.tex")[0] == 0
    assert (tmp_path / "t.tex").read_text().splitlines() == [
        r"\begin{tabular}{lrrl}",
        r"\toprule",
        r"model & statistics & gradient\_error & rules \\",
        r"\midrule",
        r"fno & -- & $0.123$ & older \\",
        r"fno & -- & $2.50 \times 10^{-7}$ & older \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_names_stay_text_in_spreadsheets_and_in_latex(run, tmp_path):
    card = ts.load(SAVED / "card.tscope")
    card.save(tmp_path / "a.tscope", labels={"name": ODD_NAME, "@by": "\r-me", "forecast": "good"})
    (row,) = csv.DictReader(io.StringIO(run("table .")[1]))
    assert (row["model"], row["'@by"]) == (f"'{ODD_NAME}", "'\n-me")
    assert (row["forecast"], row["label_forecast"]) == ("fair", "good")
    assert f"\n{IN_LATEX} & older & fair & " in run("table . --latex")[1]

    frame = ts.compare({ODD_NAME: card, "b": card}).sort_index()[["gradients", "gradient_error"]]
    assert frame.to_csv().splitlines()[1].startswith(f"'{ODD_NAME},poor,0.95241423")
    assert frame.to_latex().splitlines()[2:5] == [
        r"model & gradients & gradient\_error \\",
        r"\midrule",
        rf"{IN_LATEX} & poor & $0.952$ \\",
    ]
    own = frame.T.to_latex(escape=False, float_format="%.1f", columns=[ODD_NAME])
    assert ODD_NAME in own and r"gradient_error & 1.0 \\" in own
    assert "& 95\\%" in frame.to_latex(formatters={"gradient_error": lambda v: rf"{100 * v:.0f}\%"})
    assert frame.index[0] == ODD_NAME


def test_latex_sets_each_text_and_number_as_it_is():
    assert latex_text("[a]*--b\n\n~^#") == r"{[}a{]}{*}-{}-b  \textasciitilde{}\textasciicircum{}\#"
    numbers = (1000.0, -0.5, 123.4, 12345.6, float("inf"))
    wanted = ["$1000$", "$-0.500$", "$123$", r"$1.23 \times 10^{4}$", r"$\infty$"]
    assert [*map(latex_number, numbers)] == wanted


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("table none", "none is no folder"),
        ("view none", "none is no folder"),
        ("table .", "holds no .tscope file"),
        (f"table {SAVED} --columns loss", "no column 'loss'; choose from model"),
    ],
)
def test_a_wrong_folder_or_column_is_named(run, command, cause):
    code, _, said = run(command)
    assert (code, cause in said) == (2, True)
