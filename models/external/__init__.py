"""Callables that users bring, as models or as solvers: torch, JAX or NumPy."""
