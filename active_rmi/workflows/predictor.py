"""What a campaign and an exported model both do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from active_rmi.config import Config
from active_rmi.data.fields import Layout, Prediction
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from active_rmi.learner.model import Model


class Predictor(ABC):
    config: Config

    @property
    @abstractmethod
    def folder(self) -> "Path": ...

    @property
    @abstractmethod
    def layout(self) -> Layout | None:
        """The field names, times and domain, once a run has completed."""

    @abstractmethod
    def model(self) -> "Model": ...

    def predict(self, params: Mapping[str, object], times: Sequence[float] | None = None) -> Prediction:
        """The fields at a point, with their uncertainty.

        Args:
            params: A value for each parameter. One beyond its bounds gets a warning.
            times: Any between the campaign's first and last. By default, its own.
        """
        return next(self.predict_many([params], times))

    def predict_many(
        self, points: Iterable[Mapping[str, object]], times: Sequence[float] | None = None
    ) -> Iterator[Prediction]:
        """Predictions one at a time, so that any number fit in memory. All input is checked first.

        Args:
            points: Each with a value for every parameter; or a DataFrame, with a column for each.
            times: As for `predict`.
        """
        checked = self.config.space.parse_many(points)
        if (layout := self.layout) is None:
            raise InputError(
                f"No run in {self.folder} has completed yet, so there is nothing to predict from."
            )
        layout.time_stencil(times)
        return map(self._with_units, self.model().predict(checked, times))

    def _with_units(self, prediction: Prediction) -> Prediction:
        return replace(prediction, layout=prediction.layout.with_units(self.config.output.units))
