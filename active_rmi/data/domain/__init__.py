"""Where values live. Besides readers, writers and plots, only this package tells the kinds apart."""

from active_rmi.data.domain.base import Domain
from active_rmi.data.domain.grid import Grid
from active_rmi.data.domain.mesh import Mesh

__all__ = ["Domain", "Grid", "Mesh"]
