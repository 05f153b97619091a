"""An error bound for each step of a run that has no truth."""
