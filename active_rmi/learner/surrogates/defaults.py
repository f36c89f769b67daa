"""Cross-validation and uncertainty for a surrogate that has only `fit` and `predict`."""

from functools import cached_property

import numpy as np

from active_rmi.errors import InputError
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate, build

FOLDS = 5


class Defaults:
    def __init__(self, surrogate: Surrogate) -> None:
        self._surrogate, self._data = surrogate, surrogate.data
        self._folds: dict[int, Surrogate] = {}

    @cached_property
    def gp(self) -> Surrogate:
        """POD + GP on the same runs, which knows where they leave the fields open."""
        gp = build("pod-gp", self._surrogate.context).prepared(self._data, {}, np.random.default_rng(0))
        gp.fit(self._data)
        return gp

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None) -> Estimate:
        data, mean = self._data, self._predict(point, selection, without)

        def uncertainty() -> float:
            own = mean if selection == data.subsample else self._predict(point, data.subsample, without)
            other = self.gp.estimate(point, data.subsample, without)
            apart = np.abs(own - other.mean).mean(axis=(0, 2)) @ data.encoding.importance / len(own[0])
            return other.uncertainty() + float(apart)

        def std() -> np.ndarray:
            other = self.gp.estimate(point, selection, without)
            return other.std() + np.abs(mean - other.mean)

        return Estimate(mean, uncertainty, std)

    def _predict(self, point: np.ndarray, selection: Selection, without: int | None) -> np.ndarray:
        model = self._surrogate if without is None else self._without(without % FOLDS)
        cells = self._data.layout.domain.size if selection.cells is None else len(selection.cells)
        shape = len(selection.frames), self._data.encoding.channels, cells
        mean = np.asarray(model.predict(point, selection), dtype=np.float32)
        if mean.shape != shape or not np.isfinite(mean).all():
            raise InputError(
                f"The surrogate {model.name} must predict finite (frames, channels, cells), here {shape}, "
                f"but gave {'NaN or infinity' if mean.shape == shape else mean.shape}."
            )
        return mean

    def _without(self, fold: int) -> Surrogate:
        if fold not in self._folds:
            rest = self._data.subset([run for run in range(len(self._data)) if run % FOLDS != fold])
            model = build(self._surrogate.spec, self._surrogate.context)
            model.prepared(rest, {}, np.random.default_rng(fold)).fit(rest)
            self._folds[fold] = model
        return self._folds[fold]
