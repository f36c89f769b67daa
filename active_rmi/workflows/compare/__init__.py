"""Compares strategies and surrogates over paired campaigns."""

from active_rmi.workflows.compare.comparison import compare
from active_rmi.workflows.compare.statistics import Comparison

__all__ = ["Comparison", "compare"]
