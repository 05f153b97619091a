import signal
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch

import tangentscope
from tangentscope.models.header import read_header
from tangentscope.models.task import TrainedTask
from tangentscope.models.training.data import Pool
from tangentscope.models.training.recipe import recipe_for
from tangentscope.models.training.trainer import Trainer
from tangentscope.solvers import fourier

ADVECTION = tangentscope.get_equation("advection")
TASK = TrainedTask.standard(ADVECTION, n=20, bandwidth=2)
SMALL = {"width": 16, "heads": 2, "hidden": 32, "blocks": 2}


def trainer(path, device="cpu", preset=None, task=TASK, **changes):
    recipe = recipe_for(ADVECTION, preset, **{"config": SMALL, "operators": 50} | changes)
    return Trainer(task, recipe, path, torch.device(device), compiled=False)


def test_an_interrupted_run_ends_on_the_same_weights(tmp_path):
    whole, parts, other = (tmp_path / f"{name}.safetensors" for name in "abc")
    list(trainer(whole, steps=8).run())
    list(trainer(other, steps=8, seed=1).run())
    with closing(trainer(parts, steps=8).run()) as run:
        list(islice(run, 3))
    assert not parts.exists()
    with pytest.raises(tangentscope.CheckpointError, match="other settings"):
        trainer(parts, steps=9)
    assert list(trainer(parts, steps=8).run()) == [4, 5, 6, 7, 8]

    first, resumed, reseeded = (
        tangentscope.load_model(p).state_dict() for p in (whole, parts, other)
    )
    assert all(torch.equal(first[name], resumed[name]) for name in first)
    assert not torch.equal(first["head.weight"], reseeded["head.weight"])
    assert (read_header(parts).task, read_header(parts).training["steps_done"]) == (TASK, 8)
    assert not list(tmp_path.glob("*.resume"))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_narrow_paper_model_learns(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    task = TrainedTask.standard(ADVECTION, n=16, bandwidth=1, trained_range=(0.9, 1.0))
    # With half as many steps, the seed and the number of threads decide whether it has learned.
    changes = {"steps": 600, "rate": 5e-3, "warmup": 20, "demos": 1, "batch": 16}
    path, config = tmp_path / "paper.safetensors", SMALL | {"head": 8}
    list(trainer(path, device, "paper", task, config=config, **changes).run())
    report = tangentscope.audit("advection", c=0.95, model=path, demos=1, modes=1, base="random")
    assert report.metrics.prediction_error < 0.25
    assert report.metrics.map_error < 0.25


@pytest.mark.parametrize("corruption", [0, 1])
def test_a_batch_s_demos_share_the_query_s_speed_unless_corrupted(corruption):
    recipe = recipe_for(ADVECTION, operators=1000, corruption=corruption)
    batch = Pool(TASK, recipe, lambda _: None).batch(0)

    def turn(u, v):
        return np.fft.rfft(v.numpy())[..., 1] / np.fft.rfft(u.numpy())[..., 1]

    demos, queries = turn(batch.demo_u, batch.demo_v), turn(batch.query, batch.target)
    assert np.allclose(demos, demos[:, :1], atol=1e-4)
    assert np.allclose(demos[:, :1], queries, atol=1e-4) == (not corruption)
    assert fourier.mode_energy(batch.query[0, 0].numpy())[3:].sum() < 1e-12


def test_ctrl_c_saves_the_run_and_a_cut_save_names_its_remedy(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def interrupt(step, _):
        if step == 3:
            signal.raise_signal(signal.SIGINT)

    settings = {"out": tmp_path / "a.safetensors", "steps": 5, "config": SMALL, "operators": 4}
    with pytest.raises(KeyboardInterrupt):
        tangentscope.train("advection", compiled=False, on_step=interrupt, **settings)
    [saved] = tmp_path.iterdir()
    assert read_header(saved).training["steps_done"] == 3
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(tangentscope.CheckpointError, match="Delete .*resume to start"):
        tangentscope.train("advection", **settings)


def test_a_name_is_reserved_and_a_bad_place_found_before_training(tmp_path):
    def second_run(*_):
        tangentscope.train("advection", force=True, **settings)

    settings = {"out": tmp_path / "a.safetensors", "steps": 1, "config": SMALL, "operators": 4}
    with pytest.raises(tangentscope.RequestError, match="another run"):
        tangentscope.train("advection", compiled=False, on_step=second_run, **settings)
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot write"):
        tangentscope.train("advection", out=tmp_path / "file" / "a.safetensors")


def test_a_batch_that_does_not_fit_gives_the_same_step_in_parts(monkeypatch):
    whole, parts = trainer(None, steps=1), trainer(None, steps=1)
    loss = parts.network.loss

    def small_gpu(batch):
        if len(batch.query) > 3:
            raise torch.OutOfMemoryError
        return loss(batch)

    monkeypatch.setattr(parts.network, "loss", small_gpu)
    assert [*whole.run()] == [*parts.run()]
    assert parts.loss == pytest.approx(whole.loss)
    torch.testing.assert_close(parts.network.head.weight.grad, whole.network.head.weight.grad)


def test_training_seeds_no_gpu_s_generator(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    first, second = trainer(None, steps=1), trainer(None, steps=1)
    assert seeds == []
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict())
