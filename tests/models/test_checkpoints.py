import json
import os

import numpy as np
import pytest
import safetensors.torch
import torch

from tangentscope import CheckpointError, NotFoundError, load_model, load_weights
from tangentscope.models import catalog
from tangentscope.models.checkpoint import load_checkpoint, save_checkpoint
from tangentscope.models.loading import MODELS_KEPT_LOADED, model_of

BURGERS = catalog.BUNDLED / "burgers.safetensors"


def test_a_checkpoint_of_format_1_gives_the_output_it_gave_when_stored(fixtures):
    folder = fixtures / "home-v1" / "models"
    wave = torch.arange(100.0).sin()
    output = load_model(folder / "tiny.safetensors")(wave[None], wave[None] / 2, wave.flip(0))
    expected = json.loads((folder / "tiny-output.json").read_text())
    assert output.numpy() == pytest.approx(expected, abs=1e-4)


def test_half_precision_files_load_as_float32(tmp_path):
    header, network = load_checkpoint(BURGERS)
    save_checkpoint(path := tmp_path / "half.safetensors", header, network, half=True)
    assert path.stat().st_size < 0.6 * BURGERS.stat().st_size
    torch.testing.assert_close(load_model(path).head.weight, network.head.weight, atol=1e-3, rtol=0)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.safetensors").write_bytes(b"old")

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        save_checkpoint(path, *load_checkpoint(BURGERS))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-100], "not a whole safetensors"),
        (lambda content: b"", "not a whole safetensors"),
        (lambda content: safetensors.torch.save({"w": torch.ones(1)}), "no tangentscope header"),
        (lambda content: content.replace(b'version\\":1', b'version\\":9'), "upgrade"),
        (lambda content: content.replace(b"head.bias", b"head.bia5"), "lacks weights: head.bias"),
        (lambda content: content[:-4] + np.float32("nan").tobytes(), "NaN"),
    ],
)
def test_a_damaged_checkpoint_names_its_fault(tmp_path, damage, cause):
    (path := tmp_path / "model.safetensors").write_bytes(damage(BURGERS.read_bytes()))
    with pytest.raises(CheckpointError, match=cause):
        load_model(path)


def test_a_pickle_is_not_opened(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "model.pt")
    with pytest.raises(CheckpointError, match="safetensors"):
        load_model(tmp_path / "model.pt")


def test_only_the_models_used_last_stay_loaded(tmp_path, fixtures):
    def model(index):
        if not (path := tmp_path / f"{index}.safetensors").exists():
            path.write_bytes((fixtures / "home-v1" / "models" / "tiny.safetensors").read_bytes())
        return model_of(path)

    loaded = [model(index) for index in range(MODELS_KEPT_LOADED + 1)]
    assert model(MODELS_KEPT_LOADED) is loaded[-1]
    assert model(0) is not loaded[0]


def test_an_unknown_name_lists_the_known():
    with pytest.raises(NotFoundError, match="choose from advection"):
        load_model("burger")


def test_wrapper_prefixes_are_dropped_and_missing_weights_are_an_error():
    def network():
        return torch.nn.Sequential(torch.nn.Linear(2, 2))

    saved, fresh = network()[0], network()
    weights = {"module.0._orig_mod.weight": saved.weight, "_orig_mod.0.bias": saved.bias}
    load_weights(fresh, weights)
    assert torch.equal(fresh[0].weight, saved.weight)
    with pytest.raises(CheckpointError, match=r"lacks weights: 0\.bias"):
        load_weights(fresh, {"0.weight": saved.weight})


def test_a_checkpoint_of_format_3_opens_whole_and_notices_damage(fixtures, tmp_path):
    old, new = (fixtures / f"home-v{version}" / "models" / "tiny.safetensors" for version in (1, 3))
    torch.testing.assert_close(load_model(new).state_dict(), load_model(old).state_dict())
    (path := tmp_path / "tiny.safetensors").write_bytes(new.read_bytes()[:-64] + bytes(64))
    with pytest.raises(CheckpointError, match="checksum"):
        load_model(path)
