"""The bundled weights against their targets."""

import numpy as np
import pytest
import torch

import tangentscope
from tangentscope.dashboard.views.tour import LESSONS


@pytest.mark.parametrize(
    ("equation", "limit"), [("advection", 0.030), ("burgers", 0.032), ("allen_cahn", 0.0074)]
)
def test_half_the_published_map_error(equation, limit):
    table = tangentscope.evaluate(equation, prompts=4, queries=4)
    assert table.column("map_error").mean() <= limit
    assert table.column("prediction_error").mean() < 0.01


@pytest.mark.parametrize("equation", ["kdv", "cahn_hilliard"])
def test_the_further_equations(equation):
    assert tangentscope.evaluate(equation, prompts=2, queries=2).column("map_error").mean() < 0.05


def test_the_8_mode_control_is_right_up_to_mode_8_only():
    errors = tangentscope.audit("advection", model="advection-8modes", contexts=5).phase.block_error
    assert np.mean(errors[:8]) < 0.03
    assert np.mean(errors[8:]) > 0.5


def test_the_corrupted_control_ignores_its_prompt_and_the_clean_model_follows_it():
    def implied(model):
        study = tangentscope.errors_over_corruption(
            "burgers", c=0.008, model=model, values=[0, 1], contexts=2
        )
        return study.column("implied_eta")

    assert implied("burgers") == pytest.approx([0.008, 0.05], rel=0.1)
    clean, lying = implied("burgers-corrupted")
    assert lying == pytest.approx(clean, rel=0.15)


@pytest.mark.parametrize(
    ("lesson", "code"),
    [
        ("phase", "phase_mismatch"),
        ("bandwidth", "prediction_hides_error"),
        ("corrupted", "operator_wrong"),
        ("lying", "operator_wrong"),
    ],
)
def test_each_cautionary_lesson_shows_its_fault(lesson, code):
    assert code in [f.code for f in tangentscope.audit(**LESSONS[lesson].fields).findings]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("equation", ["advection", "burgers", "allen_cahn", "elliptic"])
def test_a_gpu_agrees_with_the_cpu_even_where_tf32_was_on(equation, tf32):
    cpu, gpu = (tangentscope.jacobians(equation, device=device)[0] for device in ("cpu", "cuda"))
    assert np.linalg.norm(gpu - cpu) < 1e-4 * np.linalg.norm(cpu)


def test_the_chaotic_model_has_right_outputs_and_a_wrong_operator_and_the_audit_says_so():
    table = tangentscope.evaluate("kuramoto_sivashinsky", prompts=1, queries=2)
    assert table.column("prediction_error").mean() < 0.005 < 0.5 < table.column("map_error").mean()
    codes = [finding.code for finding in tangentscope.audit("kuramoto_sivashinsky").findings]
    assert (codes[0], "prediction_hides_error" in codes) == ("operator_wrong", True)


def test_the_flow_model_is_accurate_and_reads_the_viscosity_from_its_prompt():
    assert (
        tangentscope.evaluate("navier_stokes", prompts=1, queries=1).column("map_error").mean()
        < 0.05
    )
    misled, thick = (
        tangentscope.audit("navier_stokes", base="random", **fields).map
        for fields in ({"nu": 0.02, "corruption": 1}, {"nu": 0.1})
    )
    errors = [np.linalg.norm(np.subtract(misled.model, side.true)) for side in (thick, misled)]
    assert 10 * errors[0] < errors[1]  # it follows its demos, which come from 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_flow_solver_on_a_gpu_agrees_with_the_cpu(tf32):
    cpu, gpu = (
        np.array(tangentscope.audit("navier_stokes", device=d).map.true) for d in ("cpu", "cuda")
    )
    assert np.linalg.norm(gpu - cpu) < 1e-4 * np.linalg.norm(cpu)


@pytest.mark.parametrize("equation", ["advection", "burgers", "allen_cahn", "kuramoto_sivashinsky"])
def test_a_repaired_model_has_the_whole_jacobian_that_its_plain_one_lacks(equation):
    def error(model):
        own, true = tangentscope.jacobians(equation, model=model, base="random", seed=77)
        return np.linalg.norm(own - true) / np.linalg.norm(true)

    assert error(f"{equation}-repaired") < 0.06 < 0.15 < error(equation)


def test_the_repaired_burgers_model_lasts_50_steps():
    run = tangentscope.rollout("burgers", model="burgers-repaired", steps=50)
    assert run.column("prediction_error")[-1] < 0.05
