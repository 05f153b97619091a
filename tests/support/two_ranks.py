"""Two gloo processes on loopback. usage: two_ranks.py FOLDER. Each writes what it saw there."""

import os
import sys
import types
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from accelerate import Accelerator
from in_training import SHORT, TEST, Net, batch, heat, tangent_error
from lit_model import QUIET, loader, module_of
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP

import tangentscope as ts

# No closure or global leads to what this holds, so it is first seen when it is called.
hidden = types.ModuleType("hidden")


def own_batch():
    return batch(slice(dist.get_rank(), None, 2))


def trained(model, between_steps):
    torch.manual_seed(dist.get_rank())
    optimizer, (u, v) = torch.optim.SGD(model.parameters(), 0.05), own_batch()
    for step in range(3):
        optimizer.zero_grad()
        loss = (model(u) - v).square().mean()
        between_steps(step)
        loss.backward()
        optimizer.step()
        between_steps(step)
        dist.barrier()
    return model.state_dict()


def audits_on_rank_0(folder):
    ddp, errors = DDP(Net()), {}
    hidden.net, compiled = ddp, torch.compile(ddp, backend="eager")

    def audit(step):
        if dist.get_rank():
            return None
        if errors:
            ts.TangentLoss(truth=heat)(ddp, own_batch()[0][:2]).item()
            return step == 1 and tangent_error(ddp)
        errors.update(
            inner=tangent_error(ddp.module),
            ddp=tangent_error(ddp),
            closure=tangent_error(lambda u: ddp(u[None])),
            method=tangent_error(ddp.forward),
            hidden=tangent_error(lambda u: hidden.net(u[None])),
            compiled=tangent_error(compiled),
            assess=ts.assess(ddp, truth=heat, states=TEST[:2], **SHORT).scores.tangent_error,
        )
        return ts.rollout(model=ts.FixedOperator(ddp), truth=heat, states=TEST, steps=2)

    with_audits = trained(ddp, audit)
    return {"errors": errors, "with": with_audits, "without": trained(DDP(Net()), lambda _: None)}


def synchronised_statistics(folder):
    return dist.get_rank() or [tangent_error(Net(nn.SyncBatchNorm)), tangent_error(Net())]


def tangent_gradients(folder):
    def gradient(model, with_outputs):
        (u, v), term = own_batch(), ts.TangentLoss(truth=heat)
        for _ in range(3):
            model.zero_grad()
            outputs = (model(u) - v).square().mean() if with_outputs else 0
            (outputs + term(model, u)).backward()
        return torch.cat([each.grad.flatten() for each in model.parameters()])

    def net():
        return Net(nn.Identity, dropout=0)

    options = {}, {"find_unused_parameters": True}, {"static_graph": True}
    return [
        {"own": gradient(net(), both), "ddp": [gradient(DDP(net(), **o), both) for o in options]}
        for both in (True, False)
    ]


def accelerated(folder):
    model = Accelerator(cpu=True, mixed_precision="bf16").prepare(Net())
    assert isinstance(model, DDP)
    return dist.get_rank() or [tangent_error(model), tangent_error(Net())]


def refusal(call, *arguments):
    try:
        call(*arguments)
    except ts.TangentscopeError as error:
        return str(error)
    return "no refusal"


def sharded(folder):
    wrapped = FullyShardedDataParallel(Net(), device_id=torch.device("cpu"))
    hidden.net = marked = fully_shard(Net(), mesh=init_device_mesh("cpu", (2,)))
    weights = get_model_state_dict(marked, options=StateDictOptions(full_state_dict=True))
    if dist.get_rank():
        return None
    models = wrapped, wrapped.module, marked, lambda u: marked(u), lambda u: hidden.net(u)
    refusals = [refusal(tangent_error, model) for model in models]
    refusals.append(refusal(ts.TangentLoss(truth=heat), marked, own_batch()[0]))
    nn.init.zeros_((copy := Net()).layers[0].weight)
    ts.load_weights(copy, weights)
    return {"refusals": refusals, "errors": [tangent_error(copy), tangent_error(Net())]}


def in_lightning(folder):
    import lightning
    from lightning.pytorch.callbacks import EarlyStopping

    def fit(*callbacks):
        module = module_of(lightning)
        options = {"devices": 2, "strategy": "ddp", "max_epochs": 2, "default_root_dir": folder}
        (run := lightning.Trainer(callbacks=[*callbacks], **options, **QUIET)).fit(module, loader())
        return module.state_dict(), run.callback_metrics

    asked = {"truth": heat, "states": TEST[:1], **SHORT}
    weights, logged = fit(ts.AuditCallback(**asked), EarlyStopping("audit/gradient_error"))
    failure = refusal(fit, ts.AuditCallback(nn.Linear(7, 7), **asked))
    return {"with": weights, "without": fit()[0], "logged": logged, "failure": failure}


def plain_loop(folder):
    return ts.TrainingAudit(DDP(Net()), inputs=TEST, outputs=heat(TEST), folder=None)(0)


CHECKS = [audits_on_rank_0, synchronised_statistics, tangent_gradients, plain_loop]
CHECKS += [in_lightning, accelerated, sharded]


def main(rank, folder):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=90)
    )
    seen = {}
    for check in CHECKS:
        seen[check.__name__] = check(folder)
        dist.barrier()
    torch.save(seen, folder / f"rank-{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    ts.TrainingAudit(torch.sin, inputs=TEST, outputs=TEST, folder=None)(0)
    print([name for name in sys.modules if "lightning" in name])
    # Forking imports the libraries once for both.
    ts.AuditCallback()
    torch.multiprocessing.start_processes(main, (Path(sys.argv[1]),), 2, start_method="fork")
