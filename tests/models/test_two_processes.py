"""Audits in a run on two real processes. A wait for the other one would fail the whole launch."""

from pathlib import Path

import pytest
import torch
from in_training import assert_same_bits
from scripts import python

import tangentscope as ts


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def printed(folder):
    return python(Path(__file__).parents[1] / "support" / "two_ranks.py", folder, cwd=folder)


@pytest.fixture(scope="module")
def ranks(folder, printed):
    return [torch.load(folder / f"rank-{rank}.pt", weights_only=True) for rank in (0, 1)]


def test_rank_0_audits_a_ddp_module_alone_however_it_is_wrapped(ranks):
    errors = ranks[0]["audits_on_rank_0"]["errors"]
    assert len(errors) == 7
    assert errors == pytest.approx(dict.fromkeys(errors, errors["inner"]), rel=1e-4)


@pytest.mark.parametrize("check", ["audits_on_rank_0", "in_lightning"])
def test_audits_on_rank_0_change_no_bit_of_either_rank_s_training(ranks, check):
    for seen in ranks:
        assert_same_bits(seen[check]["with"], seen[check]["without"])


def test_the_callback_gives_both_ranks_its_numbers_and_its_refusal_and_saves_once(ranks, folder):
    first, second = (seen["in_lightning"] for seen in ranks)
    assert_same_bits(first["logged"], second["logged"])
    assert len([*(folder / "runs").iterdir()]) == 2
    card = ts.load(folder / "runs" / "Surrogate-epoch-0001.tscope")
    assert first["logged"]["audit/gradient_error"] == pytest.approx(card.scores.gradient_error)
    assert all("cannot be multiplied" in each["failure"] for each in (first, second))


def test_the_plain_loop_s_form_imports_no_lightning_and_works_only_on_rank_0(ranks, printed):
    assert printed.startswith("[]")
    assert ("audit/anomaly_error" in ranks[0]["plain_loop"], ranks[1]["plain_loop"]) == (True, {})


@pytest.mark.parametrize("check", ["synchronised_statistics", "accelerated"])
def test_sync_batch_norm_and_accelerate_s_ddp_in_bf16_give_the_plain_module_s_error(ranks, check):
    error, plain = ranks[0][check]
    assert error == pytest.approx(plain, rel=1e-5)


def test_ddp_averages_the_tangent_loss_s_gradient_with_or_without_another_loss(ranks):
    for first, second in zip(*(seen["tangent_gradients"] for seen in ranks), strict=True):
        assert not torch.allclose(first["own"], second["own"], rtol=0.01)
        for gradient in (*first["ddp"], *second["ddp"]):
            torch.testing.assert_close(gradient, (first["own"] + second["own"]) / 2)


def test_fsdp_is_refused_by_name_and_the_remedy_works(ranks):
    seen = ranks[0]["sharded"]
    assert [text for text in seen["refusals"] if "sharded by FSDP" not in text] == []
    assert seen["errors"][0] == seen["errors"][1]
