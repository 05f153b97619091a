"""Tensors saved by `torch.save`, alone or in dicts and lists."""

import pickletools
import re
import zipfile
from collections.abc import Iterator

import numpy as np

from ..errors import StateError
from .archives import read_member, repacked
from .state import check_bytes
from .variables import Index, Variable, check_variable_count, in_memory, quoted

MAX_PICKLE_BYTES = 16 * 2**20
# Narrower than what `weights_only` allows, which includes calls that allocate any size.
TENSOR_GLOBALS = re.compile(
    r"collections OrderedDict|torch\._utils _rebuild_(tensor_v2|parameter)"
    r"|torch (Size|(Double|Float|Half|BFloat16|Long|Int|Short|Char|Byte|Bool|Complex\w+)Storage)"
)


def torch_variables(archive: zipfile.ZipFile) -> list[Variable]:
    for member in archive.infolist():
        if member.filename.lower().endswith(".pkl"):
            _check_only_tensors(read_member(archive, member))

    import torch

    content = torch.load(repacked(archive), weights_only=True, map_location="cpu")

    def tensor_variable(group: str, name: str, tensor: torch.Tensor) -> Variable:
        def read(index: Index) -> np.ndarray:
            part = tensor.detach()[index].resolve_conj().resolve_neg()
            return part.to(torch.complex128 if part.is_complex() else torch.float64).numpy()

        return Variable(name, tuple(tensor.shape), read, group)

    variables = []
    for group, name, leaf in _leaves(content):
        if isinstance(leaf, torch.Tensor):
            variables.append(tensor_variable(group, name, leaf))
        elif isinstance(leaf, np.ndarray):
            variables.append(in_memory(name, leaf, group=group))
    return variables


def _check_only_tensors(pickled: bytes) -> None:
    """Reads the opcodes as text; nothing is built."""
    check_bytes(len(pickled), "the .pt file's index takes", MAX_PICKLE_BYTES)
    for opcode, argument, _ in pickletools.genops(pickled):
        named = opcode.name in ("GLOBAL", "STACK_GLOBAL", "INST")
        if named and not TENSOR_GLOBALS.fullmatch(str(argument)):
            what = quoted(str(argument or "object").replace(" ", "."))
            raise StateError(
                f"the .pt file holds a pickled {what}, which is never loaded; "
                "save a dense tensor or a dict of them"
            )


def _leaves(content: object) -> Iterator[tuple[str, str, object]]:
    queue: list[tuple[str, str, object]] = [("", "", content)]
    listed_bytes = 0
    for group, name, item in queue:
        path = f"{group}/{name}" if group else name
        if isinstance(item, list | tuple) and all(isinstance(one, int | float) for one in item):
            listed_bytes += 8 * len(item)  # a pickle can refer to one list many times
            check_bytes(listed_bytes, "the .pt file unpacks to")
            yield group, name or "list", np.array(item, dtype=np.float64)
        elif isinstance(item, dict | list | tuple):
            check_variable_count(len(queue) + len(item))
            children = item.items() if isinstance(item, dict) else enumerate(item)
            queue += [
                (path[-200:], str(key)[:200], child)
                for key, child in children
                if isinstance(key, str | int | float)
            ]
        else:
            yield group, name or "tensor", item
