"""One of SciPy's distributions, cut at a parameter's bounds. SciPy is imported on use, since that is slow."""

from functools import cache
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from active_rmi.data.section import Section

LEAST_MASS = 1e-6  # between the bounds: less is a mistake in the units


class Distribution(Section):
    """Its other keys are that distribution's own, such as `loc` and `scale`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)

    name: str

    def check(self, low: float, high: float, *, integer: bool) -> None:
        """Raise ValueError unless it can be drawn from between these ends."""
        if hasattr(self._frozen.dist, "pmf") and not integer:
            raise ValueError(f"{self.name} is discrete, so the parameter needs integer = true")
        mass = np.diff(self._frozen.cdf([low, high]))[0]
        if np.isnan(mass):
            raise ValueError(f"{self.name} is not defined for {self.model_extra}. A scale must be positive")
        if mass < LEAST_MASS:
            raise ValueError(f"{self.name} has next to no probability between the bounds. Check its units")

    def values(self, quantiles: np.ndarray, low: float, high: float) -> np.ndarray:
        start, end = self._frozen.cdf([low, high])
        return self._frozen.ppf(start + quantiles * (end - start))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return (self._frozen.logpmf if hasattr(self._frozen.dist, "pmf") else self._frozen.logpdf)(values)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key} = {v:g}' for key, v in (self.model_extra or {}).items())})"

    @property
    def _frozen(self) -> Any:
        return _frozen(self.name.lower(), tuple((self.model_extra or {}).items()))


@cache
def _frozen(name: str, arguments: tuple[tuple[str, float], ...]) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not a distribution of scipy.stats, as norm, lognorm and beta are")
    try:
        return family(**dict(arguments))
    except TypeError as error:
        keys = [family.shapes, "loc", "scale" * isinstance(family, stats.rv_continuous)]
        raise ValueError(f"{name} takes the keys {', '.join(filter(None, keys))}") from error
