"""Plots shared by the page, notebooks and reports."""
