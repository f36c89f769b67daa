"""Answers to design questions from a fitted model: quantities, optima, sensitivities and inversions."""
