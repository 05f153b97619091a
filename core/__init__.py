"""Grids, bases, operators and their tangents, and what is written once over all of them."""
