"""Fields over time and a domain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np

from active_rmi.data.domain import Domain
from active_rmi.data.domain.base import Resampler, checksum
from active_rmi.data.space import Params, written
from active_rmi.data.stencil import Stencil, check_covers
from active_rmi.errors import InputError, OutputError

if TYPE_CHECKING:
    import xarray

MAX_TIMES = 10_000

InitialState = Callable[[Params], Mapping[str, np.ndarray]]
FrameReader = Callable[[np.ndarray], np.ndarray]  # from rising frame indices to (frames, fields, cells)


@dataclass(frozen=True, eq=False)
class Layout:
    """Which fields there are, when and where.

    Attributes:
        names: The scalar fields. Each component of a vector is one.
        t: The frames' times.
        domain: Where the values lie.
        steady: There is no time, and `t` is a single zero.
        vectors: The names of each vector field's components.
        moving: Each run has these same cells at places of its own.
        units: Of fields and axes, by name, where they are known.
    """

    names: tuple[str, ...]
    t: np.ndarray
    domain: Domain
    steady: bool = False
    vectors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    moving: bool = False
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of `Fields.values`."""
        return len(self.t), len(self.names), *self.domain.values_shape

    @property
    def flat_shape(self) -> tuple[int, int, int]:
        """(frames, fields, cells)"""
        return len(self.t), len(self.names), self.domain.size

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The times and the domain, by the names under which a simulator returns them."""
        return ({} if self.steady else {"t": self.t}) | self.domain.arrays

    @property
    def kind(self) -> str:
        return f"{'one frame' if len(self.t) == 1 else 'a history'} on {self.domain.kind}"

    @property
    def whole_names(self) -> list[str]:
        """The fields, with each vector in place of its components."""
        whole = {part: name for name, parts in self.vectors.items() for part in parts}
        return list(dict.fromkeys(whole.get(name, name) for name in self.names))

    def with_units(self, units: Mapping[str, str]) -> Self:
        """A config's units come before the files' own."""
        known = {*self.names, *self.vectors, *self.arrays}
        return replace(
            self, units={**self.units, **{name: text for name, text in units.items() if name in known}}
        )

    def describe(self) -> str:
        when = "steady" if self.steady else f"{len(self.t)} times from {self.t[0]:g} to {self.t[-1]:g}"
        when = f"t = {self.t[0]:g}" if len(self.t) == 1 and not self.steady else when
        size = f" ({' × '.join(map(str, self.domain.shape))})" * bool(self.domain.shape)
        return f"{', '.join(self.whole_names)}; {when}; {self.domain.kind}{size}"

    def at(self, frames: np.ndarray) -> Self:
        return replace(self, t=self.t[frames])

    def time_stencil(self, times: Sequence[float] | None) -> Stencil:
        """How to get a user's times from the stored frames."""
        wanted = self.t if times is None else np.array(times, dtype=float).ravel()
        if not (0 < wanted.size <= max(MAX_TIMES, len(self.t)) and np.isfinite(wanted).all()):
            raise InputError(f"Give 1 to {MAX_TIMES:,} times, each a finite number.")
        if self.steady and wanted.tolist() != [0]:
            raise InputError("The runs are steady, so give no times.")
        try:
            check_covers(self.t, wanted, "t")
        except OutputError as error:
            raise InputError(f"Times are never extrapolated: the campaign's {error}.") from error
        return Stencil.between(self.t, wanted)

    def check_resamples(self, source: "Layout") -> None:
        """Raise OutputError if a run with that layout cannot be brought onto this one."""
        if not self.domain.is_comparable(source.domain):
            raise OutputError(f"it is on {source.domain.kind}, and the campaign on {self.domain.kind}")
        if self.moving and not source.domain.is_deformation_of(self.domain):
            raise OutputError("the campaign's domain moves with the parameters, and it has other cells")
        if not self.steady:
            check_covers(source.t, self.t, "t")

    def resample(self, source: "Layout", read: FrameReader) -> np.ndarray:
        """A run on this layout, as (frames, fields, cells). Fields and cells that it lacks are NaN.

        Args:
            source: The run's own layout.
            read: Gives the run's frames. It is asked only for those that are needed.
        """
        self.check_resamples(source)
        times = source.t[-1:] if self.steady else self.t
        frames, stencil = Stencil.between(source.t, times).sources()
        values = read(frames)
        if source.names != self.names:
            values = values[:, [source.names.index(n) if n in source.names else 0 for n in self.names]]
            values[:, [name not in source.names for name in self.names]] = np.nan
        if not (self.moving or source.domain == self.domain):
            values = _resampler(self.domain, source.domain)(values)
        return stencil.apply(values, axis=0)

    @cached_property
    def digest(self) -> str:
        label = self.names, sorted(self.vectors.items()), self.steady, self.moving, self.domain.digest
        return checksum(repr(label) + repr(sorted(self.units.items())) * bool(self.units), self.t)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


