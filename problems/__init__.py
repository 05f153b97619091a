"""What a model is tested on: the cases, their spaces and the truth."""
