"""Runs that a model has not seen, and its scores on them."""
