"""A preview says what the audit will do to a state."""

import numpy as np
import pytest

from tangentscope.backend.previews import preview
from tangentscope.errors import RequestError
from tangentscope.formats import store
from tangentscope.formats.state import BaseState

X = np.arange(256) / 256


def notes_on(values, grid, stack=False):
    stored = store.record(BaseState(values, ()), "u", stack=stack)
    return " ".join(preview(stored, values, {}, grid=grid).notes)


def test_a_loss_in_a_later_state_of_a_test_set_counts():
    states = np.sin(2 * np.pi * np.outer([1, 70], X))
    assert "50% of the energy was lost" in notes_on(states, "100", stack=True)


def test_a_field_is_said_to_be_cut_to_the_model_s_grid():
    assert "from 256 × 256 to 32 × 32" in notes_on(np.sin(2 * np.pi * (X + X[:, None])), "32,32")


def test_values_that_stay_on_their_own_points_are_not_said_to_be_resampled():
    assert notes_on(X[:60], "own") == ""


def test_a_grid_that_is_no_grid_is_refused():
    with pytest.raises(RequestError, match="points such as 32,32"):
        notes_on(X, "0")
