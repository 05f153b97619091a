"""A score in a checkpoint is that of the weights in it."""

import datetime
import json
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch import callbacks
from linear import size_over_motion
from lit_model import QUIET
from safetensors import safe_open
from torch.utils.data import DataLoader

import tangentscope as ts
from tangentscope.cures.repair.checkpoints import CheckpointTraining
from tangentscope.cures.repair.settings import RepairSettings
from tangentscope.models.loading import model_of
from tangentscope.models.training.loop import Duration
from tangentscope.problems.prompting import Prompting
from tangentscope.problems.surrogate import Surrogate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:.*lightning")

STATES = ts.random_states(0, 8, 16, bandwidth=4)
RUNS = np.stack([np.roll(STATES[:2], step, -1) for step in range(3)], axis=1)
SCORE = "audit/one_step_error"


class Gain(lightning.LightningModule):
    """Its relative error is exactly 1 − gain."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(0.0))

    def forward(self, u):
        return self.gain * u.roll(1, -1)

    def training_step(self, u):
        return (self(u) - u.roll(1, -1)).square().mean()

    def validation_step(self, u):
        return self.training_step(u)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, *others, validates=False, **options):
    loader = DataLoader(torch.tensor(STATES).float(), 2)
    settings = QUIET | {"default_root_dir": folder, "logger": False, "max_epochs": 2} | options
    lightning.Trainer(callbacks=[*others], **settings).fit(Gain(), *[loader] * (1 + validates))


def audit(**options):
    return ts.AuditCallback(data=RUNS, free_steps=2, **options)


def error_of(path):
    gain = torch.load(path, weights_only=True)["state_dict"]["gain"].item()
    return (1 - gain) * size_over_motion(RUNS)


def assert_scores_are_their_own(checkpoint, count):
    assert len(checkpoint.best_k_models) == count
    for path, score in checkpoint.best_k_models.items():
        assert score.item() == pytest.approx(error_of(path), rel=1e-4)


@pytest.mark.skipif(not hasattr(callbacks, "WeightAveraging"), reason="needs a newer Lightning")
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("options", [{}, {"validates": True, "val_check_interval": 0.5}])
def test_averaged_weights_get_their_own_score(tmp_path, order, options):
    best = callbacks.ModelCheckpoint(monitor=SCORE, save_top_k=-1)
    both = [callbacks.WeightAveraging(), audit()][::order]
    fit(tmp_path, *both, best, max_epochs=1, **options)
    assert_scores_are_their_own(best, 2 if options else 1)


def test_weights_that_a_later_callback_changes_are_audited_again(tmp_path):
    halve = callbacks.LambdaCallback(on_train_epoch_end=lambda _, module: module.gain.data.div_(2))
    best = callbacks.ModelCheckpoint(monitor=SCORE, save_top_k=-1)
    fit(tmp_path, audit(), halve, best, validates=True, max_epochs=1)
    assert_scores_are_their_own(best, 1)


def test_checkpoints_between_audits_are_audited_too(tmp_path):
    by_epoch = callbacks.ModelCheckpoint(tmp_path / "a", monitor=SCORE, save_top_k=3)
    by_step = callbacks.ModelCheckpoint(
        tmp_path / "b", monitor=SCORE, save_top_k=-1, every_n_train_steps=5
    )
    fit(tmp_path, audit(every=9), by_epoch, by_step, max_epochs=3)
    assert_scores_are_their_own(by_epoch, 3)
    assert_scores_are_their_own(by_step, 2)


def test_a_score_in_a_file_s_name_is_its_own(tmp_path):
    name = f"{{{SCORE}:.6f}}"
    named = callbacks.ModelCheckpoint(tmp_path, name, save_top_k=-1, auto_insert_metric_name=False)
    fit(tmp_path, audit(every=9), named, max_epochs=3)
    paths = sorted(tmp_path.glob("*.ckpt"))
    assert [float(path.stem) for path in paths] == pytest.approx([*map(error_of, paths)], abs=1e-5)
    assert len(paths) == 3


def test_keeping_only_the_best_costs_no_further_audits(tmp_path):
    fit(tmp_path, audit(every=9), best := callbacks.ModelCheckpoint(monitor=SCORE), max_epochs=3)
    assert_scores_are_their_own(best, 1)
    assert len([*Path(tmp_path, "runs").iterdir()]) == 2


def test_a_scored_checkpoint_by_the_clock_is_refused(tmp_path):
    hourly = callbacks.ModelCheckpoint(
        monitor=SCORE, train_time_interval=datetime.timedelta(hours=1)
    )
    with pytest.raises(ts.RequestError, match="every_n_train_steps"):
        fit(tmp_path, audit(), hourly)


def test_a_checkpoint_that_is_trained_further_loses_its_loss():
    network = ts.load_model("advection")
    assert model_of(network).metadata.training["loss"] > 0
    next(network.parameters()).mul_(2)
    assert model_of(network).metadata.training.keys() == {"recipe", "changed_since"}


def test_a_repair_that_keeps_earlier_weights_records_no_loss_of_later_ones():
    training = CheckpointTraining(
        Surrogate(model_of("advection"), ts.Problem("advection"), Prompting())
    )
    trained = training.run(RepairSettings(), Duration(1, None), lambda _: None)
    assert trained.with_weights(trained.shortlist.given).record["loss"] is None


def test_a_repaired_model_that_is_trained_further_is_saved_without_the_repair_s_errors(tmp_path):
    def saved():
        better.save(path := tmp_path / "weights.safetensors")
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["repair"])

    net, truth = torch.nn.Linear(16, 16), torch.sin
    better = ts.repair(net, truth=truth, states=STATES, steps=2, weight=0, free_steps=5)
    assert "kept_step" in saved()
    better.model.bias.data += 1
    assert saved() == {"changed_since": True}
