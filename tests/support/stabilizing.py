"""What the tests of `stabilize` share."""

import numpy as np

QUICK = {"free_steps": 100, "quiet": True}


def runs_from(step, u, steps=12):
    frames = [u]
    for _ in range(steps):
        frames.append(step(frames[-1]))
    return np.stack(frames, axis=1)
