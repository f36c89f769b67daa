"""Compares strategies and surrogates over paired campaigns."""

from active_rmi.analysis.compare.comparison import compare
from active_rmi.analysis.compare.statistics import Comparison

__all__ = ["Comparison", "compare"]
