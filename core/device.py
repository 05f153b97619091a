"""Where to compute, and in which precision."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import RequestError


def choose_device(name: str = "auto") -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise RequestError(f"unknown device {name!r}; choose from auto, cpu, cuda")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise RequestError("torch finds no CUDA device here; use the device cpu or auto")
    return torch.device("cpu")


def bf16_is_faster(device: torch.device) -> bool:
    """Timed on a CPU: without bf16 units it is emulated, and many times slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))

    def seconds(dtype: torch.dtype) -> float:
        matrix, times = torch.ones(256, 256, dtype=dtype), []
        for _ in range(5):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
        return min(times)

    return 1.5 * seconds(torch.bfloat16) < seconds(torch.float32)


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 and its CPU counterparts off, which would add about 2e-4 to every error."""
    backends: Any = torch.backends
    switches = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            switch.fp32_precision = value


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
