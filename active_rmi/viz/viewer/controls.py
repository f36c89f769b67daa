"""The choice of field, and a box and a slider for the time, the slice and each parameter."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from bokeh.models import CustomJS
from bokeh.models.widgets.inputs import Select, TextInput
from bokeh.models.widgets.sliders import Slider

from active_rmi.data.parameter import Categorical, Parameter
from active_rmi.viz.forms import is_trace, slice_stops, usual_slice
from active_rmi.viz.pictures.style import digits, label
from active_rmi.viz.viewer.scenes import Query, Stage

STEPS = 200
WIDTH = 220
IN_A_ROW = """
.bk-input-group { flex-direction: row; align-items: center; gap: 8px; white-space: normal; }
label { flex: 1; font-weight: 600; overflow-wrap: anywhere; }
.bk-input-container { flex: 0 0 130px; }
"""
# A slider fills its box, and follows what is typed there without rounding it to a stop.
LINK = """
const gaps = stops.map(stop => Math.abs(stop - box.value))
const nearest = gaps.indexOf(Math.min(...gaps))
if (cb_obj == slider && nearest != slider.value) box.value = stops[Math.round(slider.value)]
if (cb_obj == box && nearest >= 0) slider.value = nearest
"""
SHOW_FOR_AXIS = "for (const widget of widgets) widget.visible = cb_obj.value == axis"
# It waits for a pause, since browsers ignore a flood of changes to the address.
KEEP_IN_ADDRESS = """
clearTimeout(window.keeping)
window.keeping = setTimeout(() => {
    history.replaceState(null, "", "?" + new URLSearchParams(inputs.map(input => [input.name, input.value])))
}, 100)
"""


class Controls:
    """A slider moves over a list of values, so uneven times, log scales and integers are all alike."""

    def __init__(self, stage: Stage, start: Mapping[str, str], on_change: Callable[[], None]) -> None:
        """`start` is an earlier `state`, or any part of one."""
        self._stage, names = stage, stage.layout.names
        options: list = [(name, label(name, stage.units)) for name in names]
        field = start["field"] if start.get("field") in names else names[0]
        self._field = Select(title="Field", options=options, value=field, width=WIDTH, name="field")
        self.widgets: list = [self._field]
        self._time = None
        if not (stage.layout.steady or is_trace(stage.layout)):
            self._time = Number("time", label("t", stage.units), stage.layout.t.tolist(), -1, start)
            self.widgets += self._time.widgets
        self._positions: dict[str, Number] = {}
        self._axis = self._add_slice(start)
        self._parameters: dict[str, Number | Select] = {}
        for name, usual in stage.space.centre.items():
            parameter, key, title = (
                stage.space.parameters[name],
                f"parameter:{name}",
                label(name, stage.units),
            )
            if isinstance(parameter, Categorical):
                choices: list = parameter.choices
                chosen = start[key] if start.get(key) in choices else usual
                self._parameters[name] = Select(
                    title=title, options=choices, value=chosen, width=WIDTH, name=key
                )
                self.widgets.append(self._parameters[name])
            else:
                values = stops(parameter)
                self._parameters[name] = number = Number(key, title, values, _nearest(values, usual), start)
                self.widgets += number.widgets
        self._inputs: list = [widget for widget in self.widgets if not isinstance(widget, Slider)]
        keep = CustomJS(args={"inputs": self._inputs}, code=KEEP_IN_ADDRESS)
        for widget in self._inputs:
            widget.on_change("value", lambda attr, old, new: on_change())
            widget.js_on_change("value", keep)

    @property
    def state(self) -> dict[str, str]:
        """What the page's address holds."""
        return {widget.name: widget.value for widget in self._inputs}

    @property
    def query(self) -> Query:
        params = {name: number.value for name, number in self._parameters.items()}
        time, field = (
            self._time.value if self._time else None,
            self._stage.layout.names.index(self._field.value),
        )
        cut = {self._axis.value: self._positions[self._axis.value].value} if self._axis else None
        return Query(self._stage, params, time, field, cut)

    def _add_slice(self, start: Mapping[str, str]) -> Select | None:
        """Each axis keeps a position of its own, which shows while that axis is chosen."""
        domain = self._stage.layout.domain
        if not (usual := usual_slice(domain)):
            return None
        axes = slice_stops(domain)
        chosen = start["axis"] if start.get("axis") in axes else usual.axis
        options: list = list(axes)
        select = Select(title="Slice across", options=options, value=chosen, width=WIDTH, name="axis")
        self.widgets.append(select)
        for axis, values in axes.items():
            first = values.index((usual_slice(domain, axis) or usual).position)
            self._positions[axis] = Number(
                f"slice:{axis}", label(axis, self._stage.units), values, first, start
            )
            widgets = self._positions[axis].widgets
            for widget in widgets:
                widget.visible = axis == chosen
            select.js_on_change(
                "value", CustomJS(args={"widgets": widgets, "axis": axis}, code=SHOW_FOR_AXIS)
            )
            self.widgets += widgets
        return select


class Number:
    """The box holds the value, and the slider is a way to fill it."""

    def __init__(
        self, key: str, title: str, values: Sequence[float], usual: int, start: Mapping[str, str]
    ) -> None:
        precision = digits(values)
        self._exact = {f"{v}" if isinstance(v, int) else f"{v:.{precision}g}": v for v in values}
        texts = list(self._exact)
        text = start.get(key, texts[usual])
        self.box = TextInput(
            title=title, value=text, name=key, width=WIDTH, margin=(10, 5, 0, 5), stylesheets=[IN_A_ROW]
        )
        self.slider = Slider(
            start=0,
            end=max(len(values) - 1, 1),
            value=_nearest(values, text),
            title=None,
            show_value=False,
            tooltips=False,
            disabled=len(values) < 2,
            width=WIDTH,
            name=f"slider:{key}",
        )
        link = CustomJS(args={"box": self.box, "slider": self.slider, "stops": texts}, code=LINK)
        self.box.js_on_change("value", link)
        self.slider.js_on_change("value", link)
        self.widgets: list = [self.box, self.slider]

    @property
    def value(self) -> float | str:
        """A stop's exact value, or else the text as it was typed."""
        return self._exact.get(self.box.value, self.box.value)


def stops(parameter: Parameter) -> list[float]:
    """Values that are exactly what their labels say."""
    exact = np.unique(parameter.values(np.linspace(0, 1, STEPS + 1))).tolist()
    if parameter.integer or parameter.is_fixed:
        return exact
    precision = digits(exact)
    return [min(max(float(f"{value:.{precision}g}"), parameter.low), parameter.high) for value in exact]


def _nearest(values: Sequence[float], text: str | float) -> int:
    try:
        return int(np.abs(np.array(values) - float(text)).argmin())
    except ValueError:
        return 0
