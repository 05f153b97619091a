import shutil

import numpy as np
import pytest

from tangentscope import NotFoundError, StateError
from tangentscope.formats import store
from tangentscope.formats.state import BaseState

STATE = BaseState(np.array([0.0, 0.25, 1 / 3, -1.0]), ("A note.",))


def test_the_id_follows_the_values_and_the_name_is_only_a_label(home):
    stored = store.save(STATE, "../../first\n")
    assert store.save(BaseState(STATE.values * [-1, 1, 1, 1], ()), "second").id == stored.id
    assert [path.name for path in home.rglob("*.*")] == [f"{stored.id}.jsonl"]
    assert (store.load(stored.id) == STATE.values).all()
    store.delete(stored.id)
    with pytest.raises(NotFoundError):
        store.load(stored.id)


def test_a_state_of_format_1_opens_whole(home, fixtures):
    shutil.copytree(fixtures / "home-v1", home)
    [stored] = store.listing()
    assert stored.name == "four points"
    assert stored.notes == STATE.notes
    assert (store.load(stored.id) == STATE.values).all()


@pytest.mark.parametrize("version", ["home-v1", "home-v2", "home-v4"])
def test_an_older_state_keeps_its_id_and_values_when_it_is_written_again(home, fixtures, version):
    shutil.copytree(fixtures / version, home)
    for stored in store.listing():
        values = store.load(stored.id)
        assert store.rename(stored.id, "renamed").shape == stored.shape
        assert '"format_version": 4' in (home / "states" / f"{stored.id}.jsonl").read_text()
        np.testing.assert_array_equal(store.load(stored.id), values, strict=True)


def test_runs_and_a_masked_sphere_of_format_3_open_whole(home, fixtures):
    shutil.copytree(fixtures / "home-v4", home)
    ocean, runs = store.listing()
    assert runs.runs
    assert runs.count == 2
    assert runs.shape == (3, 4)
    assert runs.length == 2
    assert store.load(runs.id).tolist() == (np.arange(24.0) % 5).reshape(2, 3, 4).tolist()
    details = {"time_step": 0.5, "channels": None, "channel_names": ["u"]}
    assert store.details_of(runs.id) == details | {"parameters": {"nu": [0.1, 0.2]}}
    space, values = store.details_of(ocean.id)["space"], store.load(ocean.id)
    assert not ocean.runs
    assert space["kind"] == "sphere"
    assert space["lat"] == [-60, -20, 20, 60]
    assert (np.isfinite(values) == space["mask"]).all()
    assert np.isnan(values).sum() == 2
    assert store.rename(runs.id, "renamed").name == "renamed"
    assert store.load(runs.id).shape == (2, 3, 4)
    assert store.details_of(runs.id)["time_step"] == 0.5


def test_a_line_of_format_4_opens_with_its_own_positions(home, fixtures):
    shutil.copytree(fixtures / "home-v5", home)
    [stored] = store.listing()
    assert store.load(stored.id).tolist() == [0, 1, 2, 1, -1, 0]
    assert stored.length == 2
    details = {"positions": [[0, 0.125, 0.5, 1.25, 1.875, 2]], "endpoint": True}
    assert store.details_of(stored.id) == details


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"format_version": 4', '"format_version": 5', "newer"), ("AAAA", "BAAA", "damaged")],
)
def test_a_changed_file_is_refused(home, old, new, cause):
    stored = store.save(STATE, "state")
    path = home / "states" / f"{stored.id}.jsonl"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(StateError, match=cause):
        store.load(stored.id)


def test_equal_values_keep_their_name_and_date_and_take_a_new_length():
    first = store.save(BaseState(STATE.values, (), 2.0), "first")
    again = store.save(BaseState(STATE.values, (), 5.0), "second")
    assert "stored already, as 'first'" in again.notes[-1]
    assert store.save(STATE, "third").length == 5
    [kept] = store.listing()
    assert kept.name == "first"
    assert kept.length == 5
    assert kept.saved == first.saved
