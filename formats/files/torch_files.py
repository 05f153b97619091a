"""Tensors saved by `torch.save`, alone or in dicts and lists."""

import pickletools
import re
import zipfile
from functools import partial

import numpy as np
import torch

from ...errors import StateError
from ..state import check_bytes
from ..variables import Index, Variable, check_variable_count, in_memory, quoted
from .source import Source

# Narrower than what `weights_only` allows, which includes calls that allocate any size.
_TENSOR_GLOBALS = re.compile(
    r"collections OrderedDict|torch\._utils _rebuild_(tensor_v2|parameter)"
    r"|torch (Size|(Double|Float|Half|BFloat16|Long|Int|Short|Char|Byte|Bool|Complex\w+)Storage)"
)


def torch_variables(source: Source, archive: zipfile.ZipFile) -> list[Variable]:
    for member in archive.infolist():
        if member.filename.lower().endswith(".pkl"):
            check_bytes(member.file_size, "the .pt file's index takes", 16 * 2**20)
            _check_only_tensors(archive.read(member))
    source.stream.seek(0)
    content = torch.load(
        source.path or source.stream, weights_only=True, map_location="cpu", mmap=bool(source.path)
    )
    found = []
    queue = [("", "", content)]  # of groups, names and items; it grows as the loop runs
    for group, name, item in queue:
        if isinstance(item, torch.Tensor):
            found.append(Variable(name or "tensor", tuple(item.shape), partial(_read, item), group))
        elif isinstance(item, int | float) or (
            isinstance(item, list | tuple) and all(isinstance(one, int | float) for one in item)
        ):
            found.append(in_memory(name or "list", np.array(item, dtype=float), group=group))
        elif isinstance(item, dict | list | tuple):
            check_variable_count(len(queue) + len(item))
            path = f"{group}/{name}" if group else name
            children = item.items() if isinstance(item, dict) else enumerate(item)
            queue += [(path[-200:], str(key)[:200], child) for key, child in children]
    return found


def _read(tensor: torch.Tensor, index: Index) -> np.ndarray:
    part = tensor[index]
    return part.to(torch.complex128 if part.is_complex() else torch.float64).numpy(force=True)


def _check_only_tensors(pickled: bytes) -> None:
    """Refuse a pickle that names anything but tensors. It is only read as text, and not run."""
    for opcode, argument, _ in pickletools.genops(pickled):
        named = opcode.name in ("GLOBAL", "STACK_GLOBAL", "INST")
        if named and not _TENSOR_GLOBALS.fullmatch(str(argument)):
            what = quoted(str(argument or "object").replace(" ", "."))
            raise StateError(
                f"the .pt file holds a pickled {what}, which is never loaded; "
                "save a dense tensor or a dict of them"
            )
