import json
from typing import TYPE_CHECKING

from active_rmi.cli.options import DEFAULT_FOLDER, Folder, Json, printable, shown

if TYPE_CHECKING:
    from active_rmi.workflows.status import Status

MAX_REASONS = 5


def status(folder: Folder = DEFAULT_FOLDER, as_json: Json = False) -> None:
    """Show a campaign's runs, failures and accuracy."""
    from active_rmi.store import Store
    from active_rmi.workflows.status import read_status

    store = Store(folder)
    standing = read_status(store)
    print(json.dumps(standing.to_json(), indent=1) if as_json else describe(standing))
    for run in [run for run in standing.runs if run.reason and run.attempts and not as_json][-1:]:
        attempt = store.attempts(run.id)[-1]
        print(f"The last failure's files are in {shown(attempt.folder)}")
        print(*(f"  {printable(line)}\n" for line in attempt.error_tail(5).splitlines()), sep="", end="")


def describe(standing: "Status") -> str:
    lines = [
        f"Spent {standing.spent} of {standing.budget} simulations: "
        f"{standing.completed} completed, {standing.failed} failed, {standing.pending} pending."
    ]
    if standing.driver:
        lines.append(f"{printable(standing.driver)} is running the loop.")
    if free := sum(run.free for run in standing.runs):
        lines.append(f"{free} of these runs came from elsewhere, and cost no budget.")
    if model := standing.assessment:
        earned = ", ".join(
            f"{name} {weight:.2f}" for name, weight in model.weights.items() if weight >= 0.005
        )
        bound = "" if model.error_bound is None else f", and confidently below {model.error_bound:.3g}"
        estimate = [f"  Mean error over the whole space: about {model.space_error:.3g}{bound}"] * model.varied
        lines += [
            f"Model: {model.model}, on {model.runs} runs. Errors are shares of each field's range.",
            f"  Cross-validated error: {model.cross_validated_error:.3g}",
            *estimate,
            *(f"  {printable(sentence)}" for sentence in (*model.caveat(), *model.sentences())),
            f"  Weights in the error estimate: {earned or 'none'}",
        ]
    failures: dict[str, list[int]] = {}
    for run in standing.runs:
        if run.reason:
            failures.setdefault(run.reason, []).append(run.id)
    for reason, ids in sorted(failures.items(), key=lambda item: -len(item[1]))[:MAX_REASONS]:
        listed = ", ".join(map(str, ids[:8])) + ", ..." * (len(ids) > 8)
        lines.append(f"Failed (run {listed}): {printable(reason)}")
    if len(failures) > MAX_REASONS:
        lines.append(f"`status --json` gives the other {len(failures) - MAX_REASONS} reasons.")
    return "\n".join(lines)
