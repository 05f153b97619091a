"""How a tab's choices change. No browser is needed."""

import asyncio

import numpy as np
import own_maps
import pytest

import tangentscope as ts
from tangentscope.dashboard.lists import Deleting
from tangentscope.dashboard.session import Session
from tangentscope.errors import RequestError
from tangentscope.models.loading import external_model, truth_of


@pytest.fixture
def session():
    session = Session(api=None)
    models = {
        "cooling-net": own_maps.cooling_net(),
        "drag-net": ts.FixedOperator(lambda a: own_maps.drag(a), horizon=0, n=(8, 6)),
        "other-drag": own_maps.drag_net(),
    }
    session.catalog = {name: external_model(m, name).metadata for name, m in models.items()}
    session.truths = {"drag": truth_of(own_maps.drag, "drag").metadata}
    return session


def test_a_decimal_comma_is_a_point_in_a_single_number(session):
    session.enter("eta", "0,03")
    assert session.value("eta") == 0.03


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("eta", "0.01x", "must be a finite number, got '0.01x'"),
        ("values", "0.01; 0.03", "numbers with commas between"),
        ("values", "0,01 0,03", "write decimals with a point"),
        ("seed", "1.5", "“Prompt seed” must be a whole number, got '1.5'"),
    ],
)
def test_text_that_cannot_be_used_is_kept_with_the_reason(session, name, text, reason):
    before = session.selection
    session.enter(name, text)
    assert session.selection == before
    assert session.refusals[name].text == text
    assert reason in session.refusals[name].reason


def test_a_map_asks_for_its_solver_and_stays_chosen_with_it(session):
    session.change(model="other-drag")
    with pytest.raises(RequestError, match="other-drag is a steady map"):
        session.check_inputs()
    session.change(equation=None, truth="drag")
    assert session.value("model") == "other-drag"


def test_a_solver_gets_a_model_that_is_called_like_it_and_a_positive_input(session):
    session.change(equation=None, truth="drag")
    assert session.value("model") == "drag-net"
    assert np.shape(session.first_input["base"]) == (8, 6)
    assert np.min(session.first_input["base"]) > 0


def test_a_served_model_on_a_plane_keeps_its_states_and_is_never_swapped(session):
    plane = ts.FixedOperator(own_maps.cooling, n=(16, 16))
    session.catalog["plane"] = external_model(plane, "plane").metadata
    session.change(model="plane")
    assert session.fits((16, 16))
    with pytest.raises(RequestError, match="Check a model"):
        session.check_inputs()
    session.change(equation="navier_stokes")
    assert session.value("model") == "plane"


def test_a_check_s_settings_survive_its_address(session):
    session.change(view="check", **{"check.stationary": "False"})
    session.enter("check.bounds", "0, none")
    other = Session(api=None)
    other.open_link(session.selection.query())
    assert other.selection.check.card_settings == {"bounds": (0, None), "stationary": False}


def test_what_was_deleted_and_comes_back_is_not_armed():
    deleting = Deleting(lambda: None)

    def row():
        return deleting.controls("id", "wave", lambda _: asyncio.sleep(0))

    row()[0].act(None)
    asyncio.run(row()[1].act(None))
    assert [control.label for control in row()] == ["Delete"]
