import json

import numpy as np
import pandas as pd
import pytest

from tangentscope import StateError, read_runs
from tangentscope.errors import AmbiguousStateError

X = np.arange(50) / 50


def lines(template, *columns):
    return "".join(template.format(*row) for row in zip(*columns, strict=True))


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ", ", ";"])
@pytest.mark.parametrize("header", ["", "x u", "a wave, saved on 2024-01-02"])
def test_savetxt(write, reads, wave, delimiter, header):
    u = wave(X)
    for array in (u, u[None], np.c_[X, u], np.stack([X, u])):
        reads(write.txt(array, delimiter=delimiter, header=header), wave, 50)


@pytest.mark.parametrize("function", [np.sin, np.cos, lambda angle: np.sin(angle + 0.3)])
@pytest.mark.parametrize("index", [False, True])
def test_pandas(reads, function, index):
    def state(x):
        return function(2 * np.pi * x)

    u = state(X)
    named = pd.DataFrame({"x": X, "u": u})
    for frame in (
        named,
        named.reset_index(names="Unnamed: 0"),
        named.sample(frac=1, random_state=0),
        named[["u", "x"]],
        pd.DataFrame(np.c_[X, u]),
        pd.DataFrame(np.stack([u, 2 * u, -u, u, 3 * u])),
        pd.Series(u),
    ):
        reads(frame.to_csv(index=index), state, 50)
    reads(named.to_csv(index=index, header=False), state, 50)
    reads(pd.Series(u, index=X).to_csv(), state, 50)


LABELS_ACROSS = {"numbered": None, "x": X, "named": [f"u{j}" for j in range(50)]}


@pytest.mark.parametrize("height", [1, 2, 3, 7])
@pytest.mark.parametrize("across", LABELS_ACROSS)
@pytest.mark.parametrize("index_name", [None, "t", "sample"])
def test_a_row_s_label_is_not_its_first_point(reads, wave, height, across, index_name):
    index = pd.Index(0.5 + np.arange(height) / 10, name=index_name)
    states = [wave(X) + row for row in range(height)]
    text = pd.DataFrame(states, index=index, columns=LABELS_ACROSS[across]).to_csv()
    reads(text, wave, 50)
    reads(text, lambda x: wave(x) + height - 1, 50, frame=height - 1)


def test_untidy_wide_tables(reads, refuses, wave):
    index = pd.Index([0.5], name="t")
    named = pd.DataFrame([wave(X)], index=index, columns=LABELS_ACROSS["named"])
    reads(named.sort_index(axis=1).to_csv(), wave, 50)
    reads(named.to_csv().replace("\n", "\ns" + 50 * ",m" + "\n", 1), wave, 50)
    reads(named.set_axis([f"x={2 * x - 1:.2f}" for x in X], axis=1).to_csv(), wave, 50)
    reads(pd.DataFrame([wave(X)], columns=X).to_csv(lineterminator=",\n"), wave, 50)
    refuses(named.to_csv().replace(",u0,", ",,"), "column 2 has no heading")


def test_a_label_may_follow_the_points(reads, wave):
    frame = pd.DataFrame([wave(X)], columns=LABELS_ACROSS["named"]).assign(nu=0.02)
    assert "column 51 for labels" in reads(frame.to_csv(index=False), wave, 50)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_pivot_table_gives_its_positions_along_either_axis(reads, wave, transposed):
    centres, times = X + 0.01, np.arange(6) / 10
    frame = pd.DataFrame([wave(centres) + t for t in times], index=times, columns=centres)
    text = (frame.T if transposed else frame).to_csv()
    layout = "x time" if transposed else None
    notes = reads(text, lambda x: wave(x + 0.01) + 0.2, 50, frame=2, layout=layout)
    assert ("'column 1'" if transposed else "'header'") in notes


def test_a_few_frames_under_their_times_are_chosen_by_name(reads, wave):
    text = pd.DataFrame({0.25: -wave(X), 0.5: wave(X)}, index=X).to_csv()
    reads(text, wave, 50, variable="0.5")


