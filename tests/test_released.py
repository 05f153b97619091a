"""What was written against a released main, and what it stored, keeps working."""

import re
import shutil

import numpy as np
import pytest
import torch
from scripts import python

import tangentscope
from tangentscope.formats import store


@pytest.fixture
def examples(fixtures):
    return fixtures / "released-a34a250"


def test_the_released_examples(examples, tmp_path):
    assert "Gains are" in python(examples / "numpy_black_box.py", cwd=tmp_path)
    out = python(examples / "new_equation.py", "--steps", 20, cwd=tmp_path)
    assert float(re.search(r"closed form by (\S+)", out)[1]) < 1e-6


def test_the_released_fno_example(examples, tmp_path, needs_neuralop):
    out = python(examples / "fno_burgers.py", "--steps", 4, cwd=tmp_path)
    assert re.search(r"burgers\s+smooth\s+0\.41%\s+0\.16%\s+16", out)


def test_the_released_readme_s_calls(tmp_path):
    assert "Gains match but phases don't" in str(tangentscope.audit("advection", c=0.485))
    my_model = torch.nn.Linear(128, 128)
    report = tangentscope.audit(
        "burgers", c=0.02, model=tangentscope.FixedOperator(my_model), n=128
    )
    assert len(report.base) == 128
    command = ("-m", "tangentscope", "audit", "burgers", "--c", "0.02", "--base", "steep")
    assert "base steep" in python(*command, cwd=tmp_path)


def test_what_version_2_stored_opens_whole(fixtures, home):
    shutil.copytree(fixtures / "home-v2", home)
    stack, field = sorted(store.listing(), key=lambda stored: stored.count is None)
    assert store.load(stack.id).tolist() == np.arange(24.0).reshape(2, 3, 4).tolist()
    assert (stack.count, field.shape, store.load(field.id)[3, 4]) == (2, (4, 5), 19)
    wave = torch.arange(64.0).sin().reshape(8, 8)
    output = tangentscope.load_model("plane")(wave[None], wave[None] / 2, wave.T)
    assert output.numpy() == pytest.approx(np.load(home / "models" / "plane-output.npy"), abs=1e-5)
    assert tangentscope.audit("navier_stokes", model="plane").request.length == (2.0, 3.0)
