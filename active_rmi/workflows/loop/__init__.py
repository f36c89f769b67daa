"""The active-learning loop. `driver` has the method, and the rest serves it."""
