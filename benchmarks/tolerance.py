"""Does `loop --tolerance` stop neither early nor late? Twenty live impact campaigns, in rounds of four.

    python -m benchmarks.tolerance

A campaign passes if its mean error on 128 held-out runs meets the tolerance, and did not yet meet it at
the last round before two thirds of its runs. Campaigns are kept in .cache/tolerance/, so that it resumes.
"""

from active_rmi import Campaign
from active_rmi.io.atomic import read_json, write_json
from active_rmi.learner.scoring import measure
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from benchmarks.results import save
from benchmarks.runs import CACHE, samples

CAMPAIGNS, BUDGET, ROUND, SLACK = 20, 96, 4, 1.5
TOLERANCES = (0.0022, 0.0017)


def true_error(campaign: Campaign, count: int) -> float:
    """Of the model that the campaign had after its first `count` runs."""
    state = read_json(campaign.folder / "rounds" / f"{count:06d}.json")["state"]
    learner = new_learner(campaign.config, state)
    teach(learner, campaign.store, campaign.status().runs[:count])
    model, tests = learner.model(), samples("impact", "held-out", 128)
    return float(measure(model.data, model.means([test.params for test in tests]), tests).by_run.mean())


def trial(seed: int) -> dict:
    campaign = Campaign(CACHE / "tolerance" / str(seed), "impact", seed=seed)
    file, tolerance = campaign.folder / "measured.json", TOLERANCES[seed % len(TOLERANCES)]
    if not file.exists():
        outcome = campaign.run(BUDGET, tolerance=tolerance, sync=True, executor="local")
        assert outcome.ending == "tolerance"
        stopped = outcome.status.spent
        earlier = max(count for count in range(0, stopped, ROUND) if SLACK * count < stopped)
        record = {"tolerance": tolerance, "runs": stopped, "error": true_error(campaign, stopped)}
        record |= {"earlier_runs": earlier, "earlier_error": true_error(campaign, earlier)}
        write_json(file, record | {"bound": outcome.status.assessment.error_bound})
    print(seed, read_json(file), flush=True)
    return read_json(file)


if __name__ == "__main__":
    trials = [trial(seed) for seed in range(CAMPAIGNS)]
    met = [row for row in trials if row["error"] <= row["tolerance"]]
    summary = {
        "met": len(met),
        "met_and_not_late": sum(row["earlier_error"] > row["tolerance"] for row in met),
    }
    save("tolerance", summary | {f"seed {seed}": row for seed, row in enumerate(trials)})
    print(summary)