def test_a_first_row_that_has_lost_its_position_is_no_header(refuses, wave):
    rows = np.c_[X, np.outer(wave(X), [1, 0.5, 0.2, 0.1])]
    refuses(lines("{},{},{},{},{}\n", *rows.T).removeprefix("0.0"), "row 1, column 1")


@pytest.mark.parametrize("key", ["t", "sample"])
@pytest.mark.parametrize("kept", [["x", "u"], ["u"]])
@pytest.mark.parametrize("count", [3, 40])
def test_stacked_states_are_not_joined_into_one(reads, wave, key, kept, count):
    states = pd.concat(pd.DataFrame({key: k, "x": X, "u": wave(X) + k}) for k in range(count))
    text = states[[key, *kept]].to_csv(index=False)
    reads(text, wave, 50)
    reads(text, lambda x: wave(x) + 2, 50, **{"frame" if key == "t" else key: 2})


def test_stacked_frames_outside_a_table_are_refused(write, refuses, wave):
    refuses(write.npz(t=np.repeat([0, 0.5], 50), u=np.tile(wave(X), 2)), "2 frames end to end")


def test_json_keyed_by_position(reads, refuses, wave):
    series = pd.Series(wave(X), index=X + 0.01, name="u")
    reads(series.to_json(), wave, 50)
    reads(series.to_frame().to_json(), wave, 50)
    refuses(series.mask(series.index > 0.5).to_json(), "NaN or missing at index 25")


def test_positions_may_come_second(write, reads, wave):
    reads(write.txt(np.c_[wave(X), X]), wave, 50)


def test_a_column_called_x_may_be_the_state(write, refuses, wave):
    data = write.txt(np.c_[wave(X), wave(X) / 2], header="x y")
    assert refuses(data, "several", AmbiguousStateError).choices == ["x", "y"]


def test_matlab_zero_and_one_are_data(reads):
    x = np.linspace(0, 1, 101)
    sine, cosine = np.sin(2 * np.pi * x), np.cos(2 * np.pi * x)
    reads(lines("{:.15g},{:.15g}\n", x, cosine), lambda x: np.cos(2 * np.pi * x), 100, regrid=True)
    reads(lines("{:.15g}\n", sine), lambda x: np.sin(2 * np.pi * x), 100, regrid=True)
    reads(lines("{:.15g},", sine)[:-1], lambda x: np.sin(2 * np.pi * x), 100, regrid=True)


def test_comsol(reads, wave):
    nodes = np.linspace(0, 1, 201) ** 1.3
    x = np.random.default_rng(0).permutation(np.r_[nodes, nodes[5::7]])
    top = "% Model:  wave.mph\n% Date:  Jan 2 2024, 10:00\n% Nodes:  229\n"
    body = lines("{:<25.17g}{:<25.17g}\n", x, wave(x))
    notes = reads(f"{top}% x        Dependent variable u (1)\n{body}", wave, atol=1e-5, regrid=True)
    assert "'Dependent variable u (1)'" in notes
    body = lines("{} {} {}\n", x, 0 * x, wave(x))
    reads(f"{top}% X   u (1) @ t=0 u (1) @ t=0.5\n{body}", wave, atol=1e-5, regrid=True, frame=1)


@pytest.mark.parametrize(
    ("top", "row", "encoding"),
    [
        ("x;u\r\n", "{};{}\r\n", "utf-8-sig"),
        ("sep=;\r\nMessung 3;;;\r\n;;;\r\nx;u;;\r\n", "{};{};;\r\n", "utf-8"),
        ("x\tu\r\n", "{}\t{}\r\n", "utf-16"),
        ("x\tu\r\n", "{}\t{}\r\n", "utf-16-le"),
        ("", "{} {}\n", "utf-16-be"),
        ("Weg;Höhe\r\nµm;m\r\n", "{};{}\r\n", "cp1252"),
        ("x,u\n", '"{}","{}"\n', "utf-8"),
        ("", "{} {}\r", "utf-8"),
        ("", "{1}\r\n", "utf-8"),
        ("u\n", "{1}\n", "utf-8"),
    ],
)
def test_excel_with_decimal_commas(reads, wave, top, row, encoding):
    x, u = ([f"{value:.12g}".replace(".", ",") for value in column] for column in (X, wave(X)))
    assert "decimal" in reads((top + lines(row, x, u)).encode(encoding), wave, 50)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32"])
