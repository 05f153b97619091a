"""Where to compute, and in which precision."""

import re
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import RequestError

# About what the second derivative of a wide FNO keeps for each value of its input.
_BYTES_FOR_A_VALUE = 2**15


def choose_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        if torch.cuda.is_available() and (problem := _cuda_problem()):
            warnings.warn(f"{problem}; computing on the CPU", stacklevel=2)
        return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")
    if not re.fullmatch(r"(cpu|cuda|mps)(:\d{1,2})?", str(name)):
        raise RequestError(f"unknown device {name!r:.40}; choose from auto, cpu, cuda, cuda:1, mps")
    device = torch.device(name)
    problem = ""
    if device.type == "mps" and not torch.backends.mps.is_available():
        problem = "torch finds no MPS device here"
    elif device.type == "cuda" and not torch.cuda.is_available():
        problem = "torch finds no CUDA device here"
    elif device.type == "cuda" and device.index and device.index >= torch.cuda.device_count():
        problem = f"torch finds only {torch.cuda.device_count()} CUDA devices here"
    elif device.type == "cuda":
        problem = _cuda_problem()
    if problem:
        raise RequestError(f"{problem}; use the device cpu or auto")
    return device


def is_on(present: torch.device, wanted: torch.device) -> bool:
    """Whether a device is the wanted one. One without a number stands for any of its kind."""
    return present.type == wanted.type and wanted.index in (None, present.index or 0)


@cache
def _cuda_problem() -> str:
    """Why torch cannot use a GPU that it sees, such as a V100 that it has no kernels for."""
    try:
        (torch.ones(2, device="cuda") + 1).cpu()
    except Exception as error:  # torch raises several kinds, by what is missing
        return f"this build of torch cannot run on the GPU ({str(error).splitlines()[0]})"
    return ""


def values_in_a_pass(device: torch.device) -> int:
    """How many values go through a derivative together. If they do not fit, the pass is halved."""
    if device.type != "cuda":
        return 4096 if device.type == "cpu" else 2**16  # a CPU is quickest within its cache
    return max(2**14, torch.cuda.mem_get_info(device)[0] // _BYTES_FOR_A_VALUE)


def bf16_is_faster(device: torch.device) -> bool:
    """Whether bfloat16 beats float32. A CPU is timed, since it may only emulate bfloat16."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))

    def seconds(dtype: torch.dtype) -> float:
        matrix = torch.ones(256, 256, dtype=dtype)
        times = []
        for _ in range(5):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
        return min(times)

    return 1.5 * seconds(torch.bfloat16) < seconds(torch.float32)


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 and its CPU counterparts off, which would add about 2e-4 to every error.

    A switch reads as its parent's value unless it has its own, and writing it gives it one for
    good. So they are turned from the root down, and only while some operation is still lossy.
    """
    backends: Any = torch.backends
    operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    operations.append(backends.cuda.matmul)
    parents = [backends]
    if torch.cuda.is_available():
        operations += [backends.cudnn.conv, backends.cudnn.rnn]
        parents.append(backends.cudnn)
    with ExitStack() as restoring:
        for switch in (*parents, *operations):
            is_lossy = any(each.fp32_precision not in ("none", "ieee") for each in operations)
            if is_lossy and (before := switch.fp32_precision) != "ieee":
                restoring.callback(setattr, switch, "fp32_precision", before)
                switch.fp32_precision = "ieee"
        yield


@contextmanager
def differentiable_recurrence(modules: Iterable[torch.nn.Module]) -> Iterator[None]:
    """Use torch's own recurrent layers, since cuDNN's have no backward pass in eval mode."""
    cudnn: Any = torch.backends.cudnn
    parts = (part for module in modules for part in module.modules())
    if not (cudnn.enabled and any(isinstance(part, torch.nn.RNNBase) for part in parts)):
        yield
        return
    cudnn.enabled = False
    try:
        yield
    finally:
        cudnn.enabled = True


@contextmanager
def audit_mode() -> Iterator[None]:
    """Undo what the caller's own no_grad, inference_mode, autocast or TF32 would do."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        full_precision(),
    ):
        yield


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
