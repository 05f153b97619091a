"""Checking a user's own model on uploaded data. All of this runs in child processes."""
