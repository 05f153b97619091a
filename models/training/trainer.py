"""Training one of our networks, and the file that lets it resume."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...core.device import bf16_is_faster
from ...core.memory import is_out_of_memory
from ...errors import CheckpointError, ModelError
from ..architectures import get_architecture
from ..checkpoint import build_network, load_tensors, save_checkpoint, save_tensors
from ..header import Header
from ..networks.network import Batch, Network
from ..task import TrainedTask
from .data import Pool
from .loop import Duration, TrainingLoop
from .optimizers import build_optimizers, learning_rate
from .recipe import Recipe

_SECONDS_BETWEEN_SAVES = 30


class Trainer(TrainingLoop):
    """A run that trains a built-in network, and writes it to `path` if there is one.

    Until it ends, `path` plus `.resume` holds the run's state. `start` is a trained network,
    whose weights are copied to begin with.
    """

    def __init__(
        self,
        task: TrainedTask,
        recipe: Recipe,
        path: Path | None,
        device: torch.device,
        *,
        compiled: bool,
        start: Network | None = None,
    ) -> None:
        self.task = task
        self.recipe = recipe
        self.path = path
        self.device = device
        self.resume_path = path and path.with_name(path.name + ".resume")
        self._together = recipe.batch
        self._pool: Pool | None = None
        self._header = Header(architecture=recipe.architecture, config=recipe.config, task=task)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)  # no GPU's generator is touched
            self.network = build_network(self._header).to(device)
        if start:
            self.network.load_state_dict(start.state_dict())
        if recipe.tangent_weight and not get_architecture(recipe.architecture).is_icon:
            raise ModelError(
                f"a {recipe.architecture} model is linear in its query, so its outputs already "
                "teach its tangents"
            )
        # How the network that it starts from was made.
        self.history: dict[str, Any] = {}
        optimizers = build_optimizers(self.network, recipe)
        duration = Duration(recipe.steps, recipe.minutes)
        super().__init__(list(self.network.parameters()), optimizers, duration)
        single = next(self.network.parameters()).dtype == torch.float32
        # A difference of two nearby outputs is lost in bf16. A repair's control has none, but it
        # must differ from the repair in its loss alone.
        self.bf16 = single and not (recipe.tangent_weight or start) and bf16_is_faster(device)
        compiled = compiled and self.network.compiles
        self._compiled = torch.compile(self._loss, dynamic=False) if compiled else None
        if self.resume_path and self.resume_path.exists():
            self._resume(self.resume_path)

    def seconds_per_step(self) -> float:
        """How long a step takes on made-up data. It has no effect on the run."""
        recipe, grid = self.recipe, self.task.grid
        demos, queries = (
            torch.arange(grid.size).sin().repeat(recipe.batch, k, 1).unflatten(2, grid.shape)
            for k in (recipe.demos, recipe.queries)
        )
        seen = torch.full(queries.shape[:2], recipe.demos)
        tangents = (queries + 2, queries + 3) if recipe.tangent_weight else ()
        for _ in range(2):  # the first pass compiles
            start = time.perf_counter()
            self._backward(Batch(demos, demos + 1, queries, queries + 1, seen, *tangents)).item()
        return time.perf_counter() - start

    def prepare(self, on_solved: Callable[[int], None] = lambda _: None) -> Pool:
        """Solve the training pairs, unless that is done."""
        self._pool = self._pool or Pool(self.task, self.recipe, on_solved)
        return self._pool

    def run(self, *, half: bool = False) -> Generator[int, None, None]:
        """Yield after each step. However the run is stopped, its state is saved."""
        self.prepare()
        saved_at = self.seconds
        with closing(self.steps()) as steps:
            try:
                for step in steps:
                    if self.seconds - saved_at > _SECONDS_BETWEEN_SAVES:
                        self._save_state()
                        saved_at = self.seconds
                    yield step
            except (GeneratorExit, KeyboardInterrupt):
                if not self.is_within_a_step:  # half a step would not resume to the same weights
                    self._save_state()
                raise
        if self.path and self.resume_path:
            save_checkpoint(self.path, self.describe(), self.network, half=half)
            self.resume_path.unlink(missing_ok=True)

    def _gradient(self) -> float:
        loss = self._backward(self.prepare().batch(self.step)).item()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        return loss

    def _set_rates(self, done_after: float) -> None:
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate(self.recipe, self.step, self.done)

    def on_device(self, batch: Batch) -> Batch:
        return Batch._make(None if part is None else part.to(self.device) for part in batch)

    def _loss(self, batch: Batch) -> Tensor:
        if batch.direction is None:
            return self.network.loss(batch)
        outputs, tangents = self.network.errors(batch)
        return outputs + self.recipe.tangent_weight * tangents

    def _backward(self, batch: Batch) -> Tensor:
        """Leave a batch's gradient in the weights, taking it in parts if memory runs out."""
        self.network.zero_grad()
        prompts = len(batch.query)
        losses = []
        try:
            for start in range(0, prompts, self._together):
                taken = slice(start, start + self._together)
                part = Batch._make(None if each is None else each[taken] for each in batch)
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                    loss = (self._compiled or self._loss)(self.on_device(part))
                loss = loss * (len(part.query) / prompts)
                loss.backward()
                losses.append(loss.detach())
            return torch.stack(losses).sum()
        except torch._dynamo.exc.TorchDynamoException as error:
            cause = str(error).splitlines()[0]
            warnings.warn(f"training without torch.compile: {cause}", stacklevel=1)
            self._compiled = None
        except (RuntimeError, MemoryError) as error:
            if self._together == 1 or not is_out_of_memory(error):
                raise
            self._together = (self._together + 1) // 2
        return self._backward(batch)

    def describe(self) -> Header:
        training = {
            "recipe": self.recipe.model_dump(),
            "steps_done": self.step,
            "seconds": round(self.seconds, 1),
            "loss": self.loss,
            "device": self.device.type,
            "threads": torch.get_num_threads(),
            "precision": "bf16" if self.bf16 else "full",
            "torch": str(torch.__version__),
        } | self.history
        config = self.network.config.model_dump()
        return self._header.model_copy(update={"config": config, "training": training})

    def _save_state(self) -> None:
        if not self.resume_path:
            return
        tensors = {f"network/{name}": w for name, w in self.network.state_dict().items()}
        for which, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{which}/{index}/{key}": value for key, value in state.items()}
        save_tensors(self.resume_path, self.describe(), tensors)

    def _resume(self, path: Path) -> None:
        try:
            header, tensors = load_tensors(path)
        except CheckpointError as error:
            raise CheckpointError(f"{error}. Delete {path} to start this run again") from None
        if (header.task, Recipe(**header.training["recipe"])) != (self.task, self.recipe):
            raise CheckpointError(
                f"{path} is an unfinished run with other settings; repeat its "
                "command, choose another name, or delete that file"
            )
        self.step = header.training["steps_done"]
        self.seconds = header.training["seconds"]
        self.loss = header.training["loss"]
        owners: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in tensors.items():
            owner, key = name.split("/", 1)
            owners[owner][key] = tensor
        self.network.load_state_dict(owners["network"])
        for which, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for name, tensor in owners[str(which)].items():
                index, key = name.split("/")
                state[int(index)][key] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
