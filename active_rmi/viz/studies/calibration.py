"""Writes what `invert` found: the samples, a corner plot, and the fit against the data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.invert.summary import ENDS, Inversion, block_names
from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.io.writers import NETCDF

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAND_DRAWS, MOST_IN_A_CORNER = 40, 12


def check_name(file: Path) -> None:
    if file.suffix.lower() != NETCDF:
        raise InputError(f"Samples are written as NetCDF, so end the name in .nc, unlike {file}.")


def write_posterior(
    target: Path | str, result: Inversion, *, units: Mapping[str, str] | None = None
) -> list[Path]:
    """Write the samples and two pictures, and list the files.

    Args:
        target: NAME.nc, which `arviz.from_netcdf` opens. NAME-corner.png and NAME-fit.png go beside it.
        result: What `invert` gave.
        units: By the name of a field, axis or parameter, as in `Campaign.config.units`.
    """
    check_name(file := Path(target).expanduser())
    corner, fit = (file.with_name(f"{file.stem}-{kind}.png") for kind in ("corner", "fit"))
    known = {**result.posterior.problem.model.data.layout.units, **(units or {})}
    with publishing(file) as draft:
        result.to_xarray().to_netcdf(draft, engine="h5netcdf")
    _draw_fit(fit, result, known)
    return [file, *[corner] * _draw_corner(corner, result, known), fit]


def _draw_corner(file: Path, result: Inversion, units: Mapping[str, str]) -> bool:
    """Those that the data constrain come first. With no unknown there is nothing to draw."""
    import corner
    from matplotlib.figure import Figure

    from active_rmi.viz.pictures.panels import drawing
    from active_rmi.viz.pictures.style import BLUE, label

    samples, choices = result.samples, result.posterior.problem.prior.choices
    names = sorted(samples, key=result.unconstrained.__contains__)[:MOST_IN_A_CORNER]
    if not names:
        return False
    table = np.array(
        [np.vectorize(choices[n].index)(samples[n]) if n in choices else samples[n] for n in names]
    )
    table = table.reshape(len(names), -1).astype(float)
    whole = [samples[name].dtype.kind != "f" for name in names]
    ranges = [
        (-0.5, len(choices[name]) - 0.5) if name in choices else (own.min() - pad, own.max() + pad)
        for name, own, pad in zip(
            names, table, np.where(whole, 0.5, 1e-9 * np.abs(table).max(axis=1) + 1e-300), strict=True
        )
    ]
    bins = [
        min(max(round(high - low), 2), 30) if discrete else 30
        for (low, high), discrete in zip(ranges, whole, strict=True)
    ]
    with drawing(), publishing(file) as draft:
        side = 1.5 + 1.7 * len(names)
        figure = Figure(figsize=(side, side), layout="none")  # type: ignore[arg-type]
        figure.subplots(len(names), len(names))
        labels = [label(name, {"time": units.get("t", ""), **units}) for name in names]
        look = {
            "color": BLUE,
            "plot_datapoints": False,
            "levels": (0.5, 0.9),
            "use_math_text": False,
            "quiet": True,
        }
        corner.corner(table.T, bins, range=ranges, labels=labels, fig=figure, max_n_ticks=4, **look)
        for index, axes in enumerate(figure.axes[-len(names) :]):
            if own := choices.get(names[index]):
                axes.set_xticks(range(len(own)), own)
        figure.savefig(draft, format="png", dpi=110, bbox_inches="tight")
    return True


def _draw_fit(file: Path, result: Inversion, units: Mapping[str, str]) -> None:
    """A row for each field and quantity. Of a history in space, it is the last frame."""
    from active_rmi.viz.forms import Raster, form_of
    from active_rmi.viz.pictures.panels import MOST_PIXELS
    from active_rmi.viz.pictures.style import Scale, label
    from active_rmi.viz.studies.sheet import MOST_ROWS, image, sheet

    posterior, problem = result.posterior, result.posterior.problem
    fitted = problem.observed - posterior.valleys[0].fit.residual
    draws = np.random.default_rng(0).permutation(posterior.draws)[:BAND_DRAWS]
    table = np.vstack([problem.observed, fitted, np.quantile(problem.predicted(draws), ENDS, axis=0)])
    likelihood, names = posterior.likelihood, block_names(posterior)
    scatter = np.sqrt(likelihood.noise**2 + likelihood.model_error**2 + likelihood.discrepancy**2)
    with sheet(file, min(len(names), MOST_ROWS), "The most probable fit, against the data") as grid:
        for row, block, name, size in zip(grid, problem.blocks, names, scatter, strict=False):
            caption, values = label(name, {name: units.get(block.name, "")}), table[:, block.values]
            if not (observation := problem.observation_of(block)) or block.visible is None:
                _curves(row, np.zeros(1), values, size, "", caption)
                continue
            frames, cells = block.visible.nonzero()
            domain, last = observation.layout.domain, frames == frames[-1]
            if observation.times is not None and len(set(cells)) < min(len(set(frames)), 4):
                own = cells == cells[0]
                _curves(row, observation.times[frames[own]], values[:, own], size, label("t", units), caption)
            elif min(domain.shape, default=0) > 1 and isinstance(
                form := form_of(replace(observation.layout, steady=True), MOST_PIXELS, None), Raster
            ):
                observed, best = whole = np.full((2, domain.size), np.nan)
                whole[:, cells[last]] = values[:2, last]
                image(row[0], form, observed, Scale.of_field(whole), f"Measured {caption}", units)
                image(row[1], form, best, Scale.of_field(whole), "Fitted", units)
                image(
                    row[2],
                    form,
                    observed - best,
                    Scale.of_difference(observed - best),
                    "Measured less fitted",
                    units,
                )
            else:
                places = np.column_stack([domain.coordinates, np.zeros(domain.size)])[cells[last]]
                axis = np.ptp(places, axis=0).argmax()
                _curves(row, places[:, axis], values[:, last], size, label("xyz"[axis], units), caption)


def _curves(
    row: "list[Axes]", places: np.ndarray, values: np.ndarray, size: float, across: str, caption: str
) -> None:
    from active_rmi.viz.pictures.style import BLUE, GREY, INK, INTERVAL, SKY

    places, (observed, best, low, high) = np.sort(places), values[:, places.argsort(kind="stable")]
    if len(places) > 1:
        row[0].fill_between(places, low, high, color=SKY, alpha=0.5, lw=0, label="90% of the posterior")
        row[0].plot(places, best, color=BLUE, label="Fitted")
    else:
        row[0].vlines(places, low, high, color=SKY, lw=8, label="90% of the posterior")
        row[0].plot(places, best, "_", color=BLUE, ms=20, label="Fitted")
    row[0].plot(places, observed, ".", color=INK, ms=4, label="Measured")
    row[1].axhspan(
        -INTERVAL * size, INTERVAL * size, color=GREY, alpha=0.25, lw=0, label="90% of what is expected"
    )
    row[1].plot(places, observed - best, ".", color=INK, ms=4)
    for axes, title in zip(row, (caption, "Measured less fitted"), strict=False):
        axes.set(xlabel=across, ylabel=title, **({} if len(places) > 1 else {"xticks": []}))
        axes.legend(fontsize="small")