def test_typeset_minus_signs_are_not_taken_for_another_encoding(reads, wave, encoding):
    reads(lines("{:.12e}\n", wave(X)).replace("-", "−").encode(encoding), wave, 50)


def test_commas_between_digits(reads):
    reads("0,25\n0,5\n1,25\n0,75\n", lambda _: [0.25, 0.5, 1.25, 0.75], 4)
    reads("0,25\n1,50\n2,75\n3,40\n", lambda _: [25, 50, 75, 40], 4)


def test_xlsx(write, reads, refuses, wave):
    rows = [["Run 3"], [], [None, "x", "u"], *([None, x, wave(x)] for x in X)]
    reads(write.xlsx(data=rows, about=[["A note"]]), wave, 50)
    two = write.xlsx(first=[[1], [2], [3], [1.5]], second=rows)
    error = refuses(two, "several", AmbiguousStateError)
    assert error.choices == ["first/column 1", "second/u"]
    reads(two, wave, 50, variable="second/u")
    reads(two, wave, 50, variable="second")
    refuses(write.xlsx(data=[["x", "u"], *([x, "=SIN(A2)"] for x in X)]), "row 2, column 2")


def test_several_columns_are_listed(reads, refuses, wave):
    text = pd.DataFrame({"x": X, "u": -wave(X), "v (m/s)": wave(X), "case": "a"}).to_csv()
    error = refuses(text, "'u', 'v", AmbiguousStateError)
    assert error.option == "variable"
    assert error.choices == ["u", "v (m/s)"]
    reads(text, wave, 50, variable="v (m/s)")
    refuses(text, "no variable 'w'; it holds", variable="w")


def test_trajectories_in_text(write, reads, wave):
    frames = np.stack([wave(X - 0.03 * step) for step in range(6)])

    def third(x):
        return wave(x - 0.06)

    reads(write.txt(frames), third, 50, frame=2, layout="time x")
    reads(write.txt(np.c_[X, frames.T]), third, 50, frame=2, variable="table:axis=0:first=x")
    long = pd.DataFrame({"t": np.repeat(range(6), 50), "x": np.tile(X, 6), "u": frames.ravel()})
    reads(long.to_csv(index=False), third, 50, frame=2)


RUNS = pd.concat(
    pd.DataFrame({"sample": run, "t": frame / 10, "x": X, "u": np.sin(X + run + frame)})
    for run in range(2)
    for frame in range(4)
)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        *((RUNS.assign(**{name: None}), f"the column '{name}' is empty") for name in RUNS),
        (RUNS.drop(columns="u"), "only the labels 'sample', 't', 'x', and no column of values"),
        (RUNS.drop(columns="t"), "give a table a column called t"),
        (RUNS.drop(columns="sample"), "appears with different values.*column called sample or t"),
    ],
)
def test_a_long_table_of_runs_names_the_column_that_it_lacks(table, cause):
    with pytest.raises(StateError, match=cause):
        read_runs(table.to_csv(index=False).encode())


def test_an_empty_column_of_comments_is_passed_over(write):
    table = RUNS.assign(comment=None)
    for data in (table.to_csv(index=False).encode(), write.xlsx(runs=[table, *RUNS.to_numpy()])):
        np.testing.assert_allclose(read_runs(data), RUNS.u.to_numpy().reshape(2, 4, 50), atol=1e-14)
    with pytest.raises(StateError, match="the column 'u' is empty"):
        read_runs(write.xlsx(runs=[RUNS, *RUNS.to_numpy()[:, :3]]))


def test_labelled_rows_and_printed_arrays(reads, wave):
    reads(f"x{lines(',{}', X)}\nu{lines(',{}', wave(X))}\n", wave, 50)
    reads(str(wave(X)), wave, 50, atol=1e-7)


