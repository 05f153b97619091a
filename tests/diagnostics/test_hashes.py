"""A result names its test set by a hash, which tells one set from another."""

import json
import pickle

import h5py
import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope.formats.tscope import SavedFile
from tangentscope.problems.arrays import UserArray, UserRuns

RUNS = np.random.default_rng(0).normal(size=(3, 6, 16))


def hash_of(runs):
    return UserRuns(runs).to_json(whole=False)


@pytest.mark.parametrize(
    "given",
    [
        {"data": RUNS, "free_steps": 3},
        {"states": RUNS[:, 0], "truth": torch.tanh, "steps": 2, "free_steps": 3},
        {"inputs": RUNS[:, 0], "outputs": RUNS[:, 1]},
    ],
    ids=["data", "states", "map"],
)
def test_a_card_holds_the_hash_of_a_small_test_set_and_no_copy(given, tmp_path):
    card = ts.assess(lambda u: u / 2, **given)
    body = SavedFile(card.save(tmp_path / "a.tscope")).body_text().decode()
    for values in (each for each in given.values() if isinstance(each, np.ndarray)):
        assert f"sha256:{UserArray(values).digest}" in body
        assert json.dumps(values.tolist()) not in body
    assert ts.load(tmp_path / "a.tscope").to_dict() == card.to_dict()
    assert pickle.loads(pickle.dumps(card)).to_dict() == card.to_dict()


def test_every_value_of_a_data_set_counts_in_its_hash(tmp_path):
    runs = np.random.default_rng(0).normal(size=(20, 7, 256, 256)).astype("f4")
    other = runs.copy()
    other[4, 5, 100, 100] += 1
    assert hash_of(runs) != hash_of(other)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        assert hash_of(file.create_dataset("u", data=runs)) == hash_of(runs)


def test_a_frame_that_cannot_be_read_does_not_stop_the_hash(tmp_path):
    runs = np.random.default_rng(0).normal(size=(40, 20, 128))
    runs[7, 9, 3] = np.nan
    np.save(tmp_path / "a.npy", runs)
    assert hash_of(ts.read_runs(tmp_path / "a.npy", layout="sample time x")).startswith("sha256:")


def test_a_huge_data_set_is_not_read_whole_and_its_hash_says_so():
    class Huge:
        shape, read = (10_000, 1000, 64), []

        def __getitem__(self, index):
            self.read.append(index[1].start)
            return np.zeros((index[1].stop - index[1].start, 64))

    assert hash_of(Huge()).startswith("sampled-sha256:")
    assert len(Huge.read) == len(set(Huge.read)) == 256
