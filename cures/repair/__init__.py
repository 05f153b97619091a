"""Fine-tuning a copy of a model, on a solver's tangents or on data alone."""
