"""From an observed frame, the parameters and time that explain it."""

from active_rmi.learner.answers.inverse.problem import Problem
from active_rmi.learner.answers.inverse.verdict import Inversion, solve

__all__ = ["Inversion", "Problem", "solve"]
