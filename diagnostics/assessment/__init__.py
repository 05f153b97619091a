"""What a model is good for: forecasts, long runs, statistics and gradients."""
