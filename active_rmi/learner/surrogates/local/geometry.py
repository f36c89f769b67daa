"""The initial state around each line, and the learned metric that turns it into features."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, conv1d, normalize

from active_rmi.data.domain.base import checksum
from active_rmi.learner.surrogates.local.lines import Lines

REACH = 28  # taps on each side of a line
LINES_PER_TAP = 128  # finer grids than this space their taps out, so that a window spans the same share
MAX_MODES = 12
MAX_FEATURES = 48
PROBES = 32
WIDEST, THINNED = 4096, 1024  # a line of more values than the first is read at about the second
FEATURE_SPREAD = 1.0  # in length scales, before any tuning


@dataclass(frozen=True)
class Metric:
    """The hyperparameters. All but `modes` that are tensors are fitted by gradient descent."""

    axis: str  # the coordinate that a line's cells share
    periodic: bool  # beyond the ends, lines repeat; otherwise they reflect
    parity: list[float] | None  # each channel's sign in a mirror image; None if mirror images do not hold
    modes: Tensor  # (values in a line of the initial state, modes)
    mix: Tensor  # (modes, modes)
    log_gain: Tensor  # (modes,)
    log_decay: Tensor  # (modes,), in taps
    log_taps: Tensor  # (REACH + 1, modes), on top of the decay
    log_extras: Tensor  # the weight of each parameter, and last of a line's position
    log_noise: Tensor

    @property
    def noise(self) -> Tensor:
        return self.log_noise.exp() + 2e-5

    @property
    def tap_weights(self) -> Tensor:
        """(taps, modes), even about the line itself."""
        distance = torch.arange(-REACH, REACH + 1).abs()
        return torch.exp(
            self.log_gain - distance[:, None] / self.log_decay.exp() + self.log_taps[distance] / 2
        )

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.tolist() if isinstance(value, Tensor) else value for name, value in values.items()
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        plain = ("axis", "periodic", "parity")
        values: dict[str, Any] = {k: v if k in plain else torch.tensor(v) for k, v in record.items()}
        return cls(**values)


class Geometry:
    """Reads initial states line by line. It depends on the simulator's set-up alone, and on no run."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self.lines = lines, lines.count
        self._axes: dict[str, Tensor] = {}  # tuning tries many metrics that differ only in the rest
        self.probes = lines.data.spread_points(lines.data.space.uniform, PROBES)
        states = np.array([self._state(point) for point in self.probes])
        low, high = (pick.reduce(states, axis=(0, 1, 3))[:, None] for pick in (np.fmin, np.fmax))
        self._low, self._spans = low, np.where(high > low, high - low, np.inf)
        scaled = self._scaled(states).flatten(0, 1)
        self._centre = scaled.mean(dim=0)
        self._probe_lines = scaled - self._centre
        self._stride = 2 * (self.lines // (2 * LINES_PER_TAP)) + 1 if self.lines >= 2 * LINES_PER_TAP else 1

    def first_metric(
        self, decay: float = 8, periodic: bool = False, shown: float = 1, hidden: float = 0.5
    ) -> Metric:
        """`hidden` weighs parameters that the initial state does not show, and `shown` scales the rest."""
        modes = self._modes
        count = modes.shape[1]
        zeros = modes.new_zeros
        direct = [*np.where(self.hidden, hidden, 0.03 * shown), 0.02 * shown]
        metric = Metric(
            axis=self._lines.axis,
            periodic=periodic,
            parity=None,
            modes=modes,
            mix=torch.eye(count),
            log_gain=zeros(count),
            log_decay=zeros(count) + np.log(decay),
            log_taps=zeros(REACH + 1, count),
            log_extras=modes.new_tensor(direct).log(),
            log_noise=zeros(()) - 7,
        )
        spread = ((self._probe_lines @ modes).var(0) * metric.tap_weights.square()).sum().sqrt()
        return replace(metric, modes=modes * FEATURE_SPREAD / spread.clamp(min=1e-6))

    def profiles(self, points: np.ndarray, metric: Metric) -> Tensor:
        """Each line's share of each mode, padded for the windows: (points, modes, padded lines)."""
        shares = torch.stack([(self._scaled(self._state(p)) - self._centre) @ metric.modes for p in points])
        margin = REACH * self._stride + self._stride // 2
        source = np.pad(np.arange(self.lines), margin, mode="wrap" if metric.periodic else "symmetric")
        return avg_pool1d(shares[:, source].mT, self._stride, stride=1)

    def windows(self, profiles: Tensor, point: Tensor, line: Tensor, mirrored: Tensor) -> Tensor:
        """The taps around some lines: (*indices, taps × modes)."""
        taps = self._stride * torch.arange(-REACH, REACH + 1)
        places = line[..., None] + self._stride * REACH + taps * (1 - 2 * mirrored[..., None])
        return profiles.mT.flatten(0, 1)[point[..., None] * profiles.shape[2] + places].flatten(-2)

    def features(
        self,
        profiles: Tensor,
        points: Tensor,
        lines: Tensor,
        metric: Metric,
        kernel: Tensor,
        mirrored: bool = False,
    ) -> Tensor:
        """(points, lines, features), at evenly spaced `lines`. `kernel` is from `window_kernel`."""
        kernel, step = kernel.permute(2, 1, 0), int(lines[1] - lines[0]) if len(lines) > 1 else 1
        local = conv1d(
            profiles[..., int(lines[0]) :],
            kernel.flip(2) if mirrored else kernel,
            stride=step,
            dilation=self._stride,
        ).mT
        line = lines.expand(len(points), -1)
        extras = self.extras(points[:, None].expand(-1, len(lines), -1), line, line * 0 + mirrored, metric)
        return torch.cat([local, extras], dim=-1)

    def extras(self, points: Tensor, line: Tensor, mirrored: Tensor, metric: Metric) -> Tensor:
        position = ((line + 0.5) / self.lines - 0.5) * (1 - 2 * mirrored)
        return torch.cat([points - 0.5, position[..., None]], dim=-1) * metric.log_extras.exp()

    def principal_axes(self, metric: Metric) -> Tensor:
        """The few directions in which weighted windows vary: (taps, modes, features)."""
        shaping = metric.modes, metric.mix, metric.tap_weights
        if (key := checksum(repr(metric.periodic), *(part.numpy() for part in shaping))) not in self._axes:
            self._axes[key] = self._find_axes(metric)
        return self._axes[key]

    def _find_axes(self, metric: Metric) -> Tensor:
        profiles = self.profiles(self.probes, metric)
        point, line = torch.cartesian_prod(torch.arange(PROBES), torch.arange(self.lines)[:: self._stride])[
            ::3
        ].T
        windows = self.windows(profiles, point, line, 0 * line).unflatten(1, (2 * REACH + 1, -1))
        weighted = (windows @ metric.mix) * metric.tap_weights
        # Parts that are even and odd about the line are kept apart, so that a mirror image loses nothing.
        variances, vectors = [], []
        for sign in (1, -1):
            fold = torch.eye(2 * REACH + 1)[REACH + (sign < 0) :]
            fold = normalize(fold + sign * fold.flip(1))
            half = (fold @ weighted).flatten(1)
            values, axes = torch.linalg.eigh((half.T @ half).double())  # float32 may not converge
            variances.append(values)
            vectors.append(torch.einsum("ht,hmk->tmk", fold, axes.float().unflatten(0, (len(fold), -1))))
        return torch.cat(vectors, dim=2)[..., torch.cat(variances).argsort(stable=True)[-MAX_FEATURES:]]

    @cached_property
    def hidden(self) -> np.ndarray:
        """Which parameters leave the initial state unchanged, and so can only be learned directly."""
        first = self._state(self.probes[0])
        moved = (self.probes[0] + 0.5 * np.eye(self.probes.shape[1])) % 1
        moved = self._lines.data.space.within_constraints(moved)
        return np.array([np.array_equal(self._state(point), first, equal_nan=True) for point in moved])

    @cached_property
    def _modes(self) -> Tensor:
        variances, vectors = torch.linalg.eigh((self._probe_lines.T @ self._probe_lines).double())
        count = int((variances > 1e-4 * variances[-1]).sum().clamp(1, MAX_MODES))
        return vectors[:, -count:].flip(1).float().contiguous()  # as when restored, so that it rounds alike

    def _state(self, point: np.ndarray) -> np.ndarray:
        """(lines, fields, width)"""
        state = self._lines.of(np.stack(list(self._lines.data.initial_state(point).values())))
        return state if state[0].size <= WIDEST else state[..., :: state[0].size // THINNED | 1].copy()

    def _scaled(self, states: np.ndarray) -> Tensor:
        """(..., lines, values), from 0 to 1 over each field's range. A hole lies well below that."""
        scaled = np.nan_to_num(((states - self._low) / self._spans).astype(np.float32), copy=False, nan=-1)
        return torch.from_numpy(scaled).flatten(-2)


def window_kernel(metric: Metric, axes: Tensor) -> Tensor:
    """Mixing, weighting and projecting as one linear map on a window: (taps, modes, features)."""
    return metric.mix @ (metric.tap_weights[:, :, None] * axes)
