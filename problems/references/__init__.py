"""References: a solver's stored runs and derivatives, which are the truth in its place."""
