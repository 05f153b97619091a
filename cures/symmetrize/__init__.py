"""Averaging a model over the symmetries of its data."""
