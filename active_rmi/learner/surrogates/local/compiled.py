"""The local GP's inner loops, compiled."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from active_rmi.learner.jit import inlined, jit

FOLD = 16


@jit
def blend(
    stored: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    signs: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
) -> None:
    """out[starts[line] + places] = Σ weights[line] · stored[chosen[line], spans].

    An index past the end of `stored` is the mirror image of a line: that line times `signs`.
    """
    sums = np.empty((2, len(places)), f32)
    rows, shares = np.empty(chosen.shape[1] + 3, np.int64), np.empty(chosen.shape[1] + 3, f32)
    for line in range(len(chosen)):
        sums[:] = 0
        for image in range(2):
            count = 0
            for neighbour in range(chosen.shape[1]):
                if chosen[line, neighbour] // len(stored) == image and weights[line, neighbour] != 0:
                    rows[count], shares[count] = (
                        chosen[line, neighbour] % len(stored),
                        weights[line, neighbour],
                    )
                    count += 1
            rows[count : count + 3], shares[count : count + 3] = rows[max(count - 1, 0)], 0
            for first in range(0, count, 4):  # memory delivers four streams much faster than one
                done, (p, q, r, s) = 0, shares[first : first + 4]
                for start, stop in spans:
                    a, b = stored[rows[first], start:stop], stored[rows[first + 1], start:stop]
                    c, d = stored[rows[first + 2], start:stop], stored[rows[first + 3], start:stop]
                    total = sums[image, done:]
                    for i in range(stop - start):
                        total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
                    done += stop - start
        into = out[starts[line] :]
        for i in range(len(places)):
            into[places[i]] = sums[0, i] + signs[i] * sums[1, i]


@jit
def spread(
    stored: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    signs: np.ndarray,
    out: np.ndarray,
    centre: np.ndarray,
    starts: np.ndarray,
    chosen: np.ndarray,
    scales: np.ndarray,
) -> None:
    """The mean distance of the chosen lines from `centre`, times `scales`. The rest is as for `blend`."""
    total, middles = np.empty(len(places), f32), np.empty((2, len(places)), f32)
    for line in range(len(chosen)):
        total[:], own = 0, centre[starts[line] :]
        for i in range(len(places)):
            middles[0, i] = own[places[i]]
            middles[1, i] = signs[i] * middles[0, i]
        for index in chosen[line]:
            done = 0
            for start, stop in spans:
                row = stored[index % len(stored), start:stop]
                middle, part = middles[index // len(stored), done:], total[done:]
                for i in range(stop - start):
                    part[i] += abs(row[i] - middle[i])
                done += stop - start
        into = out[starts[line] :]
        for i in range(len(places)):
            into[places[i]] = total[i] * (scales[line] / f32(chosen.shape[1]))


@jit
def gather(values: np.ndarray, places: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """out[line] = values[starts[line] + places]"""
    for line in range(len(starts)):
        own = values[starts[line] :]
        for i in range(len(places)):
            out[line, i] = own[places[i]]


@jit
def smallest(values: np.ndarray, out: np.ndarray) -> None:
    """The indices of each row's smallest values, in no order.

    The values are the bits of squared distances, which rank as those do.
    """
    count, length = out.shape[1], values.shape[1]
    width = max(count, length // FOLD)
    least, kept, indices = np.empty(width, np.int32), np.empty(length, np.int32), np.empty(length, np.int64)
    for row in range(len(values)):
        # Fold the row onto itself: its smallest values lie in the smallest folds.
        own = values[row]
        least[:] = np.iinfo(np.int32).max
        for start in range(0, length, width):
            fold = own[start : start + width]
            for i in range(len(fold)):
                least[i] = min(least[i], fold[i])
        bound, found = _order_statistic(least, count), 0
        for first in range(width):
            if least[first] <= bound:
                for i in range(first, length, width):
                    kept[found], indices[found] = own[i], i
                    found += own[i] <= bound
        bound, taken = _order_statistic(kept[:found], count), 0
        for tied in (False, True):
            for i in range(found):
                if kept[i] <= bound and (kept[i] == bound) == tied and taken < count:
                    out[row, taken] = indices[i]
                    taken += 1


@jit
def diversify(groups: np.ndarray, wanted: int, squared: np.ndarray, found: np.ndarray) -> None:
    """Where `found` spans too few groups, give its farthest places to the nearest members of more."""
    counts = np.empty(groups.max() + 1, np.int64)
    least, member = np.empty(len(counts), f32), np.empty(len(counts), np.int64)
    for row in range(len(found)):
        own, distances = found[row], squared[row]
        counts[:] = 0
        for index in own:
            counts[groups[index]] += 1
        missing = wanted - np.count_nonzero(counts)
        if missing <= 0:
            continue
        least[:] = np.inf
        for index in range(len(distances)):
            if distances[index] < least[groups[index]] and not counts[groups[index]]:
                least[groups[index]], member[groups[index]] = distances[index], index
        for place in np.argsort(-distances[own]):
            nearest = least.argmin()
            if missing and counts[groups[own[place]]] > 1 and least[nearest] < np.inf:
                counts[groups[own[place]]] -= 1
                own[place], least[nearest], missing = member[nearest], np.inf, missing - 1


@inlined
def _order_statistic(values: np.ndarray, count: int) -> Any:
    """By bisection, since counting vectorises and partitioning does not."""
    low, high = -(2**31), 2**31 - 1
    while low < high:
        middle, within = np.int32((low + high) >> 1), np.int32(0)
        for i in range(len(values)):
            within = np.int32(within + (values[i] <= middle))
        low, high = (low, int(middle)) if within >= count else (int(middle) + 1, high)
    return np.int32(low)


@jit
def select(
    known: np.ndarray, noise: float, queries: np.ndarray, nearest: np.ndarray, out: np.ndarray
) -> None:
    """From each query's `nearest`, one by one, the sample that most lowers its variance given the rest.

    This is conditional selection (Huan et al., 2023), by a partial Cholesky factorisation.
    """
    features, among, count = known.shape[1], nearest.shape[1], out.shape[1]
    offsets, factor = np.empty((features, among), f32), np.empty((count, among), f32)
    squared, covariance, variance, column = np.empty((4, among), f32)
    floor = f32(noise / 2)
    for query in range(len(queries)):
        squared[:] = 0
        for feature in range(features):
            for j in range(among):
                offsets[feature, j] = known[nearest[query, j], feature] - queries[query, feature]
        for feature in range(features):
            for j in range(among):
                squared[j] += offsets[feature, j] ** 2
        for j in range(among):
            covariance[j], variance[j] = _covariance(squared[j]), 2 + noise
        for step in range(count):
            for j in range(among):
                column[j] = covariance[j] ** 2 / variance[j] if variance[j] < np.inf else f32(-1)
            pick = column.argmax()
            for j in range(among):
                column[j] = f32(-0.5) * (squared[j] + squared[pick])
            _add_products(column, offsets, features, pick, f32(1))
            for j in range(among):
                column[j] = _covariance(f32(-2) * column[j])
            _add_products(column, factor, step, pick, f32(-1))
            scale = f32(1) / np.sqrt(variance[pick])
            gain = covariance[pick] * scale
            for j in range(among):
                entry = factor[step, j] = column[j] * scale
                covariance[j] -= entry * gain
                variance[j] = max(variance[j] - entry * entry, floor)
            variance[pick] = np.inf  # so that it is not picked again
            out[query, step] = nearest[query, pick]


@jit
def whitener(covariances: np.ndarray, out: np.ndarray) -> None:
    """The inverse of each matrix's Cholesky factor. LAPACK would wake its threads for each small one."""
    size = covariances.shape[1]
    rest = np.empty((size, size))
    for index in range(len(covariances)):
        inverse = out[index]
        for i in range(size):
            for j in range(size):
                rest[i, j], inverse[i, j] = covariances[index, i, j], i == j
        for k in range(size):
            for i in range(k + 1, size):
                share = rest[k, i] / rest[k, k]
                for j in range(size):  # whole rows vectorise best
                    rest[i, j] -= share * rest[k, j]
                    inverse[i, j] -= share * inverse[k, j]
            scale = 1 / np.sqrt(rest[k, k])
            for j in range(size):
                inverse[k, j] *= scale


@inlined
def _add_products(into: np.ndarray, rows: np.ndarray, count: int, pick: int, sign: float) -> None:
    """into += sign · rows[:count, pick] @ rows[:count]"""
    for k in range(0, count - 3, 4):
        p, q, r, s = rows[k, pick], rows[k + 1, pick], rows[k + 2, pick], rows[k + 3, pick]
        for j in range(len(into)):
            into[j] += sign * (p * rows[k, j] + q * rows[k + 1, j] + r * rows[k + 2, j] + s * rows[k + 3, j])
    for k in range(count - count % 4, count):
        p = sign * rows[k, pick]
        for j in range(len(into)):
            into[j] += p * rows[k, j]


@inlined
def _covariance(squared: Any) -> Any:
    """Matérn 3/2, plus one for the unknown mean.

    The exponential is a Padé fraction to the fourth power, since a call to exp would not vectorise.
    """
    distance = min(np.sqrt(max(squared, f32(0))), f32(14))
    x = distance * f32(0.25)
    even = f32(1680) + x * x * (f32(180) + x * x)
    odd = x * (f32(840) + f32(20) * x * x)
    root = (even - odd) / (even + odd)
    return (f32(1) + distance) * (root * root) * (root * root) + f32(1)
