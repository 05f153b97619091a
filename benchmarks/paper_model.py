"""A model of the published size, with random weights.

One cold request is set against one run of eager torch. Memory is the summed peak of the server's
processes.
"""

from pathlib import Path

import torch

import tangentscope
from tangentscope.models.checkpoint import build_network, save_checkpoint
from tangentscope.models.header import Header
from tangentscope.models.task import TrainedTask
from tests.support.processes import Lab

from . import plain
from .timing import seconds


def random_paper_checkpoint(path):
    torch.manual_seed(0)
    task = TrainedTask.standard(tangentscope.get_equation("burgers"))
    header = Header(architecture="paper", config={}, task=task)
    network = build_network(header).requires_grad_(False)
    save_checkpoint(path, header, network)
    return network


def run():
    with Lab(threads=torch.get_num_threads()) as lab:
        network = random_paper_checkpoint(lab.folder / "models" / "paper.safetensors")
        server = lab.serve("--no-dashboard")
        server.http.get("/audit/burgers?model=paper&seed=1").raise_for_status()
        fast = seconds(server.http.get, "/audit/burgers?model=paper")
        report = tangentscope.Report(**server.http.get("/audit/burgers?model=paper").json())
        peak = sum(map(_peak_gigabytes, server.family()))

    def whole_pass(u, v, query):
        return network.every_probe(u[None], v[None], query[None])[0, -1]

    slow = seconds(plain.audit, whole_pass, report)
    yield (
        "`paper`-size audit, against the plain method",
        f"{fast:.1f} s against {slow:.0f} s: {slow / fast:.0f}×; peak {peak:.2f} GB",
        "10×, under 2 GB",
        slow / fast >= 10 and peak < 2,
    )


def _peak_gigabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
