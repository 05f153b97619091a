"""No model that knows nothing is good, and the truth itself is never blamed."""

import numpy as np
import pytest
import torch
import worlds
from worlds import WORLDS, X, card_of, follow, models_of, right_grades, waves

import tangentscope as ts

WITH_A_SOLVER = [worlds.climate, worlds.decay, worlds.growth, worlds.walls, worlds.sphere]


def wrong_grades(make, *, solver):
    rng = np.random.default_rng(0)
    world = make(rng)
    runs = world.runs(rng)
    wrong = []
    for name, model in models_of(world, runs).items():
        card = card_of(world, runs, model, solver=solver)
        right = right_grades(world, name, solver=solver)
        wrong += [
            (name, use, card.uses[use]) for use in right if card.grades[use] not in right[use]
        ]
    return wrong


@pytest.mark.parametrize("make", WORLDS, ids=lambda make: make.__name__)
def test_each_model_gets_its_right_grades_from_data(make):
    assert wrong_grades(make, solver=False) == []


@pytest.mark.parametrize("make", WITH_A_SOLVER, ids=lambda make: make.__name__)
def test_each_model_gets_its_right_grades_from_a_solver(make):
    assert wrong_grades(make, solver=True) == []


@pytest.mark.parametrize("has_solver", [False, True])
@pytest.mark.parametrize("shape", [(32,), (2, 32), (8, 16)])
def test_a_steady_map_is_graded_by_how_its_outputs_vary_from_case_to_case(shape, has_solver):
    fixed = torch.as_tensor(300 + 50 * np.linspace(0, 1, shape[-1]))
    a = waves(np.random.default_rng(0), 16, *shape)

    def truth(a):
        return fixed + a.cumsum(-1) / 8

    true = truth(torch.as_tensor(a))
    given = {"truth": truth} if has_solver else {"outputs": true.numpy()}
    given |= {"channels": 2} if shape == (2, 32) else {}
    models = {
        "good": truth,
        "fair": lambda a: truth(0.8 * a),
        "poor": lambda a: true.mean(0) + 0 * a,
    }
    for grade, model in models.items():
        card = ts.assess(model, inputs=a, **given)
        assert card.grades["forecast"] == grade
        assert card.grades["gradients"] == (grade if has_solver else None)


def lorenz_96(u):
    def rate(u):
        return (u.roll(-1, -1) - u.roll(2, -1)) * u.roll(1, -1) - u + 8

    return u + 0.02 * rate(u + 0.01 * rate(u))


def curvature(u):
    return u.roll(1, -1) + u.roll(-1, -1) - 2 * u


def unforeseen(rng):
    """Each is a step, its first states and the type that its runs are stored in."""
    bumps = np.exp(-200 * (X - rng.uniform(0.3, 0.7, (16, 1))) ** 2) / 10
    chaos = follow(lorenz_96, 8 + rng.normal(size=(16, 32)), 500)[:, -1]
    return {
        "chaos in half precision": (lorenz_96, chaos, np.float16),
        "kelvin in half precision": (worlds.moved, 288 + 3 * waves(rng, 16, 32), np.float16),
        "a random walk": (lambda u: u + torch.randn_like(u) / 10, waves(rng, 16, 32), float),
        "a spreading front": (lambda u: u + 0.2 * (curvature(u) + u * (1 - u)), bumps, float),
        "a decay to nothing": (lambda u: u / 2 + curvature(u) / 8, waves(rng, 16, 32), np.float32),
        "rare heavy rain": (lambda u: u.roll(3, -1), np.exp(3 * waves(rng, 16, 32)), float),
    }


@pytest.mark.parametrize("name", unforeseen(np.random.default_rng(0)))
def test_the_two_rules_hold_in_other_worlds(name):
    step, first, kind = unforeseen(np.random.default_rng(0))[name]
    torch.manual_seed(0)
    runs = follow(step, first, 60).astype(kind)
    mean_map = torch.as_tensor(runs.mean(axis=(0, 1), dtype=float))
    assert {*ts.assess(step, data=runs, free_steps=200).grades.values()} <= {"good", None}
    for useless in (torch.clone, lambda u: mean_map + 0 * u):
        assert ts.assess(useless, data=runs, free_steps=200).grades["forecast"] == "poor"


@pytest.mark.parametrize("has_solver", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_runs_are_enough_to_fail_noise_and_do_not_blame_a_random_truth(count, has_solver):
    torch.manual_seed(count)
    rng = np.random.default_rng(count)
    world = worlds.random(rng)
    world.first = world.first[:count]
    runs = world.runs(rng)
    models = models_of(world, runs)
    noise, exact = (
        card_of(world, runs, models[name], solver=has_solver, free_steps=10).grades["forecast"]
        for name in ("noise", "exact")
    )
    assert noise == "poor"
    assert exact in ("good", None)


def test_a_large_fixed_pattern_earns_a_frozen_model_no_good_gradient():
    pattern = torch.as_tensor(1000 * np.cos(2 * np.pi * X))

    def truth(u):
        return pattern + worlds.moved(u - pattern)

    states = pattern.numpy() + waves(np.random.default_rng(0), 4, 32)
    given = {"truth": truth, "states": states, "steps": 10, "free_steps": 10}
    frozen = ts.assess(torch.clone, **given)
    assert frozen.scalars()["gradient_error"] < 0.1
    assert frozen.grades["gradients"] is None
    assert ts.assess(truth, **given).grades["gradients"] == "good"
