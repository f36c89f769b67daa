"""The sliders and the choice of field."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from bokeh.models import CustomJSTickFormatter
from bokeh.models.widgets.inputs import Select
from bokeh.models.widgets.sliders import Slider

from active_rmi.data.space import Parameter
from active_rmi.viz.pictures.style import label, setting
from active_rmi.viz.viewer.scenes import Query, Stage

STEPS = 200
WIDTH = 220


class Controls:
    """A slider moves over a list of values, so uneven times, log scales and integers are all alike."""

    def __init__(self, stage: Stage, on_change: Callable[[], None]) -> None:
        self._stage, layout = stage, stage.layout
        self._values = {name: stops(parameter) for name, parameter in stage.space.parameters.items()}
        self._sliders = {
            name: _slider(name, values, len(values) // 2, stage.units, f"parameter:{name}")
            for name, values in self._values.items()
        }
        self._time = _slider("t", layout.t.tolist(), len(layout.t) - 1, stage.units, "time")
        options: list = [(name, label(name, stage.units)) for name in layout.names]
        self._field = Select(title="Field", options=options, value=layout.names[0], width=WIDTH)
        self.widgets: list = [self._field, self._time, *self._sliders.values()]
        for widget in self.widgets:
            widget.on_change("value", lambda attr, old, new: on_change())

    @property
    def query(self) -> Query:
        stage = self._stage
        params = {name: values[_stop(self._sliders[name], values)] for name, values in self._values.items()}
        return Query(
            stage,
            params,
            _stop(self._time, stage.layout.t.tolist()),
            stage.layout.names.index(self._field.value),
        )


def stops(parameter: Parameter) -> list[float]:
    """Values that are exactly what their labels say."""
    exact = sorted({parameter.from_unit(unit) for unit in np.linspace(0, 1, STEPS + 1)})
    if parameter.integer:
        return exact
    digits = _digits(exact)
    return [min(max(float(f"{value:.{digits}g}"), parameter.low), parameter.high) for value in exact]


def _digits(values: Sequence[float]) -> int:
    return next((n for n in range(4, 17) if len({f"{value:.{n}g}" for value in values}) == len(values)), 17)


def _slider(name: str, values: Sequence[float], start: int, units: Mapping[str, str], key: str) -> Slider:
    digits = _digits(values)
    labels = [setting(name, value, units, digits) for value in values]
    # Bokeh takes a tooltip, or a title that holds $$, for HTML. It shows only the value itself as text.
    shown = CustomJSTickFormatter(args={"labels": labels}, code="return labels[Math.round(tick)] ?? ''")
    end = max(len(values) - 1, 1)
    return Slider(
        start=0,
        end=end,
        value=start,
        title="",
        format=shown,
        tooltips=False,
        disabled=len(values) < 2,
        width=WIDTH,
        name=key,
        stylesheets=[".bk-slider-title { white-space: normal; overflow-wrap: anywhere; }"],
    )


def _stop(slider: Slider, values: Sequence[float]) -> int:
    return min(max(round(slider.value), 0), len(values) - 1)
