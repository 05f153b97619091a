"""The GPU path, as far as a machine without one can hold it to torch's documented behaviour."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import tangentscope
from tangentscope.core import device
from tangentscope.core.operator import Tangent

SETTINGS_SURVIVE = """
import torch
from tangentscope.core.device import full_precision
b, torch.cuda.is_available = torch.backends, lambda: True
switches = b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv

def settings():
    found, own = [b.cudnn.allow_tf32, b.cuda.matmul.allow_tf32], b.fp32_precision
    for b.fp32_precision in ("ieee", "tf32", own):  # shows which of them inherit
        found += [switch.fp32_precision for switch in switches]
    return found

for choice in ("pass", "torch.set_float32_matmul_precision('high')", "b.cudnn.allow_tf32 = True"):
    exec(choice)
    before = settings()
    with full_precision():
        assert {switch.fp32_precision for switch in switches} <= {"ieee", "none"}
    assert settings() == before, choice
with b.cudnn.flags(enabled=False):
    pass
"""


def test_tf32_settings_are_left_exactly_as_found():
    subprocess.run([sys.executable, "-c", SETTINGS_SURVIVE], check=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a build that cannot use a GPU")
def test_auto_falls_back_from_a_gpu_that_torch_sees_and_cannot_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(UserWarning, match="cannot run on the GPU"):
        assert device.choose_device().type == "cpu"
    with pytest.raises(tangentscope.RequestError, match="cannot run on the GPU"):
        device.choose_device("cuda")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_directions_that_do_not_fit_are_pushed_in_halves(error):
    class Doubling(Tangent):
        def apply(self, directions):
            if len(directions) > 3:
                raise error
            return 2 * directions

    assert Doubling(np.zeros(11)).dense() == pytest.approx(2 * np.eye(11))


def test_recurrent_layers_run_without_cudnn():
    layer, seen = torch.nn.GRU(1, 1), set()

    def model(u):
        seen.add(torch.backends.cudnn.enabled)
        return layer(u[:, None])[0][:, 0]

    tangentscope.jacobians("burgers", model=tangentscope.FixedOperator(model), n=16)
    assert seen == {False}
    assert torch.backends.cudnn.enabled
