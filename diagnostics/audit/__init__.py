"""One step of a model against the truth: the measures, and what they say in words."""
