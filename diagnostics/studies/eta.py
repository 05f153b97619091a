"""Errors over η, past both ends of the trained range."""

import numpy as np

from .study import Study
from .sweeps import OPERATOR_ERRORS, each_state, error_plots, etas, metrics

STUDY = Study(
    "Errors over η",
    each_state(metrics),
    lambda scope: etas(scope, np.linspace(-0.25, 1.25, 13)),
    error_plots("eta", *OPERATOR_ERRORS),
)
