import csv
import io

import numpy as np
import pytest

import tangentscope
from tangentscope import ContextModel, FixedOperator, RequestError
from tangentscope.solvers import fourier


def stuck_at(equation, eta, **declared):
    """The true operator of one η, whatever the prompt."""
    truth = tangentscope.get_equation(equation)
    return FixedOperator(
        lambda u: truth.solve(u[None], eta, truth.horizon).states[0],
        arrays="numpy",
        n=32,
        **declared,
    )


def test_errors_over_eta_pass_both_ends_and_equal_the_audits():
    steps = []
    study = tangentscope.errors_over_eta(
        "burgers", contexts=2, on_progress=lambda *step: steps.append(step)
    )
    etas, row = study.column("eta"), study.rows[4]
    assert etas.min() < 0.005 < 0.05 < etas.max()
    report = tangentscope.audit("burgers", c=row["eta"], contexts=2)
    assert row["map_error"] == pytest.approx(report.metrics.map_error)
    assert row["map_error_std"] == pytest.approx(report.spread.metrics.map_error)
    assert steps[-1] == (26, 26)


def test_gains_for_each_state_and_eta():
    study = tangentscope.gains_over_eta("burgers", values=[0.01, 0.04], contexts=1)
    assert study.distinct("base") == ["smooth", "steep", "near_shock"]
    gains = tangentscope.audit("burgers", c=0.04, base="steep").gains
    rows = study.where(base="steep", eta=0.04)
    assert rows.column("true_sin") == pytest.approx(gains.true.sin)
    assert rows.column("error_cos") == pytest.approx(gains.error.cos)


@pytest.mark.parametrize(
    ("equation", "eta"), [("burgers", 0.031), ("burgers", 0.12), ("advection", 0.57)]
)
def test_the_implied_eta_is_the_one_the_model_acts_on(equation, eta):
    model = stuck_at(equation, eta)
    [row] = tangentscope.errors_over_corruption(equation, model=model, values=[0], contexts=1).rows
    assert row["implied_eta"] == pytest.approx(eta, rel=1e-3)
    assert row["implied_map_error"] < 1e-2 < row["map_error"]


def test_errors_over_demos():
    def counts_its_demos(demo_u, demo_v, query):
        return fourier.shift(query, 0.4) * (1 + 1 / len(demo_u))

    model = ContextModel(counts_its_demos, arrays="numpy", n=32, max_demos=4)
    study = tangentscope.errors_over_demos("advection", model=model, contexts=1)
    assert study.column("map_error") == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])


def test_compared_models_get_the_same_prompts_and_their_names_stay_text():
    seen = {"=1+1": set(), "b": set()}

    def recorder(name, **declared):
        def model(demo_u, demo_v, query):
            seen[name].add((demo_u.numpy().tobytes(), demo_v.numpy().tobytes()))
            return query

        return ContextModel(model, name=name, **declared)

    models = [recorder("=1+1", bandwidth=4, max_demos=3), recorder("b", bandwidth=8)]
    study = tangentscope.compare_models("advection", models=models, values=[0.6], contexts=2)
    assert seen["=1+1"] == seen["b"]
    assert len(seen["b"]) == 2
    rows = list(csv.DictReader(io.StringIO(study.to_csv())))
    assert [row["model"] for row in rows] == ["'=1+1", "b"]
    assert float(rows[1]["map_error"]) == study.rows[1]["map_error"]


def test_models_whose_corrupted_prompts_would_differ_are_not_compared():
    models = ["advection", ContextModel(lambda u, v, query: query, trained_range=(0, 2))]
    with pytest.raises(RequestError, match="trained range"):
        tangentscope.compare_models("advection", models=models, corruption=0.5)


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("nope", {}, "'eta', 'gains'"),
        ("eta", {"values": [-5]}, "accepts"),
        ("eta", {"values": np.linspace(0.01, 0.02, 201)}, "200"),
        ("eta", {"values": np.linspace(0.01, 0.02, 200), "contexts": 100}, "limit is 5000"),
        ("models", {}, "two or more"),
        ("diversity", {}, "encoder–decoder"),
    ],
)
def test_bad_studies_are_refused(name, fields, cause):
    with pytest.raises(RequestError, match=cause):
        tangentscope.study(name, "burgers", **fields)
