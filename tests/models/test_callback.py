"""`AuditCallback` with the real Lightning, under both of its names."""

import math

import lightning
import pytest
import pytorch_lightning
import torch
from in_training import TEST, Net, assert_same_bits, heat
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lit_model import QUIET, loader, module_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tangentscope as ts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:.*lightning")


@pytest.fixture(scope="module")
def asked():
    reference = ts.reference(heat, states=TEST[:2], steps=4, on_progress=lambda *_: None)
    return {"truth": reference, "free_steps": 8}


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trainer(*callbacks, package=lightning, **options):
    return package.Trainer(callbacks=[*callbacks], **QUIET, **{"max_epochs": 2} | options)


def saved(folder):
    return sorted(path.stem for path in folder.iterdir())


def test_training_in_bf16_is_unchanged_and_is_audited_in_float32(asked):
    def trained(*callbacks):
        module = module_of(pytorch_lightning)
        fit = trainer(*callbacks, package=pytorch_lightning, precision="bf16-mixed").fit
        fit(module, loader(), loader(shuffle=False))
        modes = [each.training for each in module.modules()]
        return module, (module.state_dict(), modes, torch.get_rng_state())

    module, with_audits = trained(callback := ts.AuditCallback(**asked))
    assert_same_bits(with_audits, trained()[1])
    assert callback.card.scalars() == pytest.approx(ts.assess(module.net, **asked).scalars())


def test_the_tangent_loss_of_an_exact_model_is_zero_inside_a_bf16_step():
    module, term, losses = module_of(lightning), ts.TangentLoss(truth=Net().double()), []
    module.training_step = lambda pair: losses.append(term(module, pair[0][:4])) or losses[-1]
    trainer(precision="bf16-mixed", max_steps=1).fit(module, loader())
    assert losses[0] < 2e-3
    assert module.net.layers[0].weight.grad.any()


def test_checkpoints_and_tensorboard_get_the_numbers_of_the_weights_at_that_time(asked):
    best = ModelCheckpoint(monitor="audit/tangent_error", save_top_k=-1)
    run = trainer(best, ts.AuditCallback("net", **asked), val_check_interval=0.5, max_epochs=1)
    run.fit(module_of(lightning), loader(), loader(shuffle=False))
    events = EventAccumulator(run.log_dir).Reload().Scalars("audit/tangent_error")
    assert [each.step for each in events] == [1, 2]
    for (path, score), event in zip(best.best_k_models.items(), events, strict=True):
        ts.load_weights(net := Net(), path)
        assert score == event.value == pytest.approx(ts.assess(net, **asked).scores.tangent_error)


def test_an_epoch_of_nan_stops_nothing_and_leaves_a_gap_in_the_curve(asked):
    def spoil(run, module):
        module.net.layers[1].running_mean.fill_(0 if run.current_epoch else math.nan)

    stopping = EarlyStopping("audit/gradient_error")
    run = trainer(LambdaCallback(on_train_epoch_end=spoil), ts.AuditCallback(**asked), stopping)
    with pytest.warns(UserWarning, match="audit/gradient_error was not measured"):
        run.fit(module_of(lightning), loader())
    [event] = EventAccumulator(run.log_dir).Reload().Scalars("audit/gradient_error")
    assert (event.step, event.value) == (4, stopping.best_score)


def test_a_resumed_run_goes_on_in_its_folder_and_under_its_name(asked, tmp_path):
    def fit(root, epochs, **resumed):
        callbacks = ts.AuditCallback(every=3, **asked), EarlyStopping("audit/anomaly_error", 0, 9)
        run = trainer(*callbacks, default_root_dir=root, max_epochs=epochs)
        run.fit(module_of(lightning), loader(), **resumed)
        return run.checkpoint_callback.best_model_path

    checkpoint = fit("first", 1)
    fit("first", 1), fit("elsewhere", 5, ckpt_path=checkpoint)
    assert saved(tmp_path / "first" / "runs") == [
        "Surrogate-2-epoch-0000",
        *(f"Surrogate-epoch-000{epoch}" for epoch in (0, 1, 2, 4)),
    ]


def test_a_wrong_set_up_fails_before_the_first_step(asked):
    class WithoutForward(type(module_of(lightning))):
        forward = lightning.LightningModule.forward

    runs = {"data": TEST[:, None].repeat(2, axis=1)}
    for module, callbacks, cause in [
        (WithoutForward(), [ts.AuditCallback(**asked)], 'no forward; give model="net"'),
        (module_of(lightning), [ts.AuditCallback("fno", **asked)], "no attribute 'fno'"),
        (
            module_of(lightning),
            [ts.AuditCallback(**runs), EarlyStopping("audit/gradient_error")],
            "audit/gradient_error is monitored, but this set-up gives only audit/anomaly_error",
        ),
    ]:
        with pytest.raises(ts.TangentscopeError, match=cause):
            (run := trainer(*callbacks)).fit(module, loader())
        assert run.global_step == 0
