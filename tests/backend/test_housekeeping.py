"""What killed processes leave behind, and the devices that a worker takes."""

import asyncio
import os
import subprocess
import sys
import time

import pytest
import torch
from processes import until

from tangentscope.backend.app import create_app
from tangentscope.backend.compute import Computer
from tangentscope.backend.settings import Settings
from tangentscope.core import device
from tangentscope.storage import write_atomically

KILLED = """
import os
from tangentscope.storage import home, replacing, scratch_folder
with scratch_folder() as upload, replacing(home() / "states" / "a.jsonl") as file:
    (upload / "model.safetensors").write_text("half")
    file.write(b"half")
    os._exit(9)
"""


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 3700,) * 2)


@pytest.fixture
def leftovers(home):
    subprocess.run([sys.executable, "-c", KILLED], cwd=home.parent)
    assert len([*home.rglob(".*.partial")]) == 2


def test_a_later_save_removes_what_was_abandoned_and_nothing_else(home, leftovers):
    states, kept = home / "states", {"solver.tscope.partial", ".notes.partial", "b.jsonl"}
    for name in kept:
        write_atomically(states / name, b"")
    assert len(os.listdir(states)) == 4  # another process may still be writing that one
    age(home)
    write_atomically(states / "b.jsonl", b"")
    assert set(os.listdir(states)) == kept


def test_a_service_tidies_its_home(home, leftovers, tmp_path):
    async def serve():
        app = create_app(Settings(redis_url=f"unix://{tmp_path}/no.sock"))
        async with app.router.lifespan_context(app):
            await asyncio.to_thread(until, lambda: not [*home.glob("**/.*.partial")])

    age(home)
    asyncio.run(serve())
    assert os.listdir(home) == ["states"]


@pytest.mark.parametrize("name", ["cuda:1", "mps"])
def test_a_worker_computes_on_the_very_device_that_is_named(monkeypatch, name):
    """torch is only told that it has them."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(device, "_cuda_problem", lambda: "")
    code = {"models": [], "truths": [], "plugins": []}
    computer = Computer(Settings(device=name).model_dump() | code)
    assert computer.device == computer.presence.device == name
