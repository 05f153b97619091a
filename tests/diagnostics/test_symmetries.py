"""Transforms against NumPy's own moves, and the search on equations whose symmetries are known."""

import numpy as np
import pytest

import tangentscope as ts
from tangentscope.diagnostics.symmetries.pairs import OUTPUT, Pairs
from tangentscope.diagnostics.symmetries.search import find_symmetries
from tangentscope.diagnostics.symmetries.transforms import Isometry, Transform, group_of

RNG = np.random.default_rng(0)
SQUARE = ts.Grid((8, 8), channels=2)


def slope(u, axis=-1):
    return (np.roll(u, -1, axis) - np.roll(u, 1, axis)) / 2


def curvature(u, axis=-1):
    return np.roll(u, -1, axis) - 2 * u + np.roll(u, 1, axis)


def burgers(u):
    return u - 0.5 * u * slope(u) + 0.2 * curvature(u)


def search(solver, space, states, spaces=None, is_map=False, **inputs):
    """For a model whose error is a random linear map, which has no symmetry at all."""
    outputs = solver(states, **inputs)
    output_space = ts.Numbers() if outputs.ndim == 1 else space
    outputs = outputs.reshape(len(states), *output_space.state_shape)
    matrix = np.random.default_rng(1).standard_normal((space.size, output_space.size))
    centre = states.mean()

    def model(arguments):
        u, others = arguments[""], {name: arguments[name] for name in inputs}
        error = 0.002 * (u - centre).reshape(len(u), -1) @ matrix / np.sqrt(space.size)
        shape = (len(u), *output_space.state_shape)
        return solver(u, **others).reshape(shape) + error.reshape(shape)

    spaces = {"": space.fitted([states]), **(spaces or {})}
    if is_map:
        spaces[OUTPUT] = output_space.fitted([outputs])
    pairs = Pairs(model, {"": states, **inputs}, outputs, spaces, "", OUTPUT if is_map else "")
    return find_symmetries(pairs)


def names(symmetries):
    return [trial.transform.name for trial in symmetries.found]


def quarter_turn():
    points = Isometry.about(np.array([3.5, 3.5]), (1, 0), (-1, 1))
    vectors = Isometry.about(np.zeros(2), (1, 0), (-1, 1))
    return Transform("turn", points, frozenset([""]), {"": vectors})


def test_a_quarter_turn_turns_the_points_and_the_vectors():
    u = RNG.standard_normal((3, 2, 8, 8))
    turned = np.rot90(u, axes=(2, 3))
    expected = np.stack([-turned[:, 1], turned[:, 0]], axis=1)
    np.testing.assert_array_equal(quarter_turn().apply("", SQUARE, u), expected)


def test_transforms_compose_and_invert():
    u, turn = RNG.standard_normal((3, 2, 8, 8)), quarter_turn()
    kelvin = Isometry.about(np.array([300.0, 0]), (0, 1), (-1, 1))
    shift = Transform("shift", Isometry((0, 1), (1, 1), (3, 1)), turn.fields, {"": kelvin})
    both = turn.then(shift)
    moved = both.apply("", SQUARE, u)
    np.testing.assert_allclose(moved, shift.apply("", SQUARE, turn.apply("", SQUARE, u)))
    np.testing.assert_allclose(both.inverse().apply("", SQUARE, moved), u)
    assert len(group_of([turn])) == 3


def test_burgers_has_a_shift_and_a_mirror_that_changes_sign():
    found = search(burgers, ts.Grid(32), RNG.standard_normal((16, 32)))
    assert names(found) == ["a shift", "a mirror with a change of sign"]


def test_the_zero_of_other_units_is_found():
    states = 300 + 10 * (RNG.standard_normal((16, 32)) + 0.3)
    found = search(lambda t: 300 + 10 * burgers((t - 300) / 10), ts.Grid(32), states)
    offset = found.reflections[0].transform.channels[""].offsets[0]
    assert offset == pytest.approx(2 * 300, abs=0.05)


def test_a_forcing_leaves_only_the_mirror_about_the_first_point():
    force = np.cos(2 * np.pi * np.arange(32) / 32)
    found = search(lambda u: u + 0.2 * curvature(u) + force, ts.Grid(32), RNG.random((16, 32)))
    assert names(found) == ["a mirror"]
    assert found.reflections[0].transform.points.offsets == (0,)


def test_walls_allow_no_shift_even_if_the_model_cannot_tell():
    def step(u):
        return np.pad(u[:, 1:-1] + 1e-4 * u[:, 1:-1] ** 2, ((0, 0), (1, 1)))

    states = 1e-3 * step(RNG.standard_normal((16, 32)))
    assert not search(step, ts.Grid(32), states).shifts


def test_rotating_shallow_water_has_turns_and_no_mirror():
    def step(state):
        h, u, v = np.moveaxis(state, 1, 0)
        change = [
            -slope(h * u, -2) - slope(h * v, -1),
            -slope(h, -2) + v,
            -slope(h, -1) - u,
        ]
        return state + 0.3 * np.stack(change, axis=1)

    states = RNG.standard_normal((16, 3, 8, 8)) + np.array([5, 0, 0])[:, None, None]
    found = search(step, ts.Grid((8, 8), channels=3), states)
    assert names(found) == [
        "a shift in x",
        "a shift in y",
        "a half turn with a change of sign of channel 1 and channel 2",
        "a quarter turn with a swap of channel 1 and channel 2 and a change of sign of channel 1",
    ]


def test_a_sphere_shifts_in_longitude_only():
    sphere = ts.Sphere(np.linspace(-70, 70, 8), np.arange(16) * 22.5)
    found = search(lambda u: u**2 + slope(u), sphere, RNG.standard_normal((16, 8, 16)))
    assert names(found) == ["a shift in longitude", "a mirror in latitude"]


def test_a_mirror_reverses_a_velocity_and_moves_a_forcing():
    def step(u, speed, force):
        return u**2 - speed * slope(u) + force

    inputs = {"speed": RNG.standard_normal((16, 1)), "force": RNG.standard_normal((16, 32))}
    spaces = {"speed": ts.Numbers(), "force": ts.Grid(32)}
    found = search(step, ts.Grid(32), RNG.standard_normal((16, 32)), spaces, **inputs)
    assert names(found) == ["a shift", "a mirror with a change of sign of speed"]


def test_a_mirror_reverses_a_moment():
    def moment(load):
        return load**2 @ (np.arange(32) - 15.5) / 32

    found = search(moment, ts.Grid(32), 1 + RNG.random((16, 32)) ** 4, is_map=True)
    assert "a mirror with a change of sign of the output" in names(found)
    assert not found.shifts
