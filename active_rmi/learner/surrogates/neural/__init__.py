"""A neural field: small networks from (position, time, parameters) to the fields."""

from active_rmi.learner.surrogates.neural.model import NeuralField

__all__ = ["NeuralField"]
