"""A correction after each step, which keeps a model's long runs bounded without training."""
