"""Networks to and from safetensors files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import CheckpointError
from ..storage import write_atomically
from .architectures import get_architecture
from .header import METADATA_KEY, Header, read_header
from .networks.network import Network
from .state_dicts import load_weights


def build_network(header: Header) -> Network:
    architecture = get_architecture(header.architecture)
    return architecture.network(architecture.config.model_validate(header.config), header.task.n)


def save_tensors(path: Path, header: Header, tensors: Mapping[str, Tensor]) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {METADATA_KEY: header.model_dump_json()}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def save_checkpoint(path: Path, header: Header, network: Network, *, half: bool = False) -> None:
    """With `half` the file is half the size; it still loads in the network's own precision."""
    weights = network.state_dict()
    save_tensors(path, header, {k: v.half() for k, v in weights.items()} if half else weights)


def load_checkpoint(path: Path) -> tuple[Header, Network]:
    header = read_header(path)
    return header, restore_network(header, safetensors.torch.load_file(path), path.name)


def restore_network(header: Header, weights: Mapping[str, Tensor], source: str) -> Network:
    """The header's network with these weights, ready to audit."""
    try:
        with torch.random.fork_rng(devices=[]):
            network = build_network(header)
    except ValueError as error:
        raise CheckpointError(f"{source} describes no usable network: {error}") from None
    load_weights(network, weights, source)
    return network.eval().requires_grad_(False)


def save_weights(path: Path, modules: Sequence[nn.Module], record: Mapping[str, Any]) -> None:
    """A user's own state dict, with how it was made under the metadata key `repair`."""
    whole = modules[0] if len(modules) == 1 else nn.ModuleList(modules)
    weights = {
        k: v.detach().cpu().clone().contiguous()
        for k, v in whole.state_dict().items()
        if torch.is_tensor(v)
    }
    write_atomically(path, safetensors.torch.save(weights, {"repair": json.dumps(record)}))
