"""One step of the material-point method: quadratic B-splines, with affine transfer and moving least squares.

Jiang et al., "The affine particle-in-cell method" (2015); Hu et al., "A moving least squares material point
method" (2018). Grids are (row, column, 4) with one ghost node on every side, so the nine nodes around a
particle start at the integer part of its position. Lengths are in cells, and `step` is Δt / Δx.
"""

import numpy as np
from numpy import float32 as f32

from active_rmi.simulators.hydro.compiling import HALF, ONE, ZERO, inlined, kernel
from active_rmi.simulators.hydro.constitutive import update_stress
from active_rmi.simulators.hydro.particles import LANES, SPLINE_VARIANCE, Block, Sample
from active_rmi.simulators.hydro.quad import Quad, channel, load, quad, store

LEAST_MASS = f32(1e-30)


@inlined
def spline(position: f32) -> tuple[f32, f32, f32]:
    """A particle's offset from the middle of its three nodes, and its weights on the outer two."""
    offset = position - np.floor(position) - HALF
    return offset, HALF * (HALF - offset) * (HALF - offset), HALF * (HALF + offset) * (HALF + offset)


@inlined
def locate(block: Block, sample: Sample, columns: int) -> None:
    for k in range(LANES):
        sample.corner[k] = np.int32(block.y[k]) * columns + np.int32(block.x[k])
        sample.dx[k], sample.left[k], sample.right[k] = spline(block.x[k])
        sample.dy[k], sample.below[k], sample.above[k] = spline(block.y[k])


@inlined
def fit(low: Quad, middle: Quad, high: Quad, offset: f32, w_low: f32, w_high: f32) -> tuple[Quad, Quad]:
    """The weighted mean and first moment of three nodal values, exact for a constant."""
    fall, rise = w_low * (low - middle), w_high * (high - middle)
    shift = fall + rise
    return middle + shift, rise - fall - offset * shift


@inlined
def fit_row(grid: np.ndarray, node: int, dx: f32, left: f32, right: f32) -> tuple[Quad, Quad]:
    return fit(load(grid, node), load(grid, node + 1), load(grid, node + 2), dx, left, right)


@inlined
def gather(sample: Sample, grid: np.ndarray, columns: int) -> None:
    for k in range(LANES):
        corner, dx, left, right = sample.corner[k], sample.dx[k], sample.left[k], sample.right[k]
        dy, below, above = sample.dy[k], sample.below[k], sample.above[k]
        low, low_x = fit_row(grid, corner, dx, left, right)
        middle, middle_x = fit_row(grid, corner + columns, dx, left, right)
        high, high_x = fit_row(grid, corner + 2 * columns, dx, left, right)
        mean, moment_y = fit(low, middle, high, dy, below, above)
        store(sample.mean, k, mean)
        store(sample.slope_x, k, ONE / SPLINE_VARIANCE * fit(low_x, middle_x, high_x, dy, below, above)[0])
        store(sample.slope_y, k, ONE / SPLINE_VARIANCE * moment_y)


@inlined
def clamp(position: f32, limit: f32) -> f32:
    return (position if position < limit else limit) if position > ZERO else ZERO  # NaN gives zero


@inlined
def move(block: Block, sample: Sample, step: f32, last_x: f32, last_y: f32) -> None:
    """Take up the gathered motion, and find the internal energy."""
    for k in range(LANES):
        speed_squared, u, v = sample.mean[k, 0], sample.mean[k, 1], sample.mean[k, 2]
        ux, vx, uy, vy = (
            sample.slope_x[k, 1],
            sample.slope_x[k, 2],
            sample.slope_y[k, 1],
            sample.slope_y[k, 2],
        )
        sample.ux[k], sample.uy[k], sample.vx[k], sample.vy[k] = ux, uy, vx, vy

        # Summed over the particles, `sent` and `speed_squared` both equal twice the nodes' kinetic energy.
        # So total energy is conserved, and whatever motion the transfers smooth away becomes heat.
        sent = block.u[k] * u + block.v[k] * v
        sent += SPLINE_VARIANCE * (block.affine_ux[k] * ux + block.affine_uy[k] * uy)
        sent += SPLINE_VARIANCE * (block.affine_vx[k] * vx + block.affine_vy[k] * vy)
        block.total_energy[k] += speed_squared - sent
        kinetic = HALF * (u * u + v * v + SPLINE_VARIANCE * (ux * ux + uy * uy + vx * vx + vy * vy))
        sample.energy[k] = block.total_energy[k] - kinetic

        block.u[k], block.v[k] = u, v
        block.x[k] = clamp(block.x[k] + step * u, last_x)
        block.y[k] = clamp(block.y[k] + step * v, last_y)


