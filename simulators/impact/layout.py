"""The geometry cut into particles, and the grids that they are solved and written on."""

import math
from functools import cached_property, lru_cache

import numpy as np

from active_rmi.simulators.hydro.mesh import PARTICLES_ALONG_X, PARTICLES_ALONG_Y, Deposit, Mesh, centres
from active_rmi.simulators.hydro.particles import Body
from active_rmi.simulators.impact.geometry import (
    HEIGHT,
    IMPACTOR_THICKNESS,
    WINDOW_LEFT,
    free_face,
    impact_side,
)
from active_rmi.simulators.impact.settings import Groove, Settings

SAMPLES_PER_ROW = 4  # of an interface's position, across each row of particles
JET_SPEED_BOUND = 3.0  # times the impact speed: sizes the mesh, so that nothing reaches its ends
REBOUND_SPEED_BOUND = 0.5


class Lattice:
    """Particle sites over the impactor and a target up to `reach` thick, and their image on the output grid.

    A site cut by an interface holds a fraction of each material, so mass varies continuously with shape.
    """

    def __init__(self, cells: int, rows: int, columns: int, window_right: float, reach: float) -> None:
        self.cells = cells
        self.x_edges = np.linspace(WINDOW_LEFT, window_right, columns + 1)
        self.y_edges = np.linspace(0, HEIGHT, rows + 1)
        self.pitch = HEIGHT / cells / PARTICLES_ALONG_X
        self.first_target_site = math.ceil(IMPACTOR_THICKNESS / self.pitch)
        self.x = (np.arange(-self.first_target_site, math.ceil(reach / self.pitch)) + 0.5) * self.pitch
        self.y = centres(np.linspace(0, HEIGHT, cells * PARTICLES_ALONG_Y + 1))
        samples = centres(np.linspace(0, HEIGHT, len(self.y) * SAMPLES_PER_ROW + 1))
        self.y_samples = samples.reshape(-1, SAMPLES_PER_ROW).T.copy()

    def mesh(self, left: float, right: float) -> Mesh:
        """A mesh over the window and from `left` to `right`, with a cell face on the window's edge."""
        spacing = HEIGHT / self.cells
        before = math.ceil(max(WINDOW_LEFT - left, 0) / spacing) + 2
        after = math.ceil((max(right, self.x_edges[-1]) - WINDOW_LEFT) / spacing) + 2
        return Mesh(spacing, WINDOW_LEFT - before * spacing, before + after, self.cells)

    def fill_up_to(self, face: np.ndarray) -> np.ndarray:
        """The fraction (y, x) of each site from x = 0 on that is left of a face given at `y_samples`."""
        depth = (face / self.pitch).astype(np.float32)
        sites = np.arange(math.ceil(depth.max()), dtype=np.float32)[: len(self.x) - self.first_target_site]
        return np.clip(depth - sites[:, None, None], 0, 1).mean(axis=1).T

    def target_sites(self, fill: np.ndarray) -> slice:
        return slice(self.first_target_site, self.first_target_site + fill.shape[1])

    @cached_property
    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        deposit = Deposit(self.mesh(WINDOW_LEFT, WINDOW_LEFT), self.x_edges, self.y_edges)
        along_x, along_y = deposit.lattice_weights(self.x, self.y)
        return along_x.astype(np.float32), along_y.astype(np.float32)

    def image(self, fill: np.ndarray, sites: slice) -> np.ndarray:
        """The fraction (y, x) of each output cell that some filled sites cover."""
        along_x, along_y = self.weights
        return along_y @ fill @ along_x[:, sites].T


class Plates:
    """The impactor and the target before its grooves are cut: all that b, q and s leave unchanged."""

    def __init__(
        self,
        grids: tuple[int, int, int, float],
        thickness: float,
        amplitude: float,
        waves: float,
        knots: tuple[float, ...],
    ) -> None:
        self.lattice = lattice = Lattice(*grids, reach=thickness + amplitude + max(knots))
        self.impactor_sites = slice(lattice.first_target_site)
        impactor_row = np.clip(
            (lattice.x[self.impactor_sites] + IMPACTOR_THICKNESS) / lattice.pitch + 0.5, 0, 1
        )
        self.impactor = np.tile(impactor_row.astype(np.float32), (len(lattice.y), 1))
        self.target = lattice.fill_up_to(free_face(lattice.y_samples, thickness, amplitude, waves, knots))

    @cached_property
    def image(self) -> np.ndarray:
        target = self.lattice.image(self.target, self.lattice.target_sites(self.target))
        return target + self.lattice.image(self.impactor, self.impactor_sites)


_cached_plates = lru_cache(maxsize=8)(Plates)


class Layout:
    """One run's materials in place."""

    def __init__(self, groove: Groove, settings: Settings) -> None:
        self.settings = settings
        self.plates = _cached_plates(
            (settings.cells, settings.rows, settings.columns, settings.window_right),
            settings.target_thickness,
            settings.free_face_amplitude,
            settings.free_face_waves,
            settings.knots,
        )
        self.lattice = lattice = self.plates.lattice
        self.grooves = lattice.fill_up_to(impact_side(lattice.y_samples, *groove, settings.groove_shape))

    def density(self) -> np.ndarray:
        copper, lucite = self.settings.copper.density, self.settings.lucite.density
        grooves = self.lattice.image(self.grooves, self.lattice.target_sites(self.grooves))
        return copper * self.plates.image + (lucite - copper) * grooves

    def mesh(self) -> Mesh:
        travel = self.settings.impact_speed * self.settings.end_time
        sites = self.lattice.x
        return self.lattice.mesh(
            sites[0] - REBOUND_SPEED_BOUND * travel, sites[-1] + JET_SPEED_BOUND * travel
        )

    def bodies(self) -> list[Body]:
        copper, lucite = self.settings.materials()
        lattice, plates = self.lattice, self.plates
        target = plates.target.copy()
        cut = target[:, : self.grooves.shape[1]]
        cut[:] = np.maximum(cut - self.grooves[:, : cut.shape[1]], 0)
        return [
            Body(
                copper,
                lattice.x[plates.impactor_sites],
                lattice.y,
                plates.impactor,
                self.settings.impact_speed,
            ),
            Body(copper, lattice.x[lattice.target_sites(target)], lattice.y, target),
            Body(lucite, lattice.x[lattice.target_sites(self.grooves)], lattice.y, self.grooves),
        ]
