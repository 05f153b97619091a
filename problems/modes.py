"""How many modes of a basis are looked at by default, and how many there are."""

import numpy as np

from ..core.space import Space
from ..core.sphere import highest_degree
from ..solvers.fourier import highest_mode

MAX_COLUMNS = 2048
MODE_FIELDS = ("bandwidth", "modes", "max_mode")
# By the number of dimensions: about 32, 112 and 122 columns in the map.
_MODES = {1: 16, 2: 6, 3: 3}
_OTHER_MODES = {"pod": 16, "laplacian": 32, "harmonic": 8, "identity": 1}
_MAX_MODE = 40


def default_modes(space: Space, basis: str, count: int) -> dict[str, int]:
    """The default `modes` and `max_mode`. The `count` of states limits a pod basis."""
    highest = highest_of(space, basis, count)
    modes = min(_OTHER_MODES.get(basis) or _MODES[space.dimensions], highest)
    while modes > 1 and columns_up_to(space, basis, modes) > MAX_COLUMNS:
        modes -= 1
    is_one_row = basis in ("pod", "laplacian") or space.dimensions == 1
    longer = is_one_row and not space.channels
    return {"modes": modes, "max_mode": min(_MAX_MODE, highest) if longer else modes}


def highest_of(space: Space, basis: str, count: int) -> int:
    if basis == "pod":
        return min(count, space.size)
    if basis == "laplacian":
        return max(1, space.counted_points - 1)
    if basis == "harmonic":
        return highest_degree(space)
    fewest = min(space.shape)
    return max(1, highest_mode(fewest) if basis == "fourier" else fewest - 1)


def columns_up_to(space: Space, basis: str, radius: int) -> int:
    """About how many columns have |k| up to `radius`: on a grid, the volume of that ball."""
    if basis == "pod":
        return radius
    volume: float = (radius + 1) ** 2 if basis == "harmonic" else radius
    if basis in ("fourier", "sine", "cosine"):
        volume = (2, np.pi, 4 * np.pi / 3)[space.dimensions - 1] * radius**space.dimensions
        volume /= 1 if basis == "fourier" else 2**space.dimensions
    return round((space.channels or 1) * volume)
