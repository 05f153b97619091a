"""The decoder's convergence under each preconditioner."""

import numpy as np

from ...core.trees import Tree
from ...problems.surrogate import Surrogate
from ..audit.comparison import Comparison
from .study import Study
from .sweeps import each_state, error_plots


def _read(surrogate: Surrogate, comparison: Comparison, sections: Tree) -> Tree:
    runs, layers = sections["decoder"]["preconditioners"], len(sections["decoder"]["errors"])
    return {
        "labels": {
            "preconditioner": [name for name in runs for _ in range(layers)],
            "layer": np.tile(np.arange(1, layers + 1), len(runs)),
        },
        "decoder_error": np.concatenate([run["errors"] for run in runs.values()]),
        "total_error": np.concatenate([run["totals"] for run in runs.values()]),
        "encoded_floor": np.full(layers * len(runs), sections["budget"]["encoded_floor"]),
        "contraction": np.repeat([run["contraction"] for run in runs.values()], layers),
    }


STUDY = Study(
    "Preconditioners",
    each_state(_read),
    plots=error_plots("layer", "decoder_error", "total_error", by="preconditioner"),
    takes=(),
    needs_decoder=True,
)