def test_pandas_rows_with_labels(reads, wave):
    reads(pd.DataFrame([X, wave(X)], index=["x", "u"]).to_csv(), wave, 50)


def test_a_capital_t_may_be_a_temperature(write, reads, wave):
    reads(pd.DataFrame({"x": X, "T": wave(X)}).to_csv(), wave, 50)
    reads(write.npz(x=X, T=wave(X)), wave, 50)


def test_pasted_text(reads):
    for text in ("```csv\nu\n0.5\n1\n2\n-1\n```\n", "u\n-\n０．５\n1\n2\n−1\n"):
        reads(text, lambda _: [0.5, 1, 2, -1], 4)


def test_json(reads, wave):
    x, u = X.tolist(), wave(X).tolist()
    for content in (u, [u], {"x": x, "u": u, "nu": 0.1}, {"run": {"x": x, "y": u}}, [x, u]):
        reads(json.dumps(content), wave, 50)
    frame = pd.DataFrame({"x": x, "u": u})
    for orient in ("columns", "records", "split", "values", "index", "table"):
        reads(frame.to_json(orient=orient), wave, 50)
    reads(frame.to_json(orient="records", lines=True), wave, 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("x,u\n", "no numbers"),
        ("1\n2\n3\n", "too few points: 3"),
        ("1\n2\nnan\n4\n5\n", "row 3, column 1 holds 'nan'"),
        ("1\n2\n\n4\n5\n6\n", "row 3 is empty"),
        ('u\n1\n2\n4\n5\n""\n', "row 6"),
        ("#N/A\n2\n4\n5\n1\n", "row 1, column 1 holds '#N/A'"),
        ("1,2,,4,1\n", "row 1, column 3 is empty"),
        (",x,u\n0,0.0,1\n1,0.2,\n2,0.4,3\n3,0.6,2\n4,0.8,1\n", "row 3, column 3 is empty"),
        ("x,u\n0.0,\n0.2,\n0.4,\n0.6,\n", "the column 'u' is empty"),
        ("0 oops\n0.2 1\n0.4 2\n0.6 1\n0.8 0\n", "row 1, column 2 holds 'oops'"),
        ("x,u\nca. 0,1\n0.2,1\n0.4,2\n0.6,1\n0.8,0\n", "row 2, column 1 holds 'ca. 0'"),
        ("u\nabout 0.5\n1\n2\n1\n0\n", "row 2 has 2 cells"),
        ("x,u\n0.0\n0.2\n0.4\n0.6\n", "only the positions"),
        ("0 1\n0.2 1e999\n0.4 2\n0.6 1\n", "row 2, column 2 holds '1e999'"),
        ("0 1\n0.2 1\n0.4 2\n0.6 1\n0.8", "row 5, column 2 is missing"),
        ("0 1\n0.2 1 7\n0.4 2\n0.6 1\n", "row 2 has 3 cells"),
        ("0;1,5\n0,2;1.234\n0,4;2\n0,6;1\n", "row 2, column 2 holds '1.234'"),
        ("1.2500e-01\n" * 12 + "1.25", "cut: row 13"),
        ("(1+0j)\n(0+1j)\n(2+0j)\n(3+0j)\n", "complex"),
        ("[0. 0.1 ... 0.2 0.1]", "cut short"),
        ("[1, 2, NaN, 4]", "NaN"),
        ("[1, 2, 1e999, 4]", "not a finite number"),
        ('{"u": [1, 2, 1e999, 4]}', "infinite at index 2"),
        ('{"u": [1, null, 3, 4]}', "missing at index 1"),
        ("[1, 2, 3, 4", "cut or invalid at line 1"),
        ("[[1, 2, 3, 4], [1, 2]]", "row 2 of 'list' has 2 values"),
        ('{"u": [1, 2, 3, 4], "u": [1]}', "twice"),
        ('{"x": [0, 1, 2, 3], "u": [1, 2, 1, 4, 2]}', "4 positions"),
        ('{"x": [0, 1, 2, 3], "u": []}', "only the positions"),
        ("[" * 100_000, "nested too deeply"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "LFS pointer"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals(refuses, text, message):
    refuses(text, message)
