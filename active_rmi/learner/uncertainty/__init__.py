"""How far a model can be trusted: cross-validation, calibration, and the posterior for strategies."""
