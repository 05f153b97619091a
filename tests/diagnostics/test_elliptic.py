import numpy as np
import pytest
import torch

import tangentscope
from tangentscope.models.networks.weak_form import weak_form
from tangentscope.paper.experiments import Experiments, log_slope
from tangentscope.solvers import elliptic

NOISY = {"corruption": 0.05, "corruption_kind": "noise"}


def audit(**fields):
    return tangentscope.audit("elliptic", **fields)


def codes(report):
    return {finding.code for finding in report.findings}


@pytest.mark.parametrize("size", [2, 4, 16])
def test_clean_prompts_recover_z_and_the_operator(size):
    z = np.random.default_rng(size).uniform(-1, 1, size)
    report = audit(z=z)
    assert report.encoder.z_estimate == pytest.approx(z, abs=1e-8)
    assert report.metrics.map_error < 1e-7


def test_the_encoder_against_the_normal_equations():
    report = audit(ridge=3.0, **NOISY)
    encoder, z = report.encoder, np.array(report.encoder.z_true)
    rows, right_side = weak_form(np.array(report.prompt.u), np.array(report.prompt.v), 4, 16)
    inverse = np.linalg.inv(rows.T @ rows + 3 * np.eye(4))
    assert encoder.z_estimate == pytest.approx(inverse @ rows.T @ right_side)
    assert encoder.bias == pytest.approx(-3 * inverse @ z)
    assert encoder.variance == pytest.approx(inverse @ rows.T @ (right_side - rows @ z))
    assert encoder.remainder == pytest.approx([0] * 4, abs=1e-10)
    assert encoder.leverage == pytest.approx(np.diag(rows @ inverse @ rows.T))
    assert encoder.effective_dimension == pytest.approx(sum(encoder.leverage))
    assert encoder.spectrum == pytest.approx(np.linalg.eigvalsh(rows.T @ rows)[::-1])
    assert encoder.condition == pytest.approx(np.linalg.cond(rows) ** 2)
    assert np.abs(audit(noise_on="solution", **NOISY).encoder.remainder).max() > 1e-3


def test_the_budget_adds_up_as_vectors_and_names_the_bottleneck():
    report = audit(layers=1, preconditioner="mean", **NOISY)
    budget, (model, true) = report.budget, np.array([part for _, part in report.prediction])
    assert np.add(budget.encoder_part, budget.decoder_part) == pytest.approx(
        model - true, abs=1e-14
    )
    encoded = np.linalg.solve(elliptic.operator(np.array(report.encoder.a_estimate)), report.base)
    assert budget.encoded_floor == pytest.approx(
        np.linalg.norm(encoded - true) / np.linalg.norm(true)
    )
    assert budget.total == pytest.approx(report.metrics.prediction_error)
    assert "decoder_bottleneck" in codes(report)
    assert "encoder_bottleneck" in codes(audit(**NOISY))


@pytest.mark.parametrize("name", ["jacobi", "mean"])
def test_the_decoder_takes_plain_richardson_steps(name):
    report = audit(preconditioner=name, layers=3)
    operator, u = elliptic.operator(np.array(report.encoder.a_true)), np.zeros(100)
    approximation = (
        np.diag(np.diag(operator)) if name == "jacobi" else elliptic.operator(np.ones(100))
    )
    for _ in range(3):
        u += np.linalg.solve(approximation, report.base - operator @ u)
    assert report.prediction.model == pytest.approx(u, abs=1e-10)
    iteration = np.eye(100) - np.linalg.solve(approximation, operator)
    assert report.decoder.contraction == pytest.approx(np.abs(np.linalg.eigvals(iteration)).max())


def test_the_learned_preconditioner_beats_the_mean_five_times_over_the_cube():
    corners = 2 * np.array(list(np.ndindex(2, 2, 2, 2))) - 1.0
    cube = np.vstack([np.random.default_rng(0).uniform(-1, 1, (24, 4)), corners])
    runs = [audit(z=z, layers=4, base="random", seed=i).decoder for i, z in enumerate(cube)]
    learned, mean = ([r.preconditioners[p].errors[-1] for r in runs] for p in ("learned", "mean"))
    assert 5 * np.mean(learned) < np.mean(mean)
    assert max(run.contraction for run in runs) < 1


def test_the_learned_preconditioner_solves_no_system(monkeypatch):
    model = tangentscope.load_model("elliptic")
    a = torch.tensor(elliptic.coefficient(np.array([0.5, -0.5]), elliptic.midpoints(100)))
    for library in (np.linalg, torch.linalg):
        for name in ("solve", "inv", "lstsq", "pinv", "cholesky", "svd", "eigh"):
            monkeypatch.delattr(library, name)
    *_, decoder = model.decoders(a, "learned", 8)
    assert decoder.numpy() @ elliptic.operator(a.numpy()) == pytest.approx(np.eye(100), abs=1e-8)


def test_a_diverging_decoder_and_too_few_equations_are_findings():
    report = audit(z=[2, 0, 4, 0], preconditioner="mean", layers=64)  # a(x) passes 2
    assert report.decoder.contraction == pytest.approx(max(report.encoder.a_true) - 1, rel=0.02)
    assert ("decoder_diverges" in codes(report), report.budget.total > 1) == (True, True)
    assert "invisible_directions" in codes(audit(demos=1, tests=2))


def test_a_mismatched_prompt_is_recovered_as_the_other_coefficient():
    assert audit(corruption=1).encoder.z_estimate == pytest.approx([-1, 1, -1, -1], abs=1e-8)


def test_noise_on_the_source_falls_as_the_root_of_the_prompt_size():
    study = Experiments().noisy_demos("source")
    assert log_slope(study, "demos", "z_error") == pytest.approx(-0.5, abs=0.1)
