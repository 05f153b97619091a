"""A solver's stored answers, which stand in for it as the truth."""
