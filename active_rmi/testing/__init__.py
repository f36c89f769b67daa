"""Conformance checks for the authors of plug-ins. Each raises AssertionError with what is wrong.

def test_my_surrogate():
    check_surrogate("mine.py:Nearest", neighbours=2)
"""

from active_rmi.testing.readers import check_reader
from active_rmi.testing.strategies import check_strategy
from active_rmi.testing.surrogates import check_surrogate

__all__ = ["check_reader", "check_strategy", "check_surrogate"]
