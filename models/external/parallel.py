"""Models that are trained on several processes, of which only one may be auditing."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ...errors import ModelError


def unwrapped(model: Any) -> Any:
    """The module inside DDP, DataParallel and torch.compile, whose signatures say nothing."""
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if is_compiled(model) else model


def is_compiled(model: Any) -> bool:
    return isinstance(model, nn.Module) and "_orig_mod" in dict(model.named_children())


@contextmanager
def on_its_own(ddp: DistributedDataParallel) -> Iterator[None]:
    """A context in which no call waits for another process, or changes what DDP will send.

    Replacing `forward` would come too late for a module that is first seen as it is called.
    """
    if "_pre_forward" in vars(ddp):  # already held, further out
        yield
        return
    vars(ddp).update(_pre_forward=lambda *given, **named: (given, named), _post_forward=lambda x: x)
    try:
        yield
    finally:
        del ddp._pre_forward, ddp._post_forward


def averaged_in_backward(
    replicas: Iterable[DistributedDataParallel], losses: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    """Losses that were computed `on_its_own`, with gradients that are shared as any others are."""
    for ddp in replicas:
        if not (losses[0].requires_grad and ddp.require_backward_grad_sync):
            continue
        if ddp.static_graph:
            sends_buffers = ddp.require_forward_param_sync
            losses = ddp._post_forward(losses)
            ddp.require_forward_param_sync = sends_buffers
            continue
        # Only once a backward pass comes, since one process may compute a loss just to log it.
        graphs = [*losses] if ddp.find_unused_parameters else []
        for loss in losses:
            loss.register_hook(partial(_expect_gradients, ddp, graphs))
    return losses


def _expect_gradients(ddp: DistributedDataParallel, graphs: list[Tensor], _: Tensor) -> None:
    with suppress(RuntimeError):  # the gradients of another loss are already being averaged
        ddp._check_reducer_finalized()
        ddp.reducer.prepare_for_backward(graphs)


def refuse_sharded(parts: Iterable[nn.Module]) -> None:
    """Refuse a model whose every call needs all the processes: an audit's calls differ in each."""
    fsdp, tensors = map(sys.modules.get, ("torch.distributed.fsdp", "torch.distributed.tensor"))
    for part in parts if fsdp or tensors else ():
        # The mark is on each module inside the wrapper class or under `fully_shard`.
        if vars(part).get("_is_fsdp_managed_module") or (
            fsdp and isinstance(part, fsdp.FullyShardedDataParallel)
        ):
            raise _sharded("FSDP")
        if tensors and any(isinstance(w, tensors.DTensor) for w in part.parameters(recurse=False)):
            raise _sharded("DTensor")


def _sharded(by: str) -> ModelError:
    return ModelError(
        f"the model's weights are sharded by {by}, so no process can call it alone. On every rank, "
        "gather them with torch's `get_model_state_dict(model, options=StateDictOptions("
        "full_state_dict=True))`; then give a plain copy of the model, after "
        "`load_weights(copy, weights)`"
    )
