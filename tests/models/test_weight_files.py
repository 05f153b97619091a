"""`load_weights` from the files that people have."""

import argparse
import collections
import copy
import io
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from tangentscope import CheckpointError, load_weights


@pytest.fixture
def source():
    torch.manual_seed(0)
    return nn.Linear(3, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.ckpt"


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


class Settings(dict):
    pass


def test_neuraloperator_s_own_checkpoint_loads(needs_neuralop, tmp_path):
    from neuralop.models import FNO

    saved, fresh = (FNO((4,), 1, 1, 4, n_layers=1) for _ in range(2))
    saved.save_checkpoint(tmp_path, "fno")
    load_weights(fresh, tmp_path / "fno_state_dict.pt")
    assert fresh(u := torch.randn(1, 1, 16)).equal(saved(u))


def test_the_objects_beside_the_weights_are_passed_over_and_none_is_run(source, path, tmp_path):
    others = [argparse.Namespace(a=1), Settings(a=Path("x")), np.float64(1), np.ones(2), nn.GELU]
    others += [collections.defaultdict(list, a=[1]), Calls(os.makedirs, str(tmp_path / "ran"))]
    torch.save({"model": source.state_dict(), "others": others[:-1]}, path)
    load_weights(fresh := nn.Linear(3, 3), str(path))
    assert fresh.weight.equal(source.weight)
    torch.save({"model": source.state_dict(), "x": Calls(open, str(tmp_path / "ran"), "w")}, path)
    load_weights(fresh, path)
    torch.save({"model": source.state_dict(), "others": others}, path)
    with pytest.raises(CheckpointError, match="without running code .*os.makedirs"):
        load_weights(fresh, path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(Exception, match="Weights only load failed"):  # no stand-in is left behind
        torch.load(io.BytesIO(saved_bytes(others[0])), weights_only=True)


def saved_bytes(item, **options):
    torch.save(item, file := io.BytesIO(), **options)
    return file.getvalue()


def test_safetensors_with_a_shared_layer_and_torch_s_old_format_load(source, path):
    safetensors.torch.save_model(nn.Sequential(source, source), path)
    load_weights(twice := nn.Sequential(*[nn.Linear(3, 3)] * 2), path)
    path.write_bytes(saved_bytes(source.state_dict(), _use_new_zipfile_serialization=False))
    load_weights(once := nn.Linear(3, 3), path)
    assert twice[1].bias.equal(source.bias) and once.bias.equal(source.bias)


def test_an_extra_weight_is_refused_until_it_is_ignored_and_a_missing_one_always(source):
    weights, fresh = source.state_dict() | {"normalizer.mean": torch.ones(1)}, nn.Linear(3, 3)
    with pytest.raises(CheckpointError, match=r"give ignore=\['normalizer.mean'\]"):
        load_weights(fresh, weights, ignore="other.*")
    assert not fresh.weight.equal(source.weight)
    load_weights(fresh, weights, ignore="normalizer.*")
    assert fresh.weight.equal(source.weight)
    with pytest.raises(CheckpointError, match="lacks weights: bias"):
        load_weights(fresh, weights | {"bias": None}, ignore="*")


def test_a_prefix_chooses_between_two_sets_of_weights(source):
    fresh = nn.Linear(3, 3)
    weights = {"net": copy.deepcopy(fresh.state_dict()), "ema": source.state_dict()}
    with pytest.raises(CheckpointError, match="prefix='ema.'"):
        load_weights(fresh, weights)
    load_weights(fresh, weights, prefix="ema")
    assert fresh.weight.equal(source.weight)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda net: saved_bytes(net.state_dict())[:-99], "cut short"),
        (lambda net: safetensors.torch.save(net.state_dict())[:-9], "not a whole safetensors"),
        (lambda net: saved_bytes(net), "a whole pickled model"),
        (lambda net: saved_bytes(net.weight), "must be a dict of tensors"),
        (lambda net: b"weight,bias", "not a torch, Lightning or safetensors file"),
    ],
)
def test_a_file_that_holds_no_weights_says_what_it_is(source, path, content, cause):
    path.write_bytes(content(source))
    with pytest.raises(CheckpointError, match=f"saved.ckpt .*{cause}"):
        load_weights(source, path)
