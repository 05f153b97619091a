"""Array shapes shared by the whole package."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Inexact

Eta: TypeAlias = float | tuple[float, ...]
Array: TypeAlias = Float[np.ndarray, "..."]
State: TypeAlias = Float[np.ndarray, " n"]
States: TypeAlias = Float[np.ndarray, "batch n"]
Matrix: TypeAlias = Float[np.ndarray, "output input"]
Spectrum: TypeAlias = Inexact[np.ndarray, "... modes"]
