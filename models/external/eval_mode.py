"""Holding a user's modules in eval mode, and handing them back exactly as they were."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from ...core.device import audit_mode, differentiable_recurrence
from ...errors import ModelError
from .contents import contents_of
from .generators import Generator, generators_among, states_kept
from .nnx import NnxSnapshot, is_nnx
from .parallel import is_compiled, on_its_own, refuse_sharded
from .snapshots import ArrayValues, Attributes, Values, arrays_among, data_in

# Each thread's modules that are held. A model and a truth may both meet one, and only the first
# of them sees it as the user left it.
_HELD: set[tuple[int, nn.Module]] = set()


class EvalMode:
    """A context that holds a function's modules in eval mode, with any other that gets called."""

    def __init__(self, function: Callable[..., Any], held: list[Any]) -> None:
        """`held` is what is `reachable` from the function."""
        self._function = function
        self._modules = [item for item in held if isinstance(item, nn.Module)]
        self._nnx_parts = [i for i in held if is_nnx(i, "Module") or is_nnx(i, "Variable")]
        self.replicas: list[DistributedDataParallel] = []
        # How often it has been entered from outside. Between two holds the weights may change.
        self.holds = 0
        # Copying the weights is slow, so it stops once a trial has left them as they were.
        self._may_write_weights = True
        self._was_tried = False
        self._held = ExitStack()
        self._forget()

    def _forget(self) -> None:
        self._thread: int | None = None
        self._met: set[nn.Module] = set()
        self._nnx = NnxSnapshot([])
        self._snapshots: list[Attributes | Values] = []
        self._statistics: list[Values] = []
        self._weights: list[Values | ArrayValues] = []
        self._last_checks: dict[Callable[[], None], None] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy finds the generators of its own function."""
        found = ("_contents", "generators", "nnx_parts")
        return {name: value for name, value in vars(self).items() if name not in found}

    @cached_property
    def _contents(self) -> list[object]:
        return contents_of(self._function, *self._met)

    @cached_property
    def generators(self) -> list[Generator]:
        return generators_among(self._contents)

    @cached_property
    def nnx_parts(self) -> list[Any]:
        every = (*self._nnx_parts, *self._contents)
        parts = (each for each in every if is_nnx(each, "Pytree") or is_nnx(each, "Variable"))
        return list({id(each): each for each in parts}.values())

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if self._thread is not None:  # already held, further out
            yield
            return
        self.holds += 1
        with self._held as stack:
            for context in _exact_arithmetic():
                stack.enter_context(context)
            stack.callback(self._forget)
            self._thread = threading.get_ident()
            stack.enter_context(states_kept(self.generators))
            stack.callback(NnxSnapshot(self.nnx_parts).restore)
            for module in (each for each in self.nnx_parts if is_nnx(each, "Module")):
                module.eval()
            self._nnx = NnxSnapshot(self.nnx_parts)
            for module in self._modules:
                self._hold(module)
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(self._hold))
            yield
            for check in list(self._last_checks):
                check()
            if self._was_tried and self._may_write_weights:
                self._may_write_weights = any(each.changed for each in self._weights)

    def before_release(self, check: Callable[[], None]) -> None:
        """Run a check at the end of this hold, before the modules are put back as they were."""
        self._last_checks[check] = None

    @property
    def changed(self) -> bool:
        """Whether the calls have left anything in the modules."""
        snapshots = *self._snapshots, *self._weights
        return self._nnx.changed or any(each.changed for each in snapshots)

    def finds_more_generators(self) -> bool:
        """Look again for generators, since a function may make one at its first call."""
        known = len(self.generators)
        del self._contents, self.generators
        self._held.enter_context(states_kept(self.generators))
        return len(self.generators) > known

    def check_trial(self) -> None:
        """Refuse a model whose train mode is frozen into a graph, where eval() cannot reach it."""
        self._was_tried = True
        if any(each.changed for each in self._statistics):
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
        thread = threading.get_ident()
        if module in self._met or thread != self._thread:
            return
        parts = [part for part in module.modules() if part not in self._met]
        refuse_sharded(parts)
        self._met.update(parts)
        for ddp in (part for part in parts if isinstance(part, DistributedDataParallel)):
            self._held.enter_context(on_its_own(ddp))
            if ddp not in self.replicas:
                self.replicas.append(ddp)
        if any(map(is_compiled, parts)):  # it warns of our own hook, at every call
            self._held.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
        self._held.enter_context(differentiable_recurrence([module]))
        if parts := [part for part in parts if (thread, part) not in _HELD]:
            newly_held = {(thread, part) for part in parts}
            _HELD.update(newly_held)
            self._held.callback(_HELD.difference_update, newly_held)
            self._enter_eval_mode(parts)
            self._take_snapshots(module, parts)

    def _enter_eval_mode(self, parts: list[nn.Module]) -> None:
        # A train() of the user's own may write into the weights, as LoRA's does.
        if any(type(part).train is not nn.Module.train for part in parts):
            self._held.callback(Values([*_weights_of(parts), *_buffers_of(parts)]).restore)
        modes = {part: getattr(part, "training", False) for part in parts}
        self._held.callback(_set_modes, modes)
        _set_modes(dict.fromkeys(parts, False))

    def _take_snapshots(self, module: nn.Module, parts: list[nn.Module]) -> None:
        statistics = Values(_buffers_of(parts, prefix="running_"))
        data = data_in(parts)
        weights = _copies_of(parts, data) if self._may_write_weights else ()
        others = Attributes(module, parts, data), Values(_buffers_of(parts))
        for snapshot in (*weights, *others):
            self._held.callback(snapshot.restore)
        self._statistics.append(statistics)
        self._weights += weights
        self._snapshots += others


def _copies_of(parts: list[nn.Module], data: list[Any]) -> tuple[Values, ArrayValues]:
    """Copies of the weights, and of the tensors and arrays among the other data."""
    arrays = [*arrays_among(data)]
    tensors = {*_weights_of(parts), *filter(torch.is_tensor, arrays)}
    return Values(tensors, "cpu"), ArrayValues(each for each in arrays if not torch.is_tensor(each))


def _buffers_of(parts: list[nn.Module], prefix: str = "") -> Iterator[Tensor]:
    for part in parts:
        named = part.named_buffers(recurse=False)
        yield from (tensor for name, tensor in named if name.startswith(prefix))


def _weights_of(parts: list[nn.Module]) -> Iterator[Tensor]:
    """The parameters, and the tensors that are plain attributes."""
    for part in parts:
        yield from part.parameters(recurse=False)
        yield from (each for each in vars(part).values() if torch.is_tensor(each))


def _set_modes(modes: dict[nn.Module, bool]) -> None:
    for module, training in modes.items():
        if getattr(module, "training", training) != training:
            with suppress(NotImplementedError):  # an exported module has no modes
                module.train(training)


def _exact_arithmetic() -> Iterator[AbstractContextManager[object]]:
    """Contexts that turn off fused attention and compiled graphs, which lack some derivatives."""
    yield audit_mode()
    yield sdpa_kernel(SDPBackend.MATH)
    if "torch._dynamo" in sys.modules:  # importing it takes seconds
        yield torch.compiler.set_stance("force_eager")
    if jax := sys.modules.get("jax"):
        yield jax.default_matmul_precision("highest")
