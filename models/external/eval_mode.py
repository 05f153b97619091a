"""Holding a user's modules in eval mode, and handing them back exactly as they were."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from ...core.device import audit_mode, differentiable_recurrence
from ...errors import ModelError
from .nnx import NnxSnapshot, is_nnx
from .parallel import is_compiled, on_its_own, refuse_sharded


class EvalMode:
    """Holds the modules that it was told of, and any other that gets called."""

    def __init__(self, held: list[Any]) -> None:
        """`held` is what is `reachable` from the function."""
        self._modules = [item for item in held if isinstance(item, nn.Module)]
        self._nnx_parts = [i for i in held if is_nnx(i, "Module") or is_nnx(i, "Variable")]
        self._nnx = NnxSnapshot([])
        self.replicas: list[DistributedDataParallel] = []
        self._thread: int | None = None
        self._held = ExitStack()
        self._modes: dict[nn.Module, bool] = {}
        self._saved: list[tuple[nn.Module, str, Tensor, Tensor]] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if self._thread is not None:  # already held, further out
            yield
            return
        with self._held as stack:
            for context in _exact_arithmetic():
                stack.enter_context(context)
            stack.callback(self._release)
            self._thread = threading.get_ident()
            self._nnx = NnxSnapshot(self._nnx_parts)
            stack.callback(self._nnx.restore)
            self._nnx.enter_eval_mode()
            for module in self._modules:
                self._hold(module)
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(self._hold))
            yield

    def check_statistics(self) -> None:
        """Tracing and exporting freeze train mode into a graph, where eval() cannot reach it."""
        for module, name, _, before in self._saved:
            if name.startswith("running_") and not _equal(getattr(module, name), before):
                raise ModelError(
                    "the model updates its batch statistics even in eval mode, as one does that "
                    "was traced or exported in train mode; call eval() before tracing or exporting"
                )
        if self._nnx.statistics_changed:
            raise ModelError(
                "the model updates its batch statistics even after its eval(); call it with "
                "use_running_average=True, or call eval() before nnx.split"
            )

    def _hold(self, module: nn.Module, _inputs: Any = None) -> None:
        if module in self._modes or threading.get_ident() != self._thread:
            return
        parts = [part for part in module.modules() if part not in self._modes]
        refuse_sharded(parts)
        for ddp in (part for part in parts if isinstance(part, DistributedDataParallel)):
            self._held.enter_context(on_its_own(ddp))
            self.replicas += [ddp] * (ddp not in self.replicas)
        if any(map(is_compiled, parts)):  # it warns of our own hook, at every call
            self._held.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
        self._modes |= {part: getattr(part, "training", False) for part in parts}
        self._held.enter_context(differentiable_recurrence([module]))
        # A train() of the user's own may write into the weights, as LoRA's does.
        rewrites = any(type(part).train is not nn.Module.train for part in parts)
        for part in parts:
            weights = part.named_parameters(recurse=False) if rewrites else ()
            for name, tensor in (*part.named_buffers(recurse=False), *weights):
                if not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided:
                    self._saved.append((part, name, tensor, tensor.detach().clone()))
        for part in parts:
            _set_mode(part, False)

    def _release(self) -> None:
        for module, training in self._modes.items():
            _set_mode(module, training)
        for module, name, tensor, before in self._saved:
            if getattr(module, name, None) is not tensor:
                setattr(module, name, tensor)
            if not _equal(tensor, before):
                tensor.data = before
        self._thread, self._modes, self._saved = None, {}, []


def _set_mode(module: nn.Module, training: bool) -> None:
    if getattr(module, "training", training) != training:
        with suppress(NotImplementedError):  # an exported module has no modes
            module.train(training)


def _equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a != a) & (b != b)).all())


def _exact_arithmetic() -> Iterator[Any]:
    """Fused attention and compiled graphs lack the derivatives that an audit takes."""
    yield audit_mode()
    yield sdpa_kernel(SDPBackend.MATH)
    if "torch._dynamo" in sys.modules:  # importing it takes seconds
        yield torch.compiler.set_stance("force_eager")
    if jax := sys.modules.get("jax"):
        yield jax.default_matmul_precision("highest")
