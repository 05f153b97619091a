"""Loading a state dict into a module, as people really save one."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch

from ..errors import CheckpointError
from .weight_files import is_left_out, read_weights

# What DataParallel and torch.compile put into a weight's name.
_WRAPPERS = re.compile(r"(?:(?<=\.)|^)(?:module|_orig_mod)\.")
# neuraloperator keeps the arguments of its constructor under this name.
_METADATA = "_metadata"
# The buffer by which a stabilized model's state dict is known.
CORRECTION_SETTINGS = "stabilize_settings"


def load_weights(
    module: torch.nn.Module,
    weights: Mapping[str, Any] | str | os.PathLike[str],
    source: str = "the checkpoint",
    *,
    ignore: str | Iterable[str] = (),
    prefix: str | None = None,
) -> None:
    """Load every weight of a module, or change nothing and say what does not fit.

    The weights may lie inside a training checkpoint, such as under `state_dict`, and their names
    may carry a prefix, such as Lightning's `model.` or DataParallel's `module.`.

    Args:
        module: The model to load into.
        weights: The path of a torch, Lightning or safetensors file, in which nothing is run, or a
            dict of tensors.
        source: What to call a dict of weights in an error.
        ignore: The names of weights that the module does not have, and that may be passed over.
            `*` stands for any text, as in `"normalizer.*"`.
        prefix: Which set to take from a checkpoint that has several, as in `"state_dict.ema."`.

    Returns:
        Nothing. The module is changed in place.

    Example:
        >>> torch.save({"state_dict": net.state_dict(), "epoch": 3}, "last.ckpt")
        >>> ts.load_weights(net, "last.ckpt")
    """
    if not isinstance(module, torch.nn.Module):
        raise CheckpointError(f"load_weights takes a torch module first, got {module!r:.60}")
    if isinstance(weights, str | os.PathLike):
        path = Path(weights).expanduser()
        source, weights = path.name, read_weights(path)
    if not isinstance(weights, Mapping):
        raise CheckpointError(f"{source} must be a dict of tensors, got {type(weights).__name__}")
    own = module.state_dict(keep_vars=True)
    own_names = {_WRAPPERS.sub("", name): name for name in own if name != _METADATA}
    own = {name: own[full] for name, full in own_names.items()}
    given = _flattened(weights, own_names)
    if prefix is None and _has_correction(given) and not _has_correction(own):
        raise CheckpointError(
            f"{source} holds a stabilized model, whose correction would be lost; load it with "
            "`load_stabilized(model, path)`, or give prefix='model.' for its plain weights"
        )
    given = _of_one_module(given, own_names, source, prefix)
    patterns = [ignore] if isinstance(ignore, str) else [*ignore]
    unknown = [
        name
        for name in sorted(given.keys() - own.keys())
        if torch.is_tensor(given[name]) and not any(fnmatchcase(name, each) for each in patterns)
    ]
    given = {
        name: given[name] for name in own if name in given and _is_like(given[name], own[name])
    }
    # safetensors keeps a weight that several layers share under only one of its names.
    shared = {id(own[name]): value for name, value in given.items() if torch.is_tensor(value)}
    given = {name: shared[id(held)] for name, held in own.items() if id(held) in shared} | given
    _check_fit(given, own, source)
    if unknown:
        raise CheckpointError(
            f"{source} has unknown weights: {', '.join(unknown[:5])}; if the model does not need "
            f"them, give ignore={unknown if len(unknown) <= 5 else '*'!r}"
        )
    module.load_state_dict({full: given[name] for name, full in own_names.items()}, strict=False)


def _has_correction(names: Iterable[str]) -> bool:
    return any(name.endswith(CORRECTION_SETTINGS) for name in names)


def _is_like(value: Any, held: Any) -> bool:
    """Whether a value can stand for an entry. Extra state may be anything that the file held."""
    return torch.is_tensor(value) if torch.is_tensor(held) else _is_whole(value)


def _is_whole(value: Any) -> bool:
    parts = [*value.values()] if isinstance(value, Mapping) else value
    return not is_left_out(value) and (
        not isinstance(parts, list | tuple) or all(map(_is_whole, parts))
    )


def _check_fit(given: Mapping[str, Any], own: Mapping[str, Any], source: str) -> None:
    tensors = {name: value for name, value in given.items() if torch.is_tensor(own[name])}
    problems = {
        "lacks": own.keys() - given.keys(),
        "has NaN or infinite": {name for name in tensors if not tensors[name].isfinite().all()},
    }
    for problem, names in problems.items():
        if names:
            raise CheckpointError(f"{source} {problem} weights: {', '.join(sorted(names)[:5])}")
    for name, tensor in sorted(tensors.items()):
        if not torch.nn.parameter.is_lazy(own[name]) and own[name].shape != tensor.shape:
            raise CheckpointError(
                f"{source} does not fit the model: {name} has the shape "
                f"{tuple(tensor.shape)}, and the model needs {tuple(own[name].shape)}"
            )


def _flattened(
    tree: Mapping[Any, Any], wanted: Mapping[str, str], path: str = ""
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in tree.items():
        name = _WRAPPERS.sub("", f"{path}{key}")
        if key == _METADATA:
            continue
        if isinstance(value, Mapping) and not (key in wanted or name.endswith("_extra_state")):
            found |= _flattened(value, wanted, f"{name}.")
        else:
            found[name] = value
    return found


def _of_one_module(
    given: dict[str, Any], wanted: Mapping[str, str], source: str, chosen: str | None
) -> dict[str, Any]:
    """The entries under the prefix that holds the most of the module's names."""
    prefixes = {"", *(name[: dot.end()] for name in given for dot in re.finditer(r"\.", name))}
    if chosen is not None:
        chosen = _WRAPPERS.sub("", chosen.removesuffix(".") + ".").removeprefix(".")
        if chosen not in prefixes:
            raise CheckpointError(f"{source} has no weights under {chosen}")
        prefixes = {prefix for prefix in prefixes if prefix.startswith(chosen)}
    counts = {prefix: sum(prefix + name in given for name in wanted) for prefix in sorted(prefixes)}
    most = max(counts.values())
    best = [prefix for prefix, count in counts.items() if count == most]
    if len(best) > 1 and best[0] and most == len(wanted):
        raise CheckpointError(
            f"{source} holds the model's weights more than once, under {' and '.join(best[:4])}; "
            f"choose one, as with prefix={best[0]!r}"
        )
    return {name.removeprefix(best[0]): w for name, w in given.items() if name.startswith(best[0])}
