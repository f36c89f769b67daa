"""Answers from a campaign. Each function takes a Campaign, or the folder of one."""

from active_rmi.data.quantity import reads
from active_rmi.workflows.answers.inverting import invert
from active_rmi.workflows.answers.optimizing import optimize
from active_rmi.workflows.answers.quantifying import quantities, sensitivity

__all__ = ["invert", "optimize", "quantities", "reads", "sensitivity"]
