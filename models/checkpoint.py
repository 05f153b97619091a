"""Networks to and from safetensors files."""

import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..errors import CheckpointError
from ..storage import write_atomically
from .compact import CompactIcon
from .header import METADATA_KEY, Header, read_header
from .network import Network
from .paper import PaperIcon
from .richardson import RichardsonModel

NETWORKS: dict[str, type[Network]] = {
    "compact": CompactIcon,
    "paper": PaperIcon,
    "richardson": RichardsonModel,
}

# What DataParallel and torch.compile put into a weight's name.
_WRAPPERS = re.compile(r"(?:(?<=\.)|^)(?:module|_orig_mod)\.")


def build_network(header: Header) -> Network:
    if header.architecture not in NETWORKS:
        raise CheckpointError(
            f"unknown architecture {header.architecture!r}; known: {', '.join(NETWORKS)}"
        )
    kind = NETWORKS[header.architecture]
    return kind(kind.Config.model_validate(header.config), header.task.n)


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


def load_weights(
    module: torch.nn.Module, weights: Mapping[str, Tensor], source: str = "the checkpoint"
) -> None:
    """Load every weight or fail, whatever wrappers the module was saved or is held under."""
    own_names = {_WRAPPERS.sub("", name): name for name in module.state_dict()}
    given = {_WRAPPERS.sub("", name): tensor for name, tensor in weights.items()}
    problems = {
        "lacks": own_names.keys() - given.keys(),
        "has unknown": given.keys() - own_names.keys(),
        "has NaN or infinite": {
            name for name, w in given.items() if torch.is_tensor(w) and not w.isfinite().all()
        },
    }
    for problem, names in problems.items():
        if names:
            raise CheckpointError(f"{source} {problem} weights: {', '.join(sorted(names)[:5])}")
    try:
        module.load_state_dict({own_names[name]: tensor for name, tensor in given.items()})
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()
        raise CheckpointError(f"{source} does not fit the model: {cause}") from None
