"""Ways to make a model better, each judged by cards from runs that did not choose it."""
