"""Served maps and models on a mesh, over REST and on the page."""

import io

import numpy as np
import own_maps
import pytest
from linear import smooth_states
from own_maps import MESH, A, F
from playwright.sync_api import expect

import tangentscope as ts

PLATE, DRAG = {"truth": "plate", "model": "plate-net"}, {"truth": "drag", "model": "drag-net"}
PLANE = smooth_states(3, 12, 10)


def as_file(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def stored(server, name, values, layout):
    form = {"stack": True, "layout": layout, "regrid": False}
    return server.http.post("/states", files={"file": (name, as_file(values))}, data=form).json()[
        "id"
    ]


@pytest.fixture(scope="module")
def plane(server):
    return stored(server, "plane.npy", PLANE, "sample x y")


def test_rest_takes_stored_and_inline_inputs_and_a_space_as_json(server):
    inputs = {"a": stored(server, "a.npy", A, "sample node"), "f": F.tolist()}
    own = ts.audit(model=own_maps.plate_net(), truth=own_maps.plate, inputs={"a": A, "f": F})
    space = {"kind": "mesh", "points": MESH.nodes.tolist(), "cells": MESH.cells.tolist()}
    for fields in (PLATE, PLATE | {"space": space}):
        reply = server.http.post("/audit", json=fields | {"inputs": inputs}).json()
        assert reply["per_state"] == [pytest.approx(row) for row in own.per_state]
    fields = PLATE | {"inputs": inputs | {"f": [1, 2, 3.5]}, "varied": "f"}
    response = server.http.post("/jvp", json=fields | {"direction": 2}).json()
    assert response["true"] == pytest.approx([2] * 60)
    matrices = server.http.post("/jacobians", json=fields).json()
    assert np.array(matrices["model"]) == pytest.approx(np.full((60, 1), 1.3))
    refused = server.http.post("/audit", json=PLATE | {"inputs": inputs | {"f": [1.0, 2.0]}})
    assert (refused.status_code, "input f has 2 values" in refused.text) == (422, True)


def test_rest_gives_the_jacobian_of_a_map_to_two_numbers(server, plane):
    true = server.http.post("/jacobians", json=DRAG | {"inputs": plane}).json()["true"]
    assert np.array(true) == pytest.approx(np.array([np.ones(120), 2 * PLANE[0].ravel()]) / 120)
    wrong = server.http.post("/jvp", json=DRAG | {"inputs": plane, "direction": [1, 2]})
    assert (wrong.status_code, "12 × 10 finite numbers" in wrong.json()["detail"]) == (422, True)
    assert server.http.get("/audit", params=DRAG | {"inputs": plane}).json()["varied"] is None


def test_a_map_on_a_mesh_gets_a_stack_for_each_input_on_the_page(new_tab, server):
    stored(server, "a.npy", A, "sample node")
    tab = new_tab("truth=plate&model=plate-net")
    tab.sees("Choose a stored stack or type numbers for a and f")
    tab.choose("Input a", "a.npy")
    tab.press("Your state…")
    tab.upload("f.npy", as_file(F))
    tab.page.get_by_label("Use every sample").check()
    tab.sees("f.npy: a test set, 3 states of 60 points")
    tab.press("Store and audit it")
    tab.sees("its tangent error for the input f is 30.0%")
    for gone in ("Rollout", "Excess growth", "Time of one step", "many steps", "Test set"):
        tab.lacks(gone)
    tab.scroll_to("follow each input")
    assert tab.data("Errors by input", "y")[[1, 4]] == pytest.approx([0.01, 0.3])
    tab.choose("Input shown", "a")
    tab.sees("its tangent error for the input a is 1.0%")
    tab.page.reload()
    expect(tab.control("combobox", "Input shown")).to_have_value("a")
    arrays = np.load(io.BytesIO(tab.download("NPZ")))
    assert arrays["jacobian_true"] == pytest.approx(2 * np.eye(60))
    tab.scroll_to("what does it predict?")
    pixels, values = tab.data("Input a"), A[arrays["shown_state"]]
    assert np.isnan(pixels).any() and values.min() <= np.nanmin(pixels) < np.nanmax(pixels)
    assert np.isin(tab.data("Input a", "x", layer=1)[::3], MESH.nodes[:, 0].astype("f4")).all()
    tab.page.mouse.click(*tab.pixel("A_true", 3, 3))
    tab.sees("response to eigenvector 3 is 1.0% off")


def test_a_step_on_a_mesh_has_its_runs_drawn_on_it(new_tab):
    tab = new_tab("truth=cooling&model=cooling-net&view=rollout&steps=3")
    tab.sees("rollout of 3 steps: done")
    expect(tab.control("combobox", "Basis")).to_have_value("laplacian")
    tab.page.get_by_role("slider", name="Frame").press("Home")
    assert np.nanmax(np.abs(tab.data("Difference, t = 0"))) == 0
