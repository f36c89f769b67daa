"""The replication's three figures."""

import numpy as np
from matplotlib.figure import Figure

from active_rmi.learner.device import best_device
from benchmarks.results import RESULTS

ERROR = "error, as a share of the range"
VIOLATION = "mean |∂ρ/∂t + ∇·(ρu)| (g/cm³/µs)"
INDICATORS = {
    "continuity": VIOLATION,
    "mass": "relative variance of total mass",
    "momentum": "relative variance of total x-momentum",
}


def draw_curves(study, by_penalty: dict, by_size: dict, ours: dict) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    errors, violations, learning = figure.subplots(1, 3)
    for penalty, result in by_penalty.items():
        curve = {name: [point[name] for point in result["curve"]] for name in result["curve"][0]}
        (line,) = errors.semilogy(curve["step"], curve["error"], label=f"λc = {penalty:g}")
        errors.semilogy(curve["step"], curve["held_out_error"], ":", color=line.get_color())
        violations.semilogy(curve["step"], curve["held_out_violation"], color=line.get_color())
    errors.set(xlabel="step", ylabel=ERROR, title="Training batches; dotted, four held-out runs")
    violations.set(xlabel="step", ylabel=VIOLATION, title="Continuity, on those four")
    for name, style, label in (
        ("held_out_error", "o-", "generator"),
        ("training_error", "o--", "on its own runs"),
    ):
        learning.loglog(
            list(by_size), [row[name] for row in by_size.values()], style, color="C0", label=label
        )
    learning.loglog(list(ours), list(ours.values()), "s-", color="black", label="default surrogate")
    learning.set_xticks(list(ours), list(ours))
    learning.set_xticks([], minor=True)
    learning.set(xlabel="simulations", ylabel=ERROR, title="Learning curves")
    for panel in (errors, learning):
        panel.legend(frameon=False)
    _save(figure, study, "curves")


def draw_indicators(study, by_penalty: dict) -> None:
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    for panel, (name, label) in zip(figure.subplots(1, 3, sharey=True), INDICATORS.items(), strict=True):
        for penalty, result in by_penalty.items():
            pairs = result["runs"][name], result["runs"]["error"]
            panel.semilogx(*pairs, ".", label=f"λc = {penalty:g}: r = {np.corrcoef(*pairs)[0, 1]:.2f}")
        panel.set(xlabel=label)
        panel.legend(frameon=False)
    figure.axes[0].set_ylabel(f"held-out {ERROR}")
    _save(figure, study, "indicators")


def draw_density(study, result: dict, penalties: tuple) -> None:
    """At the held-out run with the median error."""
    run = study.held_out[np.argsort(result["runs"]["error"])[len(study.held_out) // 2]]
    histories = {"simulated": study.truth(run)} | {
        f"λc = {penalty:g}": study.predicted(study.job(penalty=float(penalty)).trained(best_device()), run)[0]
        for penalty in penalties
    }
    layout, figure = study.store.layout, Figure(figsize=(13, 3.6), layout="constrained")
    shown = [(frame, name) for frame in (12, 30, 50) for name in histories]
    for panel, (frame, name) in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        image = panel.pcolormesh(
            layout.arrays["x"], layout.arrays["y"], histories[name][frame, 0], cmap="magma", vmin=0, vmax=11
        )
        panel.set(title=f"{name}\nt = {layout.t[frame]:.2g} µs", xlabel="x (cm)", aspect=1)
    figure.axes[0].set_ylabel("y (cm)")
    figure.colorbar(image, ax=figure.axes, label="density (g/cm³)", shrink=0.8, pad=0.01)
    _save(figure, study, "density")


def _save(figure: Figure, study, name: str) -> None:
    figure.suptitle(study.label)
    figure.savefig(RESULTS / f"replication-{name}.png", dpi=80)
