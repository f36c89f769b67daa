"""Plane-strain, multi-material shock physics by the material-point method, in cm, g, µs and Mbar.

`materials` and `mesh` need only numpy and pydantic; `solver` brings in numba.
"""
