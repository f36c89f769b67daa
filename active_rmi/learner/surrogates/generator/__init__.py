"""The published model (Jekel et al., 2022): a DCGAN's generator from (parameters, time) to each field."""

from active_rmi.learner.surrogates.generator.model import GeneratorSurrogate

__all__ = ["GeneratorSurrogate"]
