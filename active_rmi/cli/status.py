import json
from typing import TYPE_CHECKING

from active_rmi.cli.options import DEFAULT_FOLDER, Folder, Json

if TYPE_CHECKING:
    from active_rmi.workflows.status import Status

MAX_REASONS = 5


def status(folder: Folder = DEFAULT_FOLDER, as_json: Json = False) -> None:
    """Show a campaign's runs, failures and accuracy."""
    from active_rmi.store import Store
    from active_rmi.workflows.status import read_status

    standing = read_status(Store(folder))
    print(json.dumps(standing.to_json(), indent=1) if as_json else describe(standing))


def describe(standing: "Status") -> str:
    lines = [
        f"Spent {standing.spent} of {standing.budget} simulations: "
        f"{standing.completed} completed, {standing.failed} failed, {standing.pending} pending."
    ]
    if model := standing.assessment:
        earned = ", ".join(
            f"{name} {weight:.2f}" for name, weight in model.weights.items() if weight >= 0.005
        )
        bound = "" if model.error_bound is None else f", and confidently below {model.error_bound:.3g}"
        lines += [
            f"Model: {model.model}, on {model.runs} runs. Errors are shares of each field's range.",
            f"  Cross-validated error: {model.cross_validated_error:.3g}",
            f"  Mean error over the whole space: about {model.space_error:.3g}{bound}",
            f"  Weights in the error estimate: {earned or 'none'}",
        ]
    failures: dict[str, list[int]] = {}
    for run in standing.runs:
        if run.reason:
            failures.setdefault(run.reason, []).append(run.id)
    for reason, ids in sorted(failures.items(), key=lambda item: -len(item[1]))[:MAX_REASONS]:
        printable = "".join(character if character.isprintable() else " " for character in reason)
        lines.append(f"Failed (run {', '.join(map(str, ids[:8]))}{', ...' * (len(ids) > 8)}): {printable}")
    if len(failures) > MAX_REASONS:
        lines.append(f"`status --json` gives the other {len(failures) - MAX_REASONS} reasons.")
    return "\n".join(lines)
