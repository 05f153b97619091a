"""Training: recipes, data, optimisers and the loop."""
