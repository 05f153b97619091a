"""From a name, a path or an object to a model that can be audited."""

import hashlib
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import CheckpointError, ModelError, RequestError
from ..solvers.arrays import Eta, Matrix, State
from ..solvers.equation import Equation
from . import catalog
from .card import PAPER_PAIRS, ModelCard, NoOptions, RichardsonOptions
from .checkpoint import load_checkpoint, restore_network, save_checkpoint
from .compact import CompactIcon
from .compact_tangent import output_and_jacobian
from .device import choose_device
from .differentiation import audit_mode, batched_rows, to_array
from .flax import read_flax
from .header import Header
from .inspection import weights_digest
from .network import Network
from .prompts import Prompt
from .richardson import RichardsonModel
from .subject import Method, Subject, Tangent
from .task import PAPER_BANDWIDTH, PAPER_POINTS, Task
from .user import UserSubject

MODELS_KEPT_LOADED = 8


class NetworkSubject(Subject):
    def __init__(self, network: Network, card: ModelCard) -> None:
        self.network, self.card = network, card

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        like = next(self.network.parameters())
        return torch.tensor(values, dtype=like.dtype, device=like.device)

    def prompted(self, prompt: Prompt, options: NoOptions, eta: Eta) -> Callable[[State], Tangent]:
        network = self.network
        with audit_mode(), torch.no_grad():
            demos = self.tensor(prompt.u), self.tensor(prompt.v)
            if isinstance(network, RichardsonModel) and isinstance(options, RichardsonOptions):
                operator = network.encode(*demos, options, components=np.size(eta))
            else:
                operator = network.encode(*demos)

        def linearize(state: State) -> Tangent:
            with audit_mode():
                query = self.tensor(state).requires_grad_()
                output = operator(query)
                jacobian = batched_rows(output, query, network.rows_per_pass)
            return self.tangent(output, jacobian, "batched_reverse")

        return linearize

    def tangent(self, output: torch.Tensor, jacobian: Matrix, method: Method) -> Tangent:
        if not (output.isfinite().all() and np.isfinite(jacobian).all()):
            raise ModelError(f"{self.card.name} gives NaN or infinity for this request")
        return Tangent(to_array(output), jacobian, method, str(output.dtype).removeprefix("torch."))


class CompactSubject(NetworkSubject):
    """Only for a network that we loaded and nobody else holds: a user's may have been patched."""

    network: CompactIcon

    def prompted(self, prompt: Prompt, options: NoOptions, eta: Eta) -> Callable[[State], Tangent]:
        with audit_mode(), torch.inference_mode():
            memory = self.network.remember(self.tensor(prompt.u)[None], self.tensor(prompt.v)[None])

        def linearize(state: State) -> Tangent:
            with audit_mode(), torch.inference_mode():
                query = self.tensor(state)
                output, jacobian = output_and_jacobian(self.network, memory, len(prompt.u), query)
            return self.tangent(output, to_array(jacobian), "forward_mode")

        return linearize


def load_model(source: str | os.PathLike[str]) -> Network:
    """A model by its name in /models, or from a safetensors or Flax msgpack file; on the CPU."""
    path = _path_of(source)
    if _is_flax(path):
        header, network = _restore_flax(path, None)
        card = ModelCard.of_checkpoint(path.stem, _file_digest(path), "user", header)
        card = card.model_copy(update={"equation": None, "horizon": None, "trained_range": None})
    else:
        card = catalog.card_of_file(path)
        _, network = load_checkpoint(path)
        if catalog.card_of_file(path) != card:  # replaced between the two reads
            return load_model(path)
    network.origin = (card, weights_digest([network]))
    return network


def import_flax(path: Path, task: Task, destination: Path) -> None:
    header, network = _restore_flax(path, task)
    save_checkpoint(destination, header, network)


def subject_of(model: Any, equation: Equation[Any], device: str = "auto") -> Subject:
    """`model` is a name, a path, a loaded model, a user's callable, or None for the default."""
    if isinstance(model, Subject):
        return model
    if model is None or isinstance(model, str | os.PathLike):
        path = _path_of(equation.name if model is None else model)
        identity = _file_digest(path) if _is_flax(path) else catalog.card_of_file(path).sha256
        return _loaded(path, identity, device)
    if isinstance(model, Network) and model.origin:
        card, digest_when_loaded = model.origin
        if (digest := weights_digest([model])) != digest_when_loaded:
            card = card.model_copy(update={"sha256": digest, "source": "code"})
        return NetworkSubject(model, card)
    if not callable(model):
        raise RequestError(
            "model must be a name, a checkpoint's path, a FixedOperator or a callable "
            f"(demo_u, demo_v, query); got {type(model).__name__}"
        )
    return UserSubject(model)


@lru_cache(maxsize=MODELS_KEPT_LOADED)
def _loaded(path: Path, identity: str, device: str) -> Subject:
    with torch.inference_mode(False):
        network = load_model(path).to(choose_device(device))
    assert network.origin
    kind = CompactSubject if isinstance(network, CompactIcon) else NetworkSubject
    return kind(network, network.origin[0])


def _path_of(source: str | os.PathLike[str]) -> Path:
    if isinstance(source, str):
        known = catalog.paths()
        if found := known.get(source) or known.get(source.replace("-", "_")):
            return found
        if not (os.sep in source or source.endswith((catalog.SUFFIX, ".msgpack"))):
            return Path(source) if os.path.isfile(source) else catalog.find(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise CheckpointError(f"there is no checkpoint at {path}")
    return path


def _is_flax(path: Path) -> bool:
    return path.suffix == ".msgpack"


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _restore_flax(path: Path, task: Task | None) -> tuple[Header, Network]:
    config, weights = read_flax(path)
    if config.pairs != PAPER_PAIRS:
        raise CheckpointError(f"{path.name} holds {config.pairs} pairs, not {PAPER_PAIRS}")
    unnamed = Task(
        equation="", n=PAPER_POINTS, horizon=0, trained_range=(0, 0), bandwidth=PAPER_BANDWIDTH
    )
    header = Header(
        architecture="paper",
        config=config.model_dump(),
        task=task or unnamed,
        training={"imported_from": path.name, "sha256": _file_digest(path)},
    )
    return header, restore_network(header, weights, path.name)
