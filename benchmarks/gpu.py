"""Audits on a GPU against the same machine's processor. Without a GPU there is nothing to do."""

import tempfile
from itertools import count
from pathlib import Path

import torch

import tangentscope

from .paper_model import random_paper_checkpoint
from .timing import median_seconds


def run():
    if not torch.cuda.is_available():
        return
    seeds = count()

    def cold_audit(model, device, repeats):
        def audit():
            seed = next(seeds)
            c = 0.02 + 1e-6 * seed
            tangentscope.audit("burgers", c=c, seed=seed, model=model, device=device)

        audit()
        return median_seconds(audit, repeats)

    with tempfile.TemporaryDirectory() as folder:
        random_paper_checkpoint(paper := Path(folder) / "paper.safetensors")
        for what, model, repeats in (("Burgers", "burgers", 30), ("`paper`-size", paper, 3)):
            gpu, cpu = (cold_audit(model, device, repeats) for device in ("cuda", "cpu"))
            yield (
                f"Cold {what} audit on {torch.cuda.get_device_name()}, against the processor",
                f"{1000 * gpu:.0f} ms against {1000 * cpu:.0f} ms: {cpu / gpu:.1f}×",
                "",
                None,
            )
