"""Ask and tell: the mathematics, which knows nothing of Ray, processes or the terminal."""

from active_rmi.data.sample import Sample
from active_rmi.learner.learner import Learner

__all__ = ["Learner", "Sample"]
