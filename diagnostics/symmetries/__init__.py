"""Shifts, mirrors, turns and changes of sign, and the test of which ones the data has."""
