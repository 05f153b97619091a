"""Networks to and from safetensors files."""

import hashlib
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
from .header import FORMAT_VERSION, METADATA_KEY, Header, read_header
from .networks.network import Network
from .state_dicts import load_weights


def build_network(header: Header) -> Network:
    architecture = get_architecture(header.architecture)
    return architecture.network(architecture.config.model_validate(header.config), header.task.n)


def save_tensors(path: Path, header: Header, tensors: Mapping[str, Tensor]) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    written = {"format_version": FORMAT_VERSION, "checksum": _checksum(stored)}
    metadata = {METADATA_KEY: header.model_copy(update=written).model_dump_json()}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def load_tensors(path: Path) -> tuple[Header, dict[str, Tensor]]:
    header, tensors = read_header(path), safetensors.torch.load_file(path)
    if header.checksum not in (None, _checksum(tensors)):
        raise CheckpointError(f"{path.name} is damaged: its weights do not match their checksum")
    return header, tensors


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def save_checkpoint(path: Path, header: Header, network: Network, *, half: bool = False) -> None:
    """Write a network. With `half` the file is half the size, and still loads in full precision."""
    weights = network.state_dict()
    save_tensors(path, header, {k: v.half() for k, v in weights.items()} if half else weights)


def load_checkpoint(path: Path) -> tuple[Header, Network]:
    header, weights = load_tensors(path)
    if weights and not any(tensor.any() for tensor in weights.values()):
        raise CheckpointError(f"{path.name} is damaged: all of its weights are zero")
    return header, restore_network(header, weights, path.name)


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
    """Write a user's own state dict, with how it was made under the metadata key `repair`."""
    whole = modules[0] if len(modules) == 1 else nn.ModuleList(modules)
    weights = {
        k: v.detach().cpu().clone().contiguous()
        for k, v in whole.state_dict().items()
        if torch.is_tensor(v)
    }
    write_atomically(path, safetensors.torch.save(weights, {"repair": json.dumps(record)}))
