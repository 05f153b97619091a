"""An exact advection model that misbehaves on cue. Its cue is the speed that it is told."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import tangentscope
from tangentscope.solvers import fourier

OPTION = ("--model", "puppet=puppet:make")
# A solver and a model of one argument, which no η can move.
PLAIN_SOLVER = ("--truth", "plain=puppet:solver", "--model", "damped=puppet:damped")
RAISES, EATS_MEMORY, HANGS, CRASHES, KILLS_WORKER = 1.1, 1.2, 1.3, 1.4, 1.5
RUINS_GPU = 1.6
# A speed below zero holds its job until the gate is opened.


class Gate:
    def __init__(self, folder, speed):
        self.fields = {"model": "puppet", "c": speed}
        self._entered, self._open = (Path(folder) / f"{state}{speed}" for state in ("in", "open"))

    def holder(self):
        """The id of the process that waits at the gate, once one does."""
        return self._entered.exists() and int(self._entered.read_text() or 0)

    def open(self):
        self._open.touch()

    def close(self):
        self._open.unlink()

    def pass_through(self):
        if not self._open.exists():
            self._entered.write_text(str(os.getpid()))
        while not self._open.exists():
            time.sleep(0.02)


def advect(u, speed):
    if speed == RAISES:
        raise ZeroDivisionError("the puppet fell over")
    if speed == RUINS_GPU:
        os.environ["PUPPET_GPU"] = "ruined"
    if "PUPPET_GPU" in os.environ:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if speed == EATS_MEMORY:
        np.ones(2**32)
    if speed == HANGS:
        time.sleep(3600)
    if speed == KILLS_WORKER:
        os.kill(os.getppid(), signal.SIGKILL)
    if speed in (CRASHES, KILLS_WORKER):
        os.kill(os.getpid(), signal.SIGKILL)
    if speed < 0:
        Gate(os.environ["TANGENTSCOPE_HOME"], speed).pass_through()
    return fourier.shift(u, speed / 2)


def make():
    return tangentscope.FixedOperator(advect, equation="advection", arrays="numpy", n=32)


def solver(u):
    return u.roll(1)


def damped():
    """It is the more wrong, the larger the state."""
    return tangentscope.FixedOperator(lambda u: solver(u - 0.01 * u**3), n=32)
