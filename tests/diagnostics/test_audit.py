"""The audit on operators whose answers are known."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import tangentscope
from tangentscope import FixedOperator, NotFoundError, RequestError
from tangentscope.solvers import fourier

BASIS, K = fourier.basis(100, 49), np.arange(1, 17)


def shift(distance):
    return fourier.shift(np.eye(100), distance).T


def audit_of(matrix, equation="advection", **fields):
    matrix = torch.tensor(matrix)
    return tangentscope.audit(equation, model=FixedOperator(lambda u: matrix @ u), **fields)


def found(report):
    return {finding.code: finding.text for finding in report.findings}


def test_the_exact_operator():
    report = audit_of(shift(0.4))
    metrics = report.metrics
    for name in ("prediction_error", "gain_error", "map_error", "phase_error", "block_error"):
        assert getattr(metrics, name) < 1e-12
    assert (metrics.trusted_modes, list(found(report))) == (40, ["operator_matches"])
    assert metrics.off_block.true < 1e-12
    assert metrics.off_diagonal.true == pytest.approx(
        np.sqrt(np.mean(np.sin(0.8 * np.pi * K) ** 2))
    )
    # Rows are outputs: cos 1 is shifted into cos θ · cos 1 + sin θ · sin 1.
    assert report.map.true[1][0] == pytest.approx(np.sin(0.8 * np.pi))


def test_a_wrong_shift():
    report, turn = audit_of(shift(0.404)), 2 * np.pi * K * 0.004
    chords = 2 * np.sin(turn / 2)
    assert report.phase.error == pytest.approx(turn)
    assert report.phase.block_error == pytest.approx(chords)
    assert report.metrics.map_error == pytest.approx(np.sqrt(np.mean(chords**2)))
    assert np.linalg.norm(report.map.error) == pytest.approx(report.metrics.map_error)
    assert report.metrics.prediction_error == pytest.approx(chords[0])
    assert (report.metrics.gain_error < 1e-12, report.metrics.trusted_modes) == (True, 3)
    assert "Gains match but phases don't" in found(report)["phase_mismatch"]


def test_a_low_pass_filter():
    report = audit_of(shift(0.4) @ BASIS[:, :20] @ BASIS[:, :20].T)
    assert report.gains.model.sin == pytest.approx([1] * 10 + [0] * 30, abs=1e-12)
    lost = np.maximum(np.arange(1, 41) - 10, 0) / np.arange(1, 41)
    assert report.gains.error.cos == pytest.approx(np.sqrt(lost), abs=1e-12)
    assert report.metrics.gain_error == pytest.approx(np.sqrt(6 / 16))
    assert report.phase.error[10:] == [None] * 6
    assert "unreliable from mode 11 on" in found(report)["unreliable_modes"]
    assert "prediction_hides_error" in found(report)


def test_a_planted_coupling():
    report = audit_of(shift(0.4) + 0.5 * np.outer(BASIS[:, 8], BASIS[:, 5]))
    errors = np.array(report.map.error)
    assert np.unravel_index(errors.argmax(), errors.shape) == (8, 5)
    assert report.metrics.off_block.model == pytest.approx(0.5 / np.sqrt(32.25))
    assert report.gains.model.sin[2] == pytest.approx(np.sqrt(1.25))
    assert abs(np.dot(report.stability.worst.direction, BASIS[:, 5])) == pytest.approx(10)
    assert "spurious_coupling" in found(report)


def test_a_gain_counts_what_leaves_the_map():
    report = audit_of(shift(0.4) + np.outer(BASIS[:, 60], BASIS[:, 0]))
    assert report.metrics.map_error < 1e-12
    assert report.gains.model.cos[0] == pytest.approx(np.sqrt(2))


def test_stability_of_a_model_that_amplifies_what_the_equation_damps():
    true = tangentscope.jacobians("burgers", base=[0] * 100)[1]
    report = audit_of(true + 1.5 * np.outer(BASIS[:, 50], BASIS[:, 50]), "burgers", base=[0] * 100)
    stability = report.stability
    assert (stability.spectral_radius.model, stability.spectral_radius.true) == pytest.approx(
        (1.5, 1)
    )
    heat = np.exp(-0.02 * 0.25 * 4 * np.pi**2)
    assert stability.singular_values.true[:3] == pytest.approx([1, heat, heat])
    assert (stability.mean.gain.model, stability.mean.leak.model) == pytest.approx((1, 0), abs=1e-6)
    assert "radius is 1.5 " in found(report)["false_growth"]


def test_what_is_undefined_is_null_in_strict_json():
    reply = tangentscope.audit("burgers", c=0.2, base=[0] * 100).to_dict()
    assert reply["metrics"]["prediction_error"] is None
    assert reply["phase"]["block_error"][-1] is None
    json.dumps(reply, allow_nan=False)


def test_contexts_average_the_errors_of_single_prompts():
    singles = [tangentscope.audit("burgers", seed=seed) for seed in (4, 5, 6)]
    report = tangentscope.audit("burgers", seed=4, contexts=3)
    errors = [single.metrics.map_error for single in singles]
    assert report.metrics.map_error == pytest.approx(np.mean(errors))
    assert report.spread.metrics.map_error == pytest.approx(np.std(errors, ddof=1))
    assert report.gains.model.cos == pytest.approx(np.mean([s.gains.model.cos for s in singles], 0))
    assert (report.map, singles[0].spread) == (singles[0].map, None)


def test_corruption_changes_the_demos_outputs_and_nothing_else():
    def speeds(**fields):
        report = tangentscope.audit("advection", c=0.6, **fields)
        assert (report.prompt.u, report.map.true) == (clean.prompt.u, clean.map.true)
        turns = np.fft.rfft(report.prompt.u)[:, 1] / np.fft.rfft(report.prompt.v)[:, 1]
        return np.angle(turns) % (2 * np.pi) / np.pi

    clean = tangentscope.audit("advection", c=0.6)
    assert speeds(corruption=0.5) == pytest.approx(0.8)
    mixed = speeds(corruption=1, corruption_kind="mixed")
    assert 0.5 <= mixed.min() < mixed.max() <= 1
    assert speeds(corruption=0.5, corruption_kind="mixed") == pytest.approx((mixed + 0.6) / 2)
    noisy = tangentscope.audit("advection", c=0.6, corruption=0.2, corruption_kind="noise").prompt
    noise = np.subtract(noisy.v, clean.prompt.v) / np.std(clean.prompt.v, axis=1, keepdims=True)
    assert noise.std() == pytest.approx(0.2, rel=0.1)


def test_a_resolved_request_asks_for_the_same_audit():
    report = tangentscope.audit("allen-cahn", base="random", seed=3)
    assert tangentscope.audit(**report.to_dict()["request"]) == report


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"c": 0.1}, "eta_outside_training"),
        ({"base": np.sin(np.arange(100) * np.pi / 50) + 0.5}, "state_mean_outside_training"),
        ({"base": 5 * np.sin(np.arange(100) * np.pi / 50)}, "state_amplitude_outside_training"),
        ({"base": np.sin(np.arange(100) * np.pi / 2)}, "state_bandwidth_outside_training"),
        ({"base": [0, 1, 0, -1]}, "state_resampled"),
        ({"bandwidth": 30}, "prompt_outside_training"),
    ],
)
def test_settings_outside_the_training_are_named(fields, code):
    assert code in found(tangentscope.audit("burgers", **fields))
    assert code not in found(tangentscope.audit("burgers"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"c": float("nan")}, "finite number"),
        ({"c": 0}, "a positive number"),
        ({"c": 0.02, "eta": 0.02}, "two names"),
        ({"eps": 0.02}, "give c or eta"),
        ({"viscosity": 0.02}, "unknown field 'viscosity'; the fields are c, "),
        ({"layers": 2}, "unknown field 'layers'"),
        ({"model": "advection"}, "is for advection"),
        ({"model": "nope"}, "choose from advection"),
        ({"base": "flat"}, "smooth, steep, near_shock, random"),
        ({"base": [0, 1e31, 0, 0]}, "under 1e.30"),
        ({"modes": 50}, "1 to 49"),
        ({"demos": 65}, "64"),
        ({"n": 128}, "n is 100"),
    ],
)
def test_bad_fields_say_what_is_allowed(fields, cause):
    with pytest.raises(RequestError, match=cause):
        tangentscope.audit("burgers", **fields)


def test_an_unknown_equation_lists_the_known():
    with pytest.raises(NotFoundError, match="advection, burgers"):
        tangentscope.audit("heat")


def test_the_library_needs_no_web_framework():
    script = "import sys, tangentscope; tangentscope.audit('advection'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert not {"panel", "fastapi", "redis"} & set(modules)
