"""A state dict into a module, as people really save one."""

import re
from collections.abc import Mapping
from typing import Any

import torch

from ..errors import CheckpointError

# What DataParallel and torch.compile put into a weight's name.
_WRAPPERS = re.compile(r"(?:(?<=\.)|^)(?:module|_orig_mod)\.")
# neuraloperator keeps the arguments of its constructor under this name.
_METADATA = "_metadata"


def load_weights(
    module: torch.nn.Module, weights: Mapping[str, Any], source: str = "the checkpoint"
) -> None:
    """Load every weight of a module, or change nothing and say what does not fit.

    The weights may lie inside a training checkpoint, such as under `state_dict`, and their names
    may carry a prefix, such as Lightning's `model.` or DataParallel's `module.`.

    Args:
        module: The model to load into.
        weights: What `torch.load(path, weights_only=True)` returned.
        source: What to call the weights in an error.

    Returns:
        Nothing. The module is changed in place.

    Example:
        >>> tangentscope.load_weights(fno, torch.load("last.ckpt", weights_only=True))
    """
    if not isinstance(weights, Mapping):
        raise CheckpointError(f"{source} must be a dict of tensors, got {type(weights).__name__}")
    own = module.state_dict()
    own_names = {_WRAPPERS.sub("", name): name for name in own if name != _METADATA}
    given = _of_one_module(_flattened(weights, own_names), own_names, source)
    tensors = {name: value for name, value in given.items() if torch.is_tensor(value)}
    shared = {name: own[own_names[name]] for name in tensors.keys() & own_names.keys()}
    problems = {
        "lacks": own_names.keys() - given.keys(),
        "has unknown": tensors.keys() - own_names.keys(),
        "has NaN or infinite": {name for name in tensors if not tensors[name].isfinite().all()},
    }
    for problem, names in problems.items():
        if names:
            raise CheckpointError(f"{source} {problem} weights: {', '.join(sorted(names)[:5])}")
    for name, held in sorted(shared.items()):
        if not torch.nn.parameter.is_lazy(held) and held.shape != tensors[name].shape:
            raise CheckpointError(
                f"{source} does not fit the model: {name} has the shape "
                f"{tuple(tensors[name].shape)}, and the model needs {tuple(held.shape)}"
            )
    module.load_state_dict({full: given[name] for name, full in own_names.items()}, strict=False)


def _flattened(
    tree: Mapping[Any, Any], wanted: Mapping[str, str], path: str = ""
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in tree.items():
        name = _WRAPPERS.sub("", f"{path}{key}")
        if isinstance(value, Mapping) and not (key in wanted or name.endswith("_extra_state")):
            found |= _flattened(value, wanted, f"{name}.")
        else:
            found[name] = value
    return found


def _of_one_module(given: dict[str, Any], wanted: Mapping[str, str], source: str) -> dict[str, Any]:
    """The entries under the prefix that holds the most of the module's names."""
    prefixes = {"", *(name[: dot.end()] for name in given for dot in re.finditer(r"\.", name))}
    counts = {prefix: sum(prefix + name in given for name in wanted) for prefix in sorted(prefixes)}
    most = max(counts.values())
    best = [prefix for prefix, count in counts.items() if count == most]
    if len(best) > 1 and best[0] and most == len(wanted):
        raise CheckpointError(
            f"{source} holds the model's weights more than once, under {' and '.join(best[:4])}; "
            "pass only the set that you mean"
        )
    return {name.removeprefix(best[0]): w for name, w in given.items() if name.startswith(best[0])}
