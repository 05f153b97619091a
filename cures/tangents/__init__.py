"""The error of a model's tangents as a loss, with a gradient for its weights."""
