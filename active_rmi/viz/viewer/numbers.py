"""Numbers of any magnitude, as the browser writes them. Bokeh's own formats garble very large ones."""

from bokeh.models import CustomJSHover, CustomJSTickFormatter, HoverTool

from active_rmi.viz.pictures.style import digits

LETTER = 7  # pixels
WRITE = """
function write(value, digits) {
    const rounded = Number(value.toPrecision(Math.min(Math.max(digits, 1), 16))), size = Math.abs(rounded)
    return size == 0 || (1e-3 <= size && size < 1e6) ? `${rounded}` : rounded.toExponential()
}
"""
# As many digits as tell a tick from its neighbour, however far the user has zoomed.
TICK = "return write(tick, ticks.length < 2 ? 14 : Math.log10(Math.abs(tick / (ticks[1] - ticks[0]))) + 2)"


def tick_formatter() -> CustomJSTickFormatter:
    return CustomJSTickFormatter(code=WRITE + TICK)


def tick_room(low: float, high: float) -> int:
    """The width in pixels of the longest tick label between these ends."""
    end = max(abs(low), abs(high))
    exponent = 0 if 0.1 <= end < 1e6 else len("e-24")
    return LETTER * (max(digits([low, high]), len(f"{end:.0f}") if not exponent else 0) + exponent + 1)


def hover_tool(*fields: str) -> HoverTool:
    """Its tooltips give each field's significant digits in braces, as in `@std{4}`."""
    formatter = CustomJSHover(code=WRITE + "return write(value, Number(format))")
    return HoverTool(tooltips=None, formatters=dict.fromkeys(fields, formatter))
