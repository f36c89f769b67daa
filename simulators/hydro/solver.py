"""Time stepping, on one thread or several."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from active_rmi.simulators.hydro.constitutive import tabulate
from active_rmi.simulators.hydro.kernels import advance_strip, merge_strips
from active_rmi.simulators.hydro.mesh import Mesh
from active_rmi.simulators.hydro.particles import SAMPLE, Body, aligned_zeros, pack

COURANT = 0.55  # of the estimated signal speed; at 0.8, Lucite crushed in a groove goes unstable
# A fine mesh resolves points where a collapsing cavity crushes its filling close to the pole of the Hugoniot
# fit, and sound is far faster than the estimate. There the step is at most this times Δx / sqrt(p / ρ0).
CRUSH_COURANT = 1.0
SHORTEST_STEP = 0.01  # of the usual one; a run that needs less has blown up
BLOCKS_PER_STRIP = 192
MOST_STRIPS = 32
INSIDE = np.s_[1:-1, 1:-1, :3]  # without the ghost nodes and the spare channel


class Solver:
    """Advances bodies on a mesh, which must be wide enough to hold them throughout.

    The time step is set by the materials and speeds alone, and shortens only under extreme pressure, so the
    result is a continuous function of the geometry. Particles are split into strips that each sum onto a grid
    of their own. The split and the order of summing do not depend on the threads, so neither does the result.
    """

    def __init__(self, mesh: Mesh, bodies: Sequence[Body], threads: int | None = None) -> None:
        self.mesh = mesh
        closing_speed = float(np.ptp([body.velocity for body in bodies]))
        signal_speed = max(body.material.signal_speed(closing_speed) for body in bodies)
        self._usual_step = COURANT * mesh.spacing / signal_speed
        self._last_step = self._usual_step
        self.time = 0.0
        self.steps = 0
        self.particles = pack(bodies, mesh)

        self._materials = tabulate([body.material for body in bodies])
        strips = min(-(-len(self.particles) // BLOCKS_PER_STRIP), MOST_STRIPS)
        self._strips = np.array_split(self.particles, strips)
        self._threads = min(threads or numba.config.NUMBA_NUM_THREADS, strips)  # type: ignore[attr-defined]
        self._pool = ThreadPoolExecutor(self._threads - 1) if self._threads > 1 else None

        shape = (mesh.rows + 2, mesh.columns + 2, 4)
        self._nodes, self._earlier_nodes, self._velocity = np.zeros((3, *shape), np.float32)
        self._sums = np.zeros((strips, *shape), np.float32)  # pages that a strip never touches take no memory
        self._boxes = np.zeros((strips, 4), np.int64)
        self._peaks = np.zeros(strips)
        self._samples = aligned_zeros(strips, SAMPLE)[:, None]
        self._advance(0)

    @property
    def nodes(self) -> np.ndarray:
        """Mass and two momenta per unit area, (y, x, 3). A later step overwrites the array."""
        return self._nodes[INSIDE]

    @property
    def total_energy(self) -> float:
        """Internal and kinetic, per unit depth."""
        energy = self.particles["mass"].astype(float) * self.particles["total_energy"]
        return float(energy.sum()) * self.mesh.spacing**2

    def step(self) -> None:
        crush_speed = np.sqrt(self._peaks.max()) / CRUSH_COURANT
        shortening = max(crush_speed * self._usual_step / self.mesh.spacing, 1.0)  # NaN stays NaN
        if not shortening < 1 / SHORTEST_STEP:
            raise FloatingPointError(f"The solver became unstable at t = {self.time:.3g} µs.")
        self._last_step = self._usual_step / shortening
        self._advance(self._last_step)
        self.time += self._last_step
        self.steps += 1

    def frames(self, times: Iterable[float]) -> Iterator[np.ndarray]:
        """The nodes at some increasing times, interpolated so that the times do not affect the run."""
        for time in times:
            while self.time < time:
                self.step()
            overshoot = np.float32((self.time - time) / self._last_step)
            nodes = (1 - overshoot) * self._nodes + overshoot * self._earlier_nodes
            if not np.isfinite(nodes).all():
                raise FloatingPointError(f"The solver became unstable before t = {time:.3g} µs.")
            yield nodes[INSIDE]

    def _advance(self, duration: float) -> None:
        step = np.float32(duration / self.mesh.spacing)
        others = []
        if self._pool:
            others = [
                self._pool.submit(self._advance_share, share, step) for share in range(1, self._threads)
            ]
        self._advance_share(0, step)
        for other in others:
            other.result()
        self._nodes, self._earlier_nodes = self._earlier_nodes, self._nodes
        self._nodes.fill(0)
        merge_strips(self._sums, self._boxes, self._nodes, self._velocity)

    def _advance_share(self, share: int, step: np.float32) -> None:
        for i in range(share, len(self._strips), self._threads):
            self._peaks[i] = advance_strip(
                self._strips[i],
                self._materials,
                self._samples[i],
                self._velocity,
                self._sums[i],
                self._boxes[i],
                step,
            )