@lru_cache(maxsize=32)
def _resampler(target: Domain, source: Domain) -> Resampler:
    return target.resampler(source)


@dataclass(frozen=True, eq=False, repr=False)
class Fields:
    """One run's output. `fields["density"]` and `fields["x"]` are shaped as the simulator gave them.

    Attributes:
        layout: Its names, times and domain.
        values: (frames, fields), and then (ny, nx) on a grid, with ny = 1 in one dimension; (nz, ny, nx) in
            three; (points,) on a mesh; and no more where there is no space. NaN where there is no value.
    """

    layout: Layout
    values: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", self.values.reshape(self.layout.shape))

    @property
    def flat(self) -> np.ndarray:
        """The values as (frames, fields, cells)."""
        return self.values.reshape(self.layout.flat_shape)

    def __getitem__(self, name: str) -> np.ndarray:
        layout = self.layout
        if name in layout.vectors:
            return np.stack([self[component] for component in layout.vectors[name]], axis=-1)
        if name not in layout.names:
            return layout.arrays[name]
        values = self.values[:, layout.names.index(name)].reshape(len(layout.t), *layout.domain.shape)
        return values[0] if layout.steady else values

    def __repr__(self) -> str:
        return f"<Fields: {self.layout.describe()}>"

    def to_xarray(self) -> "xarray.Dataset":
        """Each field on named coordinates, with its units. A prediction's `u` has `u_std` beside it."""
        from active_rmi.data.labelled import labelled

        return labelled(self.layout, self.arrays, self.attributes)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What a file is to hold, by name, each shaped as the simulator gave it."""
        return {name: self[name] for name in self.layout.whole_names}

    @property
    def attributes(self) -> dict[str, float | str]:
        """What a file is to say of it."""
        return {}

    def resampled(self, layout: Layout) -> "Fields":
        """These fields on another layout, interpolated linearly and never extrapolated."""
        whole = len(self.values)
        values = layout.resample(
            self.layout, lambda some: self.flat if len(some) == whole else self.flat[some]
        )
        return Fields(layout, values)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Fields):
    """Predicted fields.

    Attributes:
        params: The point.
        std: Shaped like `values`. ±1.645 `std` is meant to hold 90% of the true values.
        estimated_error: The error expected of the whole history, as a share of the fields' ranges.
        warnings: Why this point in particular should be doubted.
    """

    params: Params
    std: np.ndarray
    estimated_error: float
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        point = ", ".join(f"{name} = {written(value)}" for name, value in self.params.items())
        first = (
            f"<Prediction at {point}: {self.layout.describe()}; estimated error {self.estimated_error:.3g}>"
        )
        return "\n".join([first, *self.warnings])

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        means, stds = super().arrays, Fields(self.layout, self.std).arrays
        if taken := means.keys() & {f"{name}_std" for name in stds}:
            raise InputError(
                f"The field {min(taken)} has the name of another's std, so only HDF5 can hold both."
            )
        return means | {f"{name}_std": values for name, values in stds.items()}

    @property
    def attributes(self) -> dict[str, float | str]:
        return {"estimated_error": self.estimated_error, "warnings": " ".join(self.warnings), **self.params}
