"""Running Python scripts, in a new process or in this one."""

import io
import os
import runpy
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from unittest.mock import patch

import torch

from tangentscope.solvers import registry


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    run = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def script(path, *arguments, cwd):
    """What the script prints. It runs here, where torch is loaded, and leaves no equation."""
    with (
        chdir(cwd),
        patch.object(sys, "argv", [str(path), *map(str, arguments)]),
        patch.dict(registry._EQUATIONS),
        torch.random.fork_rng(devices=[]),
        redirect_stdout(io.StringIO()) as out,
    ):
        runpy.run_path(str(path), run_name="__main__")
    return out.getvalue()
