"""The files and pictures that `propagate` and `invert` write. Matplotlib is imported only to draw."""