@inlined
def add_to_row(grid: np.ndarray, node: int, value: Quad, slope: Quad, left: f32, right: f32) -> None:
    store(grid, node, load(grid, node) + left * (value - slope))
    store(grid, node + 1, load(grid, node + 1) + (ONE - left - right) * value)
    store(grid, node + 2, load(grid, node + 2) + right * (value + slope))


@inlined
def scatter(block: Block, sample: Sample, grid: np.ndarray, columns: int) -> None:
    for k in range(LANES):
        corner, left, right = sample.corner[k], sample.left[k], sample.right[k]
        mass, below, above = block.mass[k], sample.below[k], sample.above[k]
        along_x = quad(ZERO, block.affine_ux[k], block.affine_vx[k])
        along_y = quad(ZERO, block.affine_uy[k], block.affine_vy[k])
        centre = quad(ONE, block.u[k], block.v[k]) - sample.dx[k] * along_x - sample.dy[k] * along_y
        low, middle, high = mass * below, mass * (ONE - below - above), mass * above
        add_to_row(grid, corner, low * (centre - along_y), low * along_x, left, right)
        add_to_row(grid, corner + columns, middle * centre, middle * along_x, left, right)
        add_to_row(grid, corner + 2 * columns, high * (centre + along_y), high * along_x, left, right)


@inlined
def peak_pressure(block: Block) -> f32:
    peak = np.int32(0)
    for k in range(LANES):
        # Positive floats sort as their bits do, and only an integer maximum vectorises.
        peak = max(peak, f32(block.pressure[k]).view(np.int32))
    return np.int32(peak).view(f32)


@kernel
def advance_strip(
    blocks: np.ndarray,
    materials: np.ndarray,
    samples: np.ndarray,
    velocity: np.ndarray,
    sums: np.ndarray,
    box: np.ndarray,
    step: f32,
) -> f32:
    """Step some blocks through `velocity`, add them to `sums`, and note in `box` which nodes that touched.

    A step of zero only adds them. Returns the largest ratio of pressure to normal density.
    """
    rows, columns = velocity.shape[:2]
    sample = samples[0]
    last_x, last_y = f32(columns - 2) * f32(1 - 1e-7), f32(rows - 2) * f32(1 - 1e-7)
    bottom, top, left, right = np.int32(rows), np.int32(0), np.int32(columns), np.int32(0)
    peak = ZERO
    for block in blocks:
        if step > ZERO:
            locate(block, sample, columns)
            gather(sample, velocity, columns)
            move(block, sample, step, last_x, last_y)
            update_stress(block, sample, materials[block.material], step)
            peak = max(peak, peak_pressure(block) / materials[block.material].density)
        locate(block, sample, columns)
        scatter(block, sample, sums, columns)
        for k in range(LANES):
            row, column = np.int32(block.y[k]), np.int32(block.x[k])
            bottom, top, left, right = min(bottom, row), max(top, row), min(left, column), max(right, column)
    box[0], box[1], box[2], box[3] = bottom, top + 3, left, right + 3
    return peak


@inlined
def mirrored(node: Quad) -> Quad:
    return quad(channel(node, 0), channel(node, 1), -channel(node, 2))


@kernel
def merge_strips(sums: np.ndarray, boxes: np.ndarray, nodes: np.ndarray, velocity: np.ndarray) -> None:
    """Move the strips' sums into the zeroed `nodes`, mirror the walls, and fill in (speed², u, v)."""
    rows, columns = nodes.shape[:2]
    left, right = columns, 0
    for strip in range(len(sums)):
        left, right = min(left, boxes[strip, 2]), max(right, boxes[strip, 3])
        for row in range(boxes[strip, 0], boxes[strip, 1]):
            for node in range(row * columns + boxes[strip, 2], row * columns + boxes[strip, 3]):
                store(nodes, node, load(nodes, node) + load(sums, strip * rows * columns + node))
                store(sums, strip * rows * columns + node, quad(ZERO, ZERO, ZERO))
    for ghost, image in ((0, columns), ((rows - 1) * columns, (rows - 2) * columns)):
        for column in range(left, right):
            total = load(nodes, image + column) + mirrored(load(nodes, ghost + column))
            store(nodes, image + column, total)
            store(nodes, ghost + column, mirrored(total))
    for row in range(rows):
        for node in range(row * columns + left, row * columns + right):
            total = load(nodes, node)
            motion = ONE / max(channel(total, 0), LEAST_MASS) * total
            u, v = channel(motion, 1), channel(motion, 2)
            store(velocity, node, quad(u * u + v * v, u, v))
