"""Writes what `propagate` found, with the inputs' spread and the model's error side by side."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.propagate import STATISTICS, Propagation
from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.io.writers import NETCDF, PARAVIEW, check_writable, write_fields
from active_rmi.viz.pictures.formats import STILLS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_name(file: Path, layout: Layout | None) -> None:
    if file.suffix.lower() not in (NETCDF, PARAVIEW, *STILLS):
        raise InputError(f"Cannot write statistics to {file}. End its name in .nc, .pvd, .png, .pdf or .svg.")
    if file.suffix.lower() == PARAVIEW:
        check_writable(file, layout)


def write_propagation(
    target: Path | str, result: Propagation, *, slice: str | Mapping[str, float] | None = None
) -> None:
    """Write its fields and quantities, or draw them.

    Args:
        target: Ends in .nc; in .pvd, for the fields alone; or in .png, .pdf or .svg, for the last time.
        result: What `propagate` gave.
        slice: Where a picture cuts three dimensions, as {"z": 0.4}.
    """
    file = Path(target).expanduser()
    check_name(file, result.fields.layout)
    if file.suffix.lower() == NETCDF:
        data = result.fields.to_xarray().assign_attrs(
            samples=result.samples, warnings=" ".join(result.warnings)
        )
        for name, values in result.values.items():
            notes = {
                "units": result.quantities[name].units,
                "model_error": result.quantities[name].model_error,
            }
            data[f"{name}_samples"] = f"{name}_sample", values, notes
        with publishing(file) as draft:
            data.to_netcdf(draft, engine="h5netcdf")
    elif file.suffix.lower() == PARAVIEW:
        write_fields(file, result.fields)
    else:
        _draw(file, result, slice)


def _draw(file: Path, result: Propagation, cut: str | Mapping[str, float] | None) -> None:
    from active_rmi.viz.forms import Curve, Raster, chosen_slice, form_of, is_trace
    from active_rmi.viz.pictures import style
    from active_rmi.viz.pictures.panels import MOST_PIXELS
    from active_rmi.viz.studies.sheet import COLUMNS, MOST_ROWS, histogram, image, sheet

    layout, units = result.fields.layout, result.fields.layout.units
    form, names = (
        form_of(layout, MOST_PIXELS, chosen_slice(cut, layout.domain)),
        list(result.spread)[:MOST_ROWS],
    )
    table = result.fields.flat.reshape(len(layout.t), len(STATISTICS), len(result.spread), -1)
    table = table[..., 0].transpose(2, 1, 0) if is_trace(layout) else table[-1].swapaxes(0, 1)
    when = [] if layout.steady or is_trace(layout) else style.describe_times(layout.t[-1:], units)
    heading = ", ".join(
        filter(
            None, [f"Over {result.samples:,} samples of the inputs", *when, style.describe_slice(form, units)]
        )
    )
    with sheet(file, len(names) + math.ceil(len(result.values) / COLUMNS), heading) as grid:
        for row, name, own in zip(grid, names, table, strict=False):
            mean, std, low, _, high, error = own
            caption = style.label(name, {name: units.get(f"{name}_mean", "")})
            if isinstance(form, Raster):
                image(
                    row[0], form, mean, style.Scale.of_field(form.visible(mean)), f"Mean of {caption}", units
                )
                for axes, values, title in zip(
                    row[1:], (std, error), ("Spread from the inputs", "The model's error"), strict=True
                ):
                    image(axes, form, values, style.Scale.of_std(form.visible(values)), title, units)
            elif isinstance(form, Curve):
                curves = [v if is_trace(layout) else form.sample(v) for v in (mean, std, low, high, error)]
                _bands(row, form.places, curves, style.label(form.x.name, units), caption)
            else:
                row[0].errorbar(
                    [0, 1], [mean[0]] * 2, [std[0], error[0]], fmt="o", color=style.BLUE, capsize=5
                )
                row[0].set(xlim=(-0.5, 1.5), ylabel=caption)
                row[0].set_xticks([0, 1], ["± spread from the inputs", "± the model's error"])
        for axes, (name, spread) in zip(grid[len(names) :].flat, result.quantities.items(), strict=False):
            histogram(axes, result.values[name], spread.model_error, style.label(name, {name: spread.units}))
            for passing in spread.exceedances:
                axes.axvline(passing.threshold, color=style.RED, ls="--")
            axes.set_title(
                ", ".join(f"{own.chance:.1%} above {own.threshold:g}" for own in spread.exceedances)
            )


def _bands(
    row: "list[Axes]", places: np.ndarray, curves: list[np.ndarray], across: str, caption: str
) -> None:
    from active_rmi.viz.pictures import style

    mean, std, low, high, error = curves
    row[0].fill_between(places, low, high, color=style.SKY, alpha=0.4, lw=0, label="5% to 95%")
    row[0].plot(places, mean, color=style.BLUE, label="Mean")
    row[1].plot(places, std, color=style.BLUE, label="Spread from the inputs")
    row[1].plot(places, error, color=style.ORANGE, label="The model's error")
    for axes in row[:2]:
        axes.set(xlabel=across, ylabel=caption)
        axes.legend(fontsize="small")
