"""The authors' Flax msgpack checkpoints, read without JAX."""

from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import torch
from torch import Tensor

from ...errors import CheckpointError
from ..architectures import PaperConfig

_ARRAY = 1
_MAX_BYTES = 2**31


def read_flax(path: Path) -> tuple[PaperConfig, dict[str, Tensor]]:
    """The sizes, which follow from the shapes, and the weights under `PaperIcon`'s names."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise CheckpointError(f"{path.name} is over 2 GiB; the published files have 19 MB")
        content = path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from None
    try:
        tree = msgpack.unpackb(content, ext_hook=_array)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        cut = "incomplete" in str(error) or "exceeds" in str(error)
        cause = "it is cut short" if cut else "it is not msgpack holding float arrays"
        raise CheckpointError(f"{path.name} is not a Flax checkpoint: {cause}") from None
    arrays = _flatten(tree.get("params", tree)) if isinstance(tree, dict) else {}
    try:
        config, weights = _convert(arrays)
    except KeyError as error:
        cause = f"it has no {error.args[0]}"
    except (ValueError, RuntimeError, IndexError):
        cause = "its arrays have other shapes"
    else:
        if not arrays:
            return config, weights
        cause = f"it also has {next(iter(arrays))[:80]}"
    raise CheckpointError(f"{path.name} is not in the published ICON layout: {cause}")


def _array(code: int, payload: bytes) -> Tensor:
    shape, dtype, data = msgpack.unpackb(payload)
    if code != _ARRAY or dtype not in ("float16", "float32", "float64"):
        raise ValueError(dtype)
    return torch.from_numpy(np.frombuffer(data, dtype).reshape(shape).astype(np.float32))


def _flatten(tree: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict) or path.count("/") > 8:
        return {path.lstrip("/"): tree}
    return {k: v for key in tree for k, v in _flatten(tree[key], f"{path}/{key}").items()}


def _convert(arrays: dict[str, Any]) -> tuple[PaperConfig, dict[str, Tensor]]:
    """The config and the weights under our names. What is used is taken out of `arrays`."""
    if not all(torch.is_tensor(array) for array in arrays.values()):
        raise KeyError("arrays where the weights should be")
    attention = "transformer/MultiHeadDotProductAttention"
    width, heads, head = arrays[f"{attention}_0/query/kernel"].shape
    weights = {"roles.weight": arrays.pop("func_pos_embedding/embedding")}
    config = PaperConfig(
        width=width,
        heads=heads,
        head=head,
        hidden=arrays["transformer/MLP_0/Dense_0/kernel"].shape[1],
        blocks=sum(name.endswith("/query/kernel") for name in arrays),
        pairs=len(weights["roles.weight"]) // 3,
    )
    linear = {"embed": "pre_projection", "head": "post_projection"}
    for i in range(config.blocks):
        block = f"blocks.{i}"
        linear |= {
            f"{block}.{name}": f"{attention}_{i}/{name}" for name in ("query", "key", "value")
        }
        linear[f"{block}.mix"] = f"{attention}_{i}/out"
        linear[f"{block}.up"] = f"transformer/MLP_{i}/Dense_0"
        linear[f"{block}.down"] = f"transformer/MLP_{i}/Dense_1"
        for ours, index in (("attention_norm", 2 * i), ("mlp_norm", 2 * i + 1)):
            weights[f"{block}.{ours}.weight"] = arrays.pop(f"transformer/LayerNorm_{index}/scale")
            weights[f"{block}.{ours}.bias"] = arrays.pop(f"transformer/LayerNorm_{index}/bias")
    for ours, theirs in linear.items():
        bias = weights[f"{ours}.bias"] = arrays.pop(f"{theirs}/bias").flatten()
        weights[f"{ours}.weight"] = arrays.pop(f"{theirs}/kernel").reshape(-1, len(bias)).T
    return config, weights
